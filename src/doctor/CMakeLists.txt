dielb_module(doctor USES host probe topology config base PACKAGES libbpf jansson)

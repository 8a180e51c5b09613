dielb_module(dataplane USES base host policy PACKAGES libbpf)
dielb_use_skeleton(dielb_dataplane dielb)

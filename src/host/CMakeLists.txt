dielb_module(host USES base PACKAGES libmnl libcap)

dielb_module(rig USES daemon PACKAGES libbpf)
target_include_directories(dielb_rig PUBLIC .)

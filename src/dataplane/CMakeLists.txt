dielb_module(dataplane USES base host policy PACKAGES libbpf)
add_dependencies(dielb_dataplane bpf_skeleton)
target_include_directories(dielb_dataplane SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/bpf)

file(GLOB headers CONFIGURE_DEPENDS *.h ${PROJECT_SOURCE_DIR}/include/dielb/*.h)
dielb_bpf_skeleton(dielb programs ${headers})

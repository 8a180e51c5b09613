dielb_module(load USES bench PACKAGES jansson)
add_executable(bench-load main.c)
target_link_libraries(bench-load dielb_load)

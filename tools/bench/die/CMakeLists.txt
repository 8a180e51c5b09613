add_executable(bench-die main.c server.c)
target_link_libraries(bench-die dielb_bench)

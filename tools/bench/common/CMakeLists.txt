dielb_module(bench USES base LIBRARIES ev m)
target_include_directories(dielb_bench PUBLIC .)

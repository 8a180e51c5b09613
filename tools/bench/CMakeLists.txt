dielb_add_folders(tools/bench/*)

dielb_module(base)

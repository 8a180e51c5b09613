dielb_module(policy LIBRARIES m)

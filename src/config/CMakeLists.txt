dielb_module(config USES base PACKAGES yaml-0.1)

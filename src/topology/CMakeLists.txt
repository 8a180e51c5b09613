dielb_module(topology USES base PACKAGES hwloc numa)

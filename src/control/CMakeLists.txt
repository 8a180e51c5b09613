dielb_module(control USES base PACKAGES jansson LIBRARIES ev)

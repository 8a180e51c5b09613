dielb_module(control USES report base PACKAGES jansson LIBRARIES ev)

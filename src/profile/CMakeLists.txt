dielb_module(profile USES topology base PACKAGES jansson)

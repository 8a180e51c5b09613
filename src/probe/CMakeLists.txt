dielb_module(probe USES base PACKAGES libcurl libmnl LIBRARIES ev pthread)

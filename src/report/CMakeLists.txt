dielb_module(report USES config base)

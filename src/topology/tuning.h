/* Carrying out a plan, and undoing it. `root` holds proc, sys and run: "" for this machine's. */
#pragma once

#include "topology/plan.h"

int tuning_read(const char *root, const struct plan_setting *setting, cpu_set_t *cpus,
                struct error *error);

/*
 * Both go on past a setting that the kernel refuses, and report the first such failure.
 * Applying records each earlier value, once, before changing it; reverting restores those values.
 */
int tuning_apply(const char *root, const struct plan *plan, unsigned *changed, struct error *error);
int tuning_revert(const char *root, unsigned *changed, struct error *error);

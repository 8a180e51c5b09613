/* Compares a service's dies with one another. */
#pragma once

#include "policy/weights.h"

/* Sets each output's `speed` (1 for the fastest) and what explains it, and `cap_lifted`. */
void speed_compare(struct weights_die *dies, size_t count);

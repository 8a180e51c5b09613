/* The map of the accounts' counters, whose layout is in dielb/state.h. */
#pragma once

#include "dataplane/store.h"
#include "dielb/state.h"

uint32_t counters_accounts(const struct mapping *counters);
/* Adds up all sets. `sum` has the part's size. */
void counters_sum(const struct mapping *counters, enum counter_part part, uint32_t account,
                  void *sum);
void counters_clear(const struct mapping *counters, uint32_t account);
/* What `from` has counted becomes the spare set of `to`. */
void counters_carry(const struct mapping *from, const struct mapping *to);

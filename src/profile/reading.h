/* A die's counters at one moment, and what follows from two such readings. No I/O. */
#pragma once

#include <jansson.h>

#include "profile/events.h"

/* Totals since some earlier time. Any of them may be PROFILE_MISSING. */
struct profile_reading {
    int64_t busy_ms, total_ms;
    int64_t bytes_in, bytes_out;
    int64_t events[PROFILE_EVENTS];
};

/* Sets each die's bytes from the daemon's `status --json`, which may be NULL. */
void profile_take_bytes(const struct topology *topology, const json_t *status,
                        struct profile_reading *readings);
/* The counts between two readings, and their ratios; null for what is missing. */
json_t *profile_interval(unsigned die, const struct profile_reading *before,
                         const struct profile_reading *after);

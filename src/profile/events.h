/* Exact counts of processor and kernel events on each die, from perf_event_open. */
#pragma once

#include "topology/topology.h"

enum profile_event {
    PROFILE_CYCLES,
    PROFILE_INSTRUCTIONS,
    PROFILE_CACHE_MISSES,
    PROFILE_REMOTE_ACCESSES,
    PROFILE_CONTEXT_SWITCHES,
    PROFILE_EVENTS
};

enum {
    PROFILE_MISSING = -1
};

struct profile_events;

/* Starts counting. Takes a descriptor per CPU and event, and raises the limit on those. */
struct profile_events *profile_events_open(const struct topology *topology);
void profile_events_close(struct profile_events *events);

const char *profile_event_name(enum profile_event event);
/* The count since opening, or PROFILE_MISSING unless all the die's CPUs counted all the time. */
int64_t profile_events_read(const struct profile_events *events, unsigned die,
                            enum profile_event event);
/* Why some die lacks the event, in words; NULL if none does. */
const char *profile_events_lack(const struct profile_events *events, enum profile_event event);

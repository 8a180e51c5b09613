/* What the programs have counted and recorded. Reading makes no system call, but for traces. */
#pragma once

#include "dataplane/dataplane.h"
#include "dielb/load.h"
#include "dielb/state.h"

struct reading_load {
    uint32_t pending, connections;
};

/* The programs' clock, for the calls below. */
uint32_t readings_now(const struct dataplane *dataplane);
struct reading_load readings_load(const struct dataplane *dataplane, uint16_t die,
                                  uint32_t pending_timeout_ms, uint32_t now);
uint32_t readings_connections(const struct dataplane *dataplane, uint16_t die);
/* Changes whenever the service's policy makes a choice. */
uint32_t readings_turn(const struct dataplane *dataplane, uint16_t service);
void readings_counters(const struct dataplane *dataplane, uint16_t account, union counter_row *sum);
void readings_volume(const struct dataplane *dataplane, uint16_t die, struct volume *in,
                     struct volume *out);
void readings_totals(const struct dataplane *dataplane, struct totals *sum);

struct reading_flow {
    struct endpoint client;
    uint16_t dialled; /* an endpoint */
    uint64_t state;
    uint32_t expires_in_ms;
    bool pending;
};

/* Visits the flows of some buckets, from a `*cursor` that starts at 0. False at the end. */
typedef void reading_flow_fn(void *context, const struct reading_flow *flow);
bool readings_walk_flows(const struct dataplane *dataplane, uint64_t *cursor, uint32_t buckets,
                         reading_flow_fn *visit, void *context);

/* Visits the next hops that packets have used since the last call. */
typedef void reading_neighbour_fn(void *context, int ifindex, const struct address *address);
void readings_take_neighbours(struct dataplane *dataplane, reading_neighbour_fn *visit,
                              void *context);

/* The programs trace for `for_ms` from now. */
void readings_want_traces(struct dataplane *dataplane, uint32_t for_ms);
typedef void reading_trace_fn(void *context, const struct trace_record *record,
                              const struct endpoint *client);
void readings_take_traces(struct dataplane *dataplane, reading_trace_fn *visit, void *context);

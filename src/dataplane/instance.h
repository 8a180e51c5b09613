/* One loading of the programs, with the maps that only it uses. */
#pragma once

#include "dataplane/store.h"
#include "dielb/plan.h"

/* The maps that pass from one instance to the next, named as in bpf/. */
#define SHARED_MAPS(X)                     \
    X(SHARED_FLOWS, "flows")               \
    X(SHARED_OTHER_FLOWS, "other_flows")   \
    X(SHARED_SPILLS, "spills")             \
    X(SHARED_LOADS, "loads")               \
    X(SHARED_CREDITS, "credits")           \
    X(SHARED_ENDPOINTS, "endpoints")       \
    X(SHARED_COUNTERS, "counters")         \
    X(SHARED_TOTALS, "totals")             \
    X(SHARED_CPU_SETS, "cpu_sets")         \
    X(SHARED_SWEEP_STATUS, "sweep_status") \
    X(SHARED_SWEEPER, "sweeper")           \
    X(SHARED_PROBES, "probes")             \
    X(SHARED_LISTENERS, "listeners")       \
    X(SHARED_CPUS, "cpus")                 \
    X(SHARED_TRACES, "traces")

enum shared_map {
    SHARED_MAPS(DIELB_AS_ENUM) SHARED_COUNT
};
extern const char *const shared_map_names[SHARED_COUNT];

enum hook {
    HOOK_XDP,
    HOOK_INGRESS,
    HOOK_EGRESS,
    HOOK_LOOKUP,
    HOOK_STEERED,
    HOOK_COUNT
};

struct instance {
    struct programs *programs;
    struct settings settings;
    int hooks[HOOK_COUNT];
    int filters;
    int ways; /* the kernel empties this map once nobody has it open or pinned */
    struct plan *plans;
    uint8_t *active_plan;
    struct gateway_clients *gateway_clients;
    struct mapping hash_tables, neighbours;

    /* What was last published, to tell what can stay. */
    uint64_t *table_contents; /* a hash of what each table was made from; 0: empty */
    uint64_t filter_contents;
    uint64_t switched_ms;
};

/*
 * A map with a descriptor is reused. The others are made, with `entries` if that is not 0, and
 * then belong to the caller, also after a failure.
 */
int instance_load(const struct settings *settings, uint32_t hash_tables,
                  struct mapping shared[SHARED_COUNT], struct instance **loaded,
                  struct error *error);
/* Takes NULL too. What is attached stays. */
void instance_free(struct instance *instance);
int instance_start_sweeper(const struct instance *instance, struct error *error);
/* Returns once no packet is still handled by what was in place before the call. */
void instance_wait_for_packets(void);

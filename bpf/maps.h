/* The maps, and access by id. The loader sets the sizes that are 1 here. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "dielb/flow.h"
#include "dielb/load.h"
#include "dielb/plan.h"
#include "dielb/state.h"

#define INLINE DIELB_INLINE
/* The verifier checks a global function once, apart from its callers, which keeps loading fast. */
#define GLOBAL __attribute__((noinline))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define READ_ONCE(place) (*(const volatile typeof(place) *)&(place))
/* Hides what the compiler knows of a value, so that it keeps a mask that the verifier needs. */
#define OPAQUE(variable) __asm__ volatile("" : "+r"(variable))

#define MAP(name, map_type, key_type, value_type, entries, flags) \
    struct {                                                      \
        __uint(type, map_type);                                   \
        __type(key, key_type);                                    \
        __type(value, value_type);                                \
        __uint(max_entries, entries);                             \
        __uint(map_flags, flags);                                 \
    } name SEC(".maps")
#define SHARED_ARRAY(name, value_type, entries) \
    MAP(name, BPF_MAP_TYPE_ARRAY, __u32, value_type, entries, BPF_F_MMAPABLE)

const volatile struct settings settings;

struct plan plans[2];
__u8 active_plan;
struct gateway_clients gateway_clients;

/*
 * A section becomes a map that can be pinned, and its variables need no lookup. libbpf 1.1 knows
 * only one .bss, so their zeros are stored in the daemon.
 */
struct die_load loads[ACCOUNT_SLOTS] SEC(".data.loads");
struct endpoint_slot endpoints[ENDPOINT_SLOTS] SEC(".data.endpoints");
struct sweep_status sweep_status SEC(".data.sweep_status");

SHARED_ARRAY(flows, union bucket, 1);
SHARED_ARRAY(other_flows, union bucket, 1);
MAP(spills, BPF_MAP_TYPE_ARRAY, __u32, __u64, SPILL_COUNTERS / 8, 0);
SHARED_ARRAY(credits, struct credits, 1);
SHARED_ARRAY(totals, struct totals, 1);
SHARED_ARRAY(cpu_sets, struct cpu_set, CPU_SET_SLOTS);
SHARED_ARRAY(hash_tables, struct hash_table, 1);
SHARED_ARRAY(neighbours, struct neighbour, NEIGHBOUR_SLOTS);
MAP(ways, BPF_MAP_TYPE_PROG_ARRAY, __u32, __u32, WAY_COUNT, 0);
MAP(filters, BPF_MAP_TYPE_LPM_TRIE, struct filter_key, __u8, 1 << 20, BPF_F_NO_PREALLOC);
MAP(probes, BPF_MAP_TYPE_LRU_HASH, struct probe_key, struct probe, 65536, 0);
MAP(listeners, BPF_MAP_TYPE_SOCKMAP, __u32, __u64, ENDPOINT_SLOTS, 0);
MAP(cpus, BPF_MAP_TYPE_CPUMAP, __u32, struct bpf_cpumap_val, 1, 0);

/* A value holds one CPU's counters. The loader sets its size. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, ACCOUNT_COUNTERS_SIZE);
    __uint(max_entries, 1);
    __uint(map_flags, BPF_F_MMAPABLE);
} counters SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 20);
} traces SEC(".maps");

INLINE void *array_at(void *map, __u32 index)
{
    return bpf_map_lookup_elem(map, &index);
}

INLINE __u64 masked(__u64 index, __u64 slots)
{
    if (!__builtin_constant_p(index))
        OPAQUE(index);
    return index & (slots - 1);
}

#define SLOT(array, index) (&(array)[masked(index, sizeof(array) / sizeof((array)[0]))])

INLINE __u64 at_most(__u64 value, __u64 limit)
{
    return value < limit ? value : limit;
}

/* Makes every CPU learn its routes again. */
INLINE void end_route_period(void)
{
    __sync_fetch_and_add(&sweep_status.route_period, NEXT_ROUTE_PERIOD);
}

INLINE __u32 seconds(__u32 count)
{
    return count * settings.hz;
}

#include "dataplane/sizing.h"

#include <sys/param.h>
#include <sys/sysinfo.h>

enum {
    ACCOUNT_STEP = 256,
    HASH_TABLE_STEP = 64,
    SWEEP_SLICE_BUCKETS = 2048, /* some tens of microseconds of work */
    SWEEP_PASS_US = 3000000,
    SWEEP_LONGEST_PAUSE_US = 50000,
    LEAST_FLOOD_RATE = 4096,
    MOST_FLOOD_RATE = 400000, /* a CPU that evicts for each SYN might never reach a higher one */
};

static uint32_t with_headroom(uint32_t count, uint32_t step)
{
    return (count + count / 8) / step * step + step;
}

/* 2.5 slots a flow, which is 120 bytes. */
uint32_t sizing_table_entries(uint32_t max_flows)
{
    uint64_t buckets = (uint64_t)max_flows * 5 / 2 / BUCKET_WAYS;

    return table_buckets(buckets * HOMES_PER_PORCH / (HOMES_PER_PORCH + 1)) * PART_COUNT;
}

uint32_t sizing_home_buckets(const struct mapping *table)
{
    uint32_t buckets = table->entries ? table->entries / PART_COUNT - table_buckets(0) : 0;

    return buckets - buckets / (HOMES_PER_PORCH + 1);
}

static bool uses_vlans(const struct dataplane_needs *needs)
{
    for (size_t i = 0; i < needs->port_count; i++) {
        if (needs->ports[i].vlan)
            return true;
    }
    return false;
}

struct settings sizing_settings(const struct dataplane *dataplane, bool empties_other)
{
    const struct identity *identity = dataplane->notes.memory;
    const struct change *change = &dataplane->change;
    uint32_t buckets = sizing_home_buckets(&change->maps[SHARED_FLOWS]);
    uint32_t other_buckets = sizing_home_buckets(&change->maps[SHARED_OTHER_FLOWS]);
    uint32_t swept = MAX(buckets, other_buckets) + WINDOW_BUCKETS;
    uint32_t slots = buckets * BUCKET_WAYS;

    return (struct settings){
        .seed = identity->seed,
        .mark = identity->mark,
        .buckets = buckets,
        .other_buckets = other_buckets,
        .porch_start = porch_start(buckets),
        .porch_buckets = porch_buckets(buckets),
        .table_buckets = table_buckets(buckets),
        .accounts = counters_accounts(&change->maps[SHARED_COUNTERS]),
        .hz = dataplane->hz,
        .brief_epoch = dataplane_jiffies_in(dataplane, BRIEF_EPOCH_MS),
        .flood_rate = MAX(MIN(slots / (uint32_t)get_nprocs(), MOST_FLOOD_RATE),
                          MIN(slots / 2, LEAST_FLOOD_RATE)),
        .sweep_buckets = MIN(swept / 8 + 1, SWEEP_SLICE_BUCKETS),
        .sweep_interval_us =
            MIN((uint64_t)SWEEP_PASS_US * SWEEP_SLICE_BUCKETS / swept, SWEEP_LONGEST_PAUSE_US),
        .empties_other = empties_other && other_buckets,
        .vlans = uses_vlans(&change->needs),
        .unwraps = change->needs.unwraps,
        .one_way = change->needs.one_way,
    };
}

static void ask_for(struct mapping *map, uint32_t entries)
{
    *map = (struct mapping){.fd = -1, .entries = entries};
}

void sizing_choose_maps(struct dataplane *dataplane)
{
    struct change *change = &dataplane->change;
    struct mapping *maps = change->maps;
    uint32_t table = sizing_table_entries(change->needs.max_flows);

    if (maps[SHARED_FLOWS].fd < 0)
        ask_for(&maps[SHARED_FLOWS], table);
    else if (maps[SHARED_FLOWS].entries != table && maps[SHARED_OTHER_FLOWS].fd < 0)
        ask_for(&maps[SHARED_OTHER_FLOWS], table);
    if (counters_accounts(&maps[SHARED_COUNTERS]) < MAX(change->needs.accounts, 1)) {
        ask_for(&maps[SHARED_COUNTERS], dataplane->cpu_slots + 1);
        maps[SHARED_COUNTERS].value_size =
            with_headroom(change->needs.accounts, ACCOUNT_STEP) * ACCOUNT_COUNTERS_SIZE;
    }
    maps[SHARED_TOTALS].entries = maps[SHARED_CPUS].entries = dataplane->cpu_slots;
    maps[SHARED_CREDITS].entries = dataplane->cpu_slots;
}

uint32_t sizing_hash_tables(uint32_t needed)
{
    return with_headroom(needed, HASH_TABLE_STEP);
}

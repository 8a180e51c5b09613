/* A timer in the kernel expires and moves flows, with or without a daemon. */
#pragma once

#include "upkeep.h"

enum {
    CLOCK_SINCE_BOOT = 1,
    CREDIT_RETURNS_PER_SECOND = 50,
    ROUTE_PERIODS_PER_SECOND = 5,
    PORCH_SLICE_RATIO = 8, /* home buckets for each of the porch's, in one turn of the timer */
    MOST_CPUS = 1 << 16,
};

struct sweeper {
    struct bpf_timer timer;
};

MAP(sweeper, BPF_MAP_TYPE_ARRAY, __u32, struct sweeper, 1, 0);

/* One turn of the timer. */
struct slice {
    __u32 now;
    __u32 home_flows, porch_flows, porch_buckets; /* that it has been through */
};

static long expire_next(__u32 turn, struct slice *slice)
{
    __u32 index = sweep_status.cursor < settings.porch_start ? sweep_status.cursor : 0;

    (void)turn;
    slice->home_flows += expire_bucket(index, slice->now);
    sweep_status.cursor = index + 1;
    return 0;
}

/* A packet may still enter during the first pass, so that one never counts as finding it empty. */
INLINE void close_porch(void)
{
    sweep_status.porch_use = PORCH_CLOSING;
    sweep_status.porch_cursor = 0;
    sweep_status.porch_left = 1;
}

static long sweep_porch_next(__u32 turn, struct slice *slice)
{
    __u32 index = settings.porch_start + sweep_status.porch_cursor;

    (void)turn;
    if (index >= settings.table_buckets) {
        if (porch_is(PORCH_CLOSING) && !sweep_status.porch_left)
            sweep_status.porch_use = PORCH_EMPTY;
        sweep_status.porch_cursor = sweep_status.porch_left = 0;
        return 1;
    }
    __u32 found = expire_bucket(index, slice->now);

    sweep_status.porch_cursor++;
    slice->porch_flows += found;
    slice->porch_buckets++;
    if (!found || porch_is(PORCH_OPEN))
        return 0;
    /* A packet was held up for so long that it entered after all. */
    if (porch_is(PORCH_EMPTY))
        close_porch();
    sweep_status.porch_left++;
    move_bucket(index * BUCKET_WAYS, slice->now);
    return 0;
}

/* It stops paying once many flows lie outside it, the sooner if it can't take new ones either. */
INLINE void judge_porch(const struct slice *slice)
{
    __u32 outside = slice->home_flows * HOMES_PER_PORCH;
    __u32 room = settings.sweep_buckets * BUCKET_WAYS;
    bool well_filled = slice->porch_flows * 8 > slice->porch_buckets * BUCKET_WAYS * 5;

    if (porch_is(PORCH_OPEN) && outside > (well_filled ? room / 4 : room))
        close_porch();
    else if (porch_is(PORCH_EMPTY) && outside < room / 2)
        sweep_status.porch_use = PORCH_OPEN;
}

static long move_next(__u32 turn, struct slice *slice)
{
    __u32 index = sweep_status.move_cursor;

    (void)turn;
    if (index >= table_buckets(settings.other_buckets)) {
        if (!sweep_status.move_left)
            sweep_status.emptied_buckets = settings.other_buckets;
        sweep_status.move_cursor = sweep_status.move_left = 0;
        return 1;
    }
    sweep_status.move_left += move_bucket(SLOT_IN_OTHER | index * BUCKET_WAYS, slice->now);
    sweep_status.move_cursor++;
    return 0;
}

static long return_credits_of(__u32 cpu, const __u32 *now)
{
    struct credits *own = array_at(&credits, cpu);

    (void)now;
    if (!own)
        return 1;
#pragma unroll
    for (int i = 0; i < CREDIT_SLOTS; i++) {
        if (READ_ONCE(own->slots[i]))
            credit_return(&own->slots[i]);
    }
    return 0;
}

INLINE void publish_clock(__u32 now)
{
    sweep_status.jiffies_offset = now - (__u32)(bpf_ktime_get_ns() / 1000 * settings.hz / 1000000);
}

static int sweep_slice(void *map, const __u32 *key, struct sweeper *own)
{
    __u32 now = bpf_jiffies64();

    (void)map;
    (void)key;
    publish_clock(now);
    if (now - sweep_status.credits_returned >= seconds(1) / CREDIT_RETURNS_PER_SECOND) {
        sweep_status.credits_returned = now;
        bpf_loop(MOST_CPUS, return_credits_of, &now, 0);
    }
    if (now - sweep_status.routes_ended >= seconds(1) / ROUTE_PERIODS_PER_SECOND) {
        sweep_status.routes_ended = now;
        end_route_period();
    }
    struct slice slice = {now};

    bpf_loop(settings.sweep_buckets, expire_next, &slice, 0);
    bpf_loop(settings.sweep_buckets / PORCH_SLICE_RATIO + 1, sweep_porch_next, &slice, 0);
    judge_porch(&slice);
    if (settings.empties_other)
        bpf_loop(settings.sweep_buckets, move_next, &slice, 0);
    bpf_timer_start(&own->timer, settings.sweep_interval_us * 1000ULL, 0);
    return 0;
}

/* Points the timer at these programs' sweeper, in place of an earlier one's. */
INLINE long sweep_start(void)
{
    struct sweeper *own = array_at(&sweeper, 0);

    if (!own)
        return -1;
    publish_clock(bpf_jiffies64());
    /* What was found may have been of another table. */
    if (!porch_is(PORCH_OPEN))
        close_porch();
    bpf_timer_init(&own->timer, &sweeper, CLOCK_SINCE_BOOT);
    return bpf_timer_set_callback(&own->timer, sweep_slice) ?: bpf_timer_start(&own->timer, 0, 0);
}

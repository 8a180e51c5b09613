/* A timer in the kernel expires flows and, during a resize, moves them, with or without a daemon.
 */
#pragma once

#include "table.h"

enum {
    CLOCK_SINCE_BOOT = 1
};

struct sweeper {
    struct bpf_timer timer;
};

MAP(sweeper, BPF_MAP_TYPE_ARRAY, __u32, struct sweeper, 1, 0);

/* Gives true if the slot is still in use. */
INLINE bool flow_outlives(struct flow *flow, __u32 now)
{
    __u64 state = READ_ONCE(flow->state);

    if (!state || (__s32)(now - READ_ONCE(flow->expires)) < 0)
        return state;
    if (!flow_release(flow, state))
        return true;
    if ((state & FLOW_PHASE) == FLOW_OPEN)
        count_event(EVENT_EXPIRED);
    return false;
}

GLOBAL int expire_bucket(__u32 index, __u32 now)
{
    struct bucket *bucket = array_at(&flows, index);

    for (int way = 0; bucket && way < BUCKET_WAYS; way++)
        flow_outlives(&bucket->flows[way], now);
    return 0;
}

/* The flow is in one table or the other at every moment, and can't change while it is in both. */
GLOBAL int move_flow(struct bucket *from, __u32 way, __u32 now)
{
    if (!from)
        return true;
    struct flow *old = SLOT(from->flows, way);
    if (!flow_outlives(old, now))
        return true;
    __u64 state = READ_ONCE(old->state);
    if (!state || state & FLOW_MOVING ||
        __sync_val_compare_and_swap(&old->state, state, state | FLOW_MOVING) != state)
        return false;
    __u64 moved = state;
    int slot = flow_claim(old->key, &moved, now);
    struct bucket *to = slot < 0 ? NULL : array_at(&flows, (__u32)slot / BUCKET_WAYS);
    if (!to) {
        __sync_lock_test_and_set(&old->state, state);
        return false;
    }
    struct flow *flow = SLOT(to->flows, slot);
    *SLOT(to->clients, slot) = *SLOT(from->clients, way);
    flow->client_seq = old->client_seq;
    flow->server_seq = old->server_seq;
    flow->started_us = old->started_us;
    flow->expires = old->expires;
    __sync_lock_test_and_set(&flow->state, moved);
    __sync_lock_test_and_set(&old->state, 0);
    flow_vacate(old, state);
    return true;
}

struct sweep {
    struct sweep_status *status;
    __u32 now;
};

static long expire_next(__u32 turn, struct sweep *sweep)
{
    __u32 index = sweep->status->cursor;

    (void)turn;
    expire_bucket(index, sweep->now);
    sweep->status->cursor = index + 1 < settings.buckets + WINDOW_BUCKETS - 1 ? index + 1 : 0;
    return 0;
}

static long move_next(__u32 turn, struct sweep *sweep)
{
    struct sweep_status *status = sweep->status;
    struct bucket *bucket = array_at(&other_flows, status->move_cursor);

    (void)turn;
    if (!bucket) {
        if (!status->move_left)
            status->emptied_buckets = settings.other_buckets;
        status->move_cursor = status->move_left = 0;
        return 1;
    }
    for (__u32 way = 0; way < BUCKET_WAYS; way++)
        status->move_left += !move_flow(bucket, way, sweep->now);
    status->move_cursor++;
    return 0;
}

INLINE void publish_clock(struct sweep_status *status, __u32 now)
{
    status->jiffies_offset = now - (__u32)(bpf_ktime_get_ns() / 1000 * settings.hz / 1000000);
}

static int sweep_slice(void *map, const __u32 *key, struct sweeper *own)
{
    struct sweep sweep = {array_at(&sweep_status, 0), bpf_jiffies64()};

    (void)map;
    (void)key;
    if (!sweep.status)
        return 0;
    publish_clock(sweep.status, sweep.now);
    bpf_loop(settings.sweep_buckets, expire_next, &sweep, 0);
    if (settings.empties_other)
        bpf_loop(settings.sweep_buckets, move_next, &sweep, 0);
    bpf_timer_start(&own->timer, settings.sweep_interval_us * 1000ULL, 0);
    return 0;
}

/* Points the timer at these programs' sweeper, in place of an earlier one's. */
INLINE long sweep_start(void)
{
    struct sweeper *own = array_at(&sweeper, 0);
    struct sweep_status *status = array_at(&sweep_status, 0);

    if (!own || !status)
        return -1;
    publish_clock(status, bpf_jiffies64());
    bpf_timer_init(&own->timer, &sweeper, CLOCK_SINCE_BOOT);
    return bpf_timer_set_callback(&own->timer, sweep_slice) ?: bpf_timer_start(&own->timer, 0, 0);
}

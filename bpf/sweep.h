/* A timer in the kernel expires flows and, during a resize, moves them, with or without a daemon.
 */
#pragma once

#include "insert.h"

enum {
    CLOCK_SINCE_BOOT = 1,
    CREDIT_RETURNS_PER_SECOND = 50,
    ROUTE_PERIODS_PER_SECOND = 5,
    MOST_CPUS = 1 << 16,
};

struct sweeper {
    struct bpf_timer timer;
};

MAP(sweeper, BPF_MAP_TYPE_ARRAY, __u32, struct sweeper, 1, 0);

/*
 * Mid-stream packets leave no trace of their time. So a flow is taken to have had one just now,
 * and marked quiet, which its next packet undoes.
 */
INLINE void mark_quiet(struct flow *flow, struct flow_notes *notes, __u64 state, __u32 now)
{
    struct endpoint_slot *dialled = endpoint_at(READ_ONCE(flow->key) >> FLOW_KEY_ENDPOINT_SHIFT);

    if (!(state & FLOW_MOVING) && !expires_in(notes, now, dialled->idle) &&
        __sync_val_compare_and_swap(&flow->state, state, state | FLOW_QUIET) == state)
        notes->expires = now + dialled->idle;
}

/* Gives true if the slot is still in use. */
INLINE bool flow_outlives(struct flow *flow, struct flow_notes *notes, __u32 now)
{
    __u64 state = READ_ONCE(flow->state);

    if (flow_is_mid_stream(state)) {
        mark_quiet(flow, notes, state, now);
        return true;
    }
    if (!state || (__s32)(now - READ_ONCE(notes->expires)) < 0)
        return state;
    if (!flow_release(flow, state))
        return true;
    if ((state & FLOW_PHASE) == FLOW_OPEN)
        count_event(EVENT_EXPIRED);
    return false;
}

GLOBAL int expire_bucket(__u32 index, __u32 now)
{
    union bucket *bucket = own_bucket(PART_FLOWS, index * BUCKET_WAYS);
    union bucket *notes = own_bucket(PART_NOTES, index * BUCKET_WAYS);

    if (!bucket || !notes)
        return 0;
#pragma unroll
    for (int way = 0; way < BUCKET_WAYS; way++)
        flow_outlives(&bucket->flows[way], &notes->notes[way], now);
    return 0;
}

INLINE void copy_part(enum table_part part, __u32 from_slot, __u32 to_slot)
{
    union bucket *from = bucket_at(part, from_slot);
    union bucket *to = own_bucket(part, to_slot);

    if (from && to)
        *SLOT(to->clients, to_slot) = *SLOT(from->clients, from_slot);
}

/* The flow is in one table or the other at every moment, and can't change while it is in both. */
GLOBAL int move_flow(int from, __u32 now)
{
    struct flow *old = flow_at(from);
    struct flow_notes *notes = notes_at(from);

    if (!old || !notes || !flow_outlives(old, notes, now))
        return true;
    __u64 state = READ_ONCE(old->state);
    if (!state || state & FLOW_MOVING ||
        __sync_val_compare_and_swap(&old->state, state, state | FLOW_MOVING) != state)
        return false;
    __u32 hash = client_hash(old->key);
    int to = flow_claim(old->key, hash, now);
    struct flow *flow = flow_at(to);
    if (!flow) {
        __sync_lock_test_and_set(&old->state, state);
        return false;
    }
    copy_part(PART_NOTES, from, to);
    copy_part(PART_CLIENTS, from, to);
    __sync_lock_test_and_set(&flow->state, (state & ~FLOW_SPILLED) | spill_bit(to, hash));
    __sync_lock_test_and_set(&old->state, 0);
    flow_vacate(old, state);
    return true;
}

static long expire_next(__u32 turn, const __u32 *now)
{
    __u32 index = sweep_status.cursor;

    (void)turn;
    expire_bucket(index, *now);
    sweep_status.cursor = index + 1 < table_buckets(settings.buckets) ? index + 1 : 0;
    return 0;
}

static long move_next(__u32 turn, const __u32 *now)
{
    __u32 index = sweep_status.move_cursor;

    (void)turn;
    if (index >= table_buckets(settings.other_buckets)) {
        if (!sweep_status.move_left)
            sweep_status.emptied_buckets = settings.other_buckets;
        sweep_status.move_cursor = sweep_status.move_left = 0;
        return 1;
    }
    for (__u32 way = 0; way < BUCKET_WAYS; way++)
        sweep_status.move_left +=
            !move_flow((int)(SLOT_IN_OTHER | (index * BUCKET_WAYS + way)), *now);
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
    bpf_loop(settings.sweep_buckets, expire_next, &now, 0);
    if (settings.empties_other)
        bpf_loop(settings.sweep_buckets, move_next, &now, 0);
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
    bpf_timer_init(&own->timer, &sweeper, CLOCK_SINCE_BOOT);
    return bpf_timer_set_callback(&own->timer, sweep_slice) ?: bpf_timer_start(&own->timer, 0, 0);
}

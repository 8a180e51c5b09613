/* What the sweeper does to a flow: it lets it expire, or moves it to its home. */
#pragma once

#include "insert.h"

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

/* Gives how many flows are left. */
GLOBAL int expire_bucket(__u32 index, __u32 now)
{
    union bucket *bucket = own_bucket(PART_FLOWS, index * BUCKET_WAYS);
    union bucket *notes = own_bucket(PART_NOTES, index * BUCKET_WAYS);
    int left = 0;

    if (!bucket || !notes)
        return 0;
#pragma unroll
    for (int way = 0; way < BUCKET_WAYS; way++)
        left += flow_outlives(&bucket->flows[way], &notes->notes[way], now);
    return left;
}

INLINE void copy_part(enum table_part part, __u32 from_slot, __u32 to_slot)
{
    union bucket *from = bucket_at(part, from_slot);
    union bucket *to = own_bucket(part, to_slot);

    if (from && to)
        *SLOT(to->clients, to_slot) = *SLOT(from->clients, from_slot);
}

INLINE void copy_slot(__u32 from, __u32 to)
{
    copy_part(PART_NOTES, from, to);
    copy_part(PART_CLIENTS, from, to);
}

/*
 * The flow is in one slot or the other at every moment, and can't change while it is in both.
 * Gives true if it has gone from the first.
 */
GLOBAL int move_flow(int from, __u32 now)
{
    struct flow *old = flow_at(from);
    struct flow_notes *notes = notes_at(from);

    if (!old || !notes || !flow_outlives(old, notes, now))
        return true;
    __u64 key = READ_ONCE(old->key);
    __u32 hash = client_hash(key);
    int to = key ? flow_claim(key, hash, now) : SLOT_NONE;
    struct flow *flow = flow_at(to);

    if (!flow)
        return false;
    /* A first copy takes the wait for memory, so that the flow is frozen only for an instant. */
    copy_slot(from, to);
    __u64 state = READ_ONCE(old->state);
    bool frozen = state && !(state & FLOW_MOVING) &&
                  __sync_val_compare_and_swap(&old->state, state, state | FLOW_MOVING) == state;

    if (!frozen || READ_ONCE(old->key) != key) {
        if (frozen)
            __sync_lock_test_and_set(&old->state, state);
        flow_vacate(flow, spill_bit(to, hash));
        return false;
    }
    copy_slot(from, to);
    __sync_lock_test_and_set(&flow->state, (state & ~FLOW_SPILLED) | spill_bit(to, hash));
    __sync_lock_test_and_set(&old->state, 0);
    flow_vacate(old, state);
    return true;
}

/* Gives how many flows stay. */
INLINE __u32 move_bucket(__u32 first_slot, __u32 now)
{
    __u32 left = 0;

    for (__u32 way = 0; way < BUCKET_WAYS; way++)
        left += !move_flow((int)(first_slot + way), now);
    return left;
}

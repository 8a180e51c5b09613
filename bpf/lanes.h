/* Counting a die's pending requests in the lanes that load.h describes. */
#pragma once

#include "maps.h"

#define LANE_ONE (1ULL << 32)

INLINE struct epochs epochs_at(__u32 now, const struct endpoint_slot *dialled)
{
    return (struct epochs){now / settings.brief_epoch, now / dialled->epoch};
}

INLINE __u64 *lane_of(struct die_load *load, __u64 state)
{
    if (state & FLOW_PENDING_BRIEFLY)
        return &load->lanes[masked(state, BRIEF_LANES)];
    return &load->lanes[BRIEF_LANES + masked(state, FULL_LANES)];
}

INLINE void lane_enter(struct die_load *load, __u64 state, __u32 epoch)
{
    __u64 *lane = lane_of(load, state);
    __u64 seen = READ_ONCE(*lane);

    if ((__u32)seen == epoch || __sync_val_compare_and_swap(lane, seen, LANE_ONE | epoch) != seen)
        __sync_fetch_and_add(lane, LANE_ONE);
}

INLINE bool lane_holds(__u64 lane, __u64 state)
{
    return !((lane ^ state) & FLOW_EPOCH);
}

INLINE void lane_leave(struct die_load *load, __u64 state)
{
    __u64 *lane = lane_of(load, state);

    /* Another CPU may reuse the lane between the look and the subtraction. */
    if (lane_holds(READ_ONCE(*lane), state) &&
        !lane_holds(__sync_fetch_and_add(lane, -LANE_ONE), state))
        __sync_fetch_and_add(lane, LANE_ONE);
}

INLINE __u64 credit_for(__u64 state)
{
    return state & (FLOW_DIE | FLOW_PENDING);
}

/* Gives true if a request that begins has taken the place of one that ended. */
INLINE bool credit_spend(struct credits *own, __u64 state)
{
    __u64 *slot = SLOT(own->slots, state >> FLOW_DIE_SHIFT);
    __u64 held = READ_ONCE(*slot);
    __u64 left = (held & CREDIT_COUNT) == CREDIT_ONE ? 0 : held - CREDIT_ONE;

    return credit_for(held) == credit_for(state) &&
           __sync_val_compare_and_swap(slot, held, left) == held;
}

/* Gives true if a request that ends may stay in its lane. */
INLINE bool credit_earn(struct credits *own, __u64 state)
{
    __u64 *slot = SLOT(own->slots, state >> FLOW_DIE_SHIFT);
    __u64 held = READ_ONCE(*slot);
    __u64 more = (held ?: credit_for(state)) + CREDIT_ONE;

    return state & FLOW_PENDING_FULLY && credit_for(more) == credit_for(state) &&
           (more & CREDIT_COUNT) <= (__u64)MOST_CREDITS * CREDIT_ONE &&
           __sync_val_compare_and_swap(slot, held, more) == held;
}

GLOBAL int credit_return(__u64 *slot)
{
    __u64 held = slot ? __sync_lock_test_and_set(slot, 0) : 0;

#pragma unroll
    for (__u64 i = 0; i < MOST_CREDITS; i++) {
        if ((held & CREDIT_COUNT) > i * CREDIT_ONE)
            lane_leave(SLOT(loads, flow_die(held)), held);
    }
    return 0;
}

INLINE __u64 pending_bits(__u64 kind, __u32 epoch)
{
    return kind | (epoch & FLOW_EPOCH);
}

/* The latest epoch, up to `now`, that a lane stands for. */
INLINE __u32 epoch_of_lane(__u32 lane, __u32 now, __u32 lanes)
{
    return now - (now - lane) % lanes;
}

INLINE void lane_renew(__u64 *lane, __u32 index, __u32 now, __u32 lanes)
{
    __u64 seen = READ_ONCE(*lane);

    if (!lane_count(LANE_ONE | (__u32)seen, now, lanes))
        __sync_val_compare_and_swap(lane, seen, epoch_of_lane(index, now, lanes));
}

/* Empties the lanes that no longer count, and gives the sum of the others. */
GLOBAL int lanes_renew(__u32 die, __u32 brief, __u32 full)
{
    struct die_load *load = SLOT(loads, die);

#pragma unroll
    for (int i = 0; i < BRIEF_LANES; i++)
        lane_renew(&load->lanes[i], i, brief, BRIEF_LANES);
#pragma unroll
    for (int i = 0; i < FULL_LANES; i++)
        lane_renew(&load->lanes[BRIEF_LANES + i], i, full, FULL_LANES);
    return (int)load_pending(load, (struct epochs){brief, full});
}

/* What a die's lanes add up to if all are empty and none is old. */
INLINE __u64 sum_of_epochs(struct epochs now)
{
    __u64 sum = 0;

    for (__u32 i = 0; i < BRIEF_LANES; i++)
        sum += (__u32)(now.brief - i);
    for (__u32 i = 0; i < FULL_LANES; i++)
        sum += (__u32)(now.full - i);
    return sum;
}

/* The pending requests in the high half. A lane that is old leaves a rest in the low half. */
INLINE __u64 lanes_sum(const struct die_load *load, __u64 epochs_sum)
{
    __u64 sum = -epochs_sum;

    for (int i = 0; i < BRIEF_LANES + FULL_LANES; i++)
        sum += load->lanes[i];
    return sum;
}

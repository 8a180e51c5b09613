/* The one way that a flow's state changes, which keeps its die's counts exact. */
#pragma once

#include "count.h"

#define LANE_ONE (1ULL << 32)

INLINE struct epochs epochs_at(__u32 now, const struct endpoint_slot *dialled)
{
    return (struct epochs){now / settings.brief_epoch, now / dialled->epoch};
}

INLINE __u64 *lane_of(struct die_load *load, __u64 state)
{
    __u32 epoch = state >> FLOW_EPOCH_SHIFT;

    if (state & FLOW_PENDING_BRIEFLY)
        return &load->lanes[masked(epoch, BRIEF_LANES)];
    return &load->lanes[BRIEF_LANES + masked(epoch, FULL_LANES)];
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
    return (lane & FLOW_EPOCH_MASK) == state >> FLOW_EPOCH_SHIFT;
}

INLINE void lane_leave(struct die_load *load, __u64 state)
{
    __u64 *lane = lane_of(load, state);

    /* Another CPU may reuse the lane between the look and the subtraction. */
    if (lane_holds(READ_ONCE(*lane), state) &&
        !lane_holds(__sync_fetch_and_add(lane, -LANE_ONE), state))
        __sync_fetch_and_add(lane, LANE_ONE);
}

INLINE __u64 pending_bits(__u64 kind, __u32 epoch)
{
    return kind | (__u64)epoch << FLOW_EPOCH_SHIFT;
}

/* `epoch` is the whole of the epoch that `next` names, if it names a new one. */
INLINE bool flow_change(struct flow *flow, __u64 old, __u64 next, __u32 epoch)
{
    struct die_load *load = array_at(&loads, flow_die(old | next));

    if (!load || __sync_val_compare_and_swap(&flow->state, old, next) != old)
        return false;
    if ((old ^ next) & FLOW_PENDING) {
        if (next & FLOW_PENDING)
            lane_enter(load, next, epoch);
        if (old & FLOW_PENDING)
            lane_leave(load, old);
    }
    if (likely(!((old ^ next) & FLOW_PHASE)) || flow_is_counted(old) == flow_is_counted(next))
        return true;
    __sync_fetch_and_add(&load->connections, flow_is_counted(next) ? 1 : -1);
    if (flow_is_counted(next) && (old & FLOW_PHASE) != FLOW_CLOSED) {
        union counter_row *row = row_of(flow_die(next));

        if (row)
            row->die.connections++;
    }
    return true;
}

INLINE __u64 client_hash(__u64 key)
{
    return hash_mix(hash_mix(key & FLOW_KEY_CLIENT, settings.seed), settings.seed) >> 32;
}

INLINE void count_spill(__u64 key, __s64 change)
{
    __u64 counter = client_hash(key) % SPILL_COUNTERS;
    __u64 *word = array_at(&spills, counter / 8);

    if (word)
        __sync_fetch_and_add(word, (__u64)change << counter % 8 * 8);
}

INLINE bool may_have_spilled(__u64 key)
{
    __u64 counter = client_hash(key) % SPILL_COUNTERS;
    __u64 *word = array_at(&spills, counter / 8);

    return !word || (__u8)(READ_ONCE(*word) >> counter % 8 * 8);
}

/* For a slot whose state has just become 0. */
INLINE void flow_vacate(struct flow *flow, __u64 last_state)
{
    if (last_state & FLOW_SPILLED)
        count_spill(flow->key, -1);
    __sync_lock_test_and_set(&flow->key, 0);
}

/* Frees the slot, if the flow is still as the caller saw it. */
GLOBAL int flow_release(struct flow *flow, __u64 state)
{
    if (!flow || !state || state & FLOW_MOVING || !flow_change(flow, state, 0, 0))
        return false;
    flow_vacate(flow, state);
    return true;
}

INLINE __u32 flow_timeout(__u64 state, bool udp, __u32 idle)
{
    __u32 limit = idle;

    if ((state & FLOW_PHASE) == FLOW_CLOSED)
        /* Unless replies are seen, the server may still be sending. */
        limit = seconds(state & FLOW_SEEN_REPLY ? 4 : 30);
    else if ((state & FLOW_PHASE) == FLOW_OPENING && !udp)
        limit = seconds(5);
    else if (state & FLOW_SERVER_FIN)
        limit = seconds(120);
    return limit < idle ? limit : idle;
}

/* Some slack spares most packets the write. */
INLINE void flow_keep(struct flow *flow, __u32 now, __u32 timeout)
{
    if (unlikely(flow->expires - now - timeout > timeout / 16))
        flow->expires = now + timeout + timeout / 16;
}

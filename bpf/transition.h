/* The one way that a flow's state changes, which keeps its die's counts exact. */
#pragma once

#include "count.h"
#include "lanes.h"

INLINE void count_connection(__u64 state, bool is_new, void *counts)
{
    __sync_fetch_and_add(&SLOT(loads, flow_die(state))->connections, 1);
    if (is_new)
        row_in(counts, flow_die(state))->die.connections++;
}

/* For a slot that the caller has claimed and filled. */
INLINE void flow_begin(struct flow *flow, __u64 state, __u32 epoch, void *counts)
{
    __sync_lock_test_and_set(&flow->state, state);
    if (state & FLOW_PENDING)
        lane_enter(SLOT(loads, flow_die(state)), state, epoch);
    if (flow_is_counted(state))
        count_connection(state, true, counts);
}

/*
 * Keeps the pending count; count_new_phase keeps the other. `epoch` is the whole of the one that
 * `next` names, if that is new. A CPU that is not busy has no `credits`.
 */
INLINE bool flow_swap(struct flow *flow, __u64 old, __u64 next, __u32 epoch,
                      struct credits *credits)
{
    if (unlikely(__sync_val_compare_and_swap(&flow->state, old, next) != old))
        return false;
    if (!((old ^ next) & FLOW_PENDING))
        return true;
    if (next & FLOW_PENDING && !(credits && credit_spend(credits, next)))
        lane_enter(SLOT(loads, flow_die(old)), next, epoch);
    if (old & FLOW_PENDING && !(credits && credit_earn(credits, old)))
        lane_leave(SLOT(loads, flow_die(old)), old);
    return true;
}

/* Must follow any swap that may have changed the phase. Ending a flow takes no `counts`. */
INLINE void count_new_phase(__u64 old, __u64 next, void *counts)
{
    if (flow_is_counted(old) == flow_is_counted(next))
        return;
    if (flow_is_counted(next))
        count_connection(next, (old & FLOW_PHASE) != FLOW_CLOSED, counts);
    else
        __sync_fetch_and_add(&SLOT(loads, flow_die(old))->connections, -1);
}

INLINE __u64 client_hash(__u64 key)
{
    __u64 seed = settings.seed;

    return hash_mix(hash_mix(key & FLOW_KEY_CLIENT, seed), seed) >> 32;
}

INLINE void count_spill(__u32 hash, __s64 change)
{
    __u64 counter = hash % SPILL_COUNTERS;
    __u64 *word = array_at(&spills, counter / 8);

    if (word)
        __sync_fetch_and_add(word, (__u64)change << counter % 8 * 8);
}

INLINE bool may_have_spilled(__u32 hash)
{
    __u64 counter = hash % SPILL_COUNTERS;
    __u64 *word = array_at(&spills, counter / 8);

    return !word || (__u8)(READ_ONCE(*word) >> counter % 8 * 8);
}

/* For a slot whose state has just become 0. */
INLINE void flow_vacate(struct flow *flow, __u64 last_state)
{
    if (last_state & FLOW_SPILLED)
        count_spill(client_hash(flow->key), -1);
    __sync_lock_test_and_set(&flow->key, 0);
}

/* Frees the slot, if the flow is still as the caller saw it. */
GLOBAL int flow_release(struct flow *flow, __u64 state)
{
    if (!flow || !state || state & FLOW_MOVING || !flow_swap(flow, state, 0, 0, NULL))
        return false;
    count_new_phase(state, 0, NULL);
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

/* Some slack spares most packets a write. */
INLINE __u32 expiry_after(__u32 now, __u32 timeout)
{
    return now + timeout + timeout / 16;
}

INLINE bool expires_in(const struct flow_notes *notes, __u32 now, __u32 timeout)
{
    return notes->expires - now - timeout <= timeout / 16;
}

INLINE void flow_keep(struct flow_notes *notes, __u32 now, __u32 timeout)
{
    if (unlikely(!expires_in(notes, now, timeout)))
        notes->expires = expiry_after(now, timeout);
}

#define FLOW_COURSE (FLOW_PHASE | FLOW_CLIENT_FIN | FLOW_SERVER_FIN | FLOW_QUIET)

/* Open, and with no call for the next packet to take a step. */
INLINE bool flow_is_mid_stream(__u64 state)
{
    return (state & FLOW_COURSE) == FLOW_OPEN;
}

/* Making room in the table, and recording a flow. */
#pragma once

#include "track.h"

/* How readily a flow gives way: closed ones first, then the oldest. 0: never. */
GLOBAL int flow_staleness(int slot, __u32 now_us)
{
    struct flow *flow = flow_at(slot);
    __u64 phase = flow ? READ_ONCE(flow->state) & FLOW_PHASE : 0;
    struct flow_notes *notes = phase && phase != FLOW_OPEN ? notes_at(slot) : NULL;

    if (!notes)
        return 0;
    __s32 age = (__s32)(now_us - notes->started_us);
    return (age > 0 ? age >> 2 : 0) + (phase == FLOW_CLOSED ? 1 << 30 : 1);
}

enum {
    EVICTION_SLOTS = WINDOW_SLOTS / 2
};

/* Frees one of the slots from `home` on, but never an established flow's. */
GLOBAL int flow_evict(__u32 home, __u32 now)
{
    struct cpu_state *cpu = this_cpu();
    __u32 now_us = cpu ? clock_us(cpu, now) : 0;
    __u64 best = 0;

    for (__u64 i = 0; i < EVICTION_SLOTS; i++) {
        __u64 rank = (__u64)(__u32)flow_staleness((int)(home + i), now_us) * EVICTION_SLOTS + i;

        best = rank > best ? rank : best;
    }
    int slot = (int)(home + best % EVICTION_SLOTS);
    struct flow *flow = flow_at(slot);
    if (!flow)
        return SLOT_NONE;
    __u64 state = READ_ONCE(flow->state);
    if ((state & FLOW_PHASE) == FLOW_OPEN || !flow_release(flow, state))
        return SLOT_NONE;
    if ((state & FLOW_PHASE) == FLOW_OPENING)
        count_event(EVENT_EVICTED);
    return slot;
}

INLINE int claim_in_bucket(__u64 key, __u32 first_slot)
{
    union bucket *bucket = own_bucket(PART_FLOWS, first_slot);

    if (!bucket)
        return SLOT_NONE;
#pragma unroll
    for (int way = 0; way < BUCKET_WAYS; way++) {
        __u64 *place = &bucket->flows[way].key;

        if (!READ_ONCE(*place) && !__sync_val_compare_and_swap(place, 0, key))
            return (int)(first_slot + way);
    }
    return SLOT_NONE;
}

INLINE int claim_in_window(__u64 key, __u32 home, __u32 now)
{
#pragma unroll
    for (int i = 0; i < WINDOW_SLOTS; i += BUCKET_WAYS) {
        int slot = claim_in_bucket(key, home + i);

        if (slot >= 0)
            return slot;
    }
    int slot = flow_evict(home, now);
    if (slot < 0)
        slot = flow_evict(home + EVICTION_SLOTS, now);
    struct flow *flow = flow_at(slot);
    return flow && !__sync_val_compare_and_swap(&flow->key, 0, key) ? slot : SLOT_NONE;
}

/* What a flow in this slot has in its state. */
INLINE __u64 spill_bit(int slot, __u32 hash)
{
    return slot >= (int)(home_slot(hash, false) + BUCKET_WAYS) ? FLOW_SPILLED : 0;
}

/* Takes a slot for the key. Nobody sees the flow until its state is set. */
GLOBAL int flow_claim(__u64 key, __u32 hash, __u32 now)
{
    int slot = claim_in_window(key, home_slot(hash, false), now);

    if (spill_bit(slot, hash))
        count_spill(hash, 1);
    return slot;
}

/* The last way that is free, if any is. No branch, as in peek_in. */
INLINE __u64 free_way(const union bucket *bucket)
{
    __u64 second = way_holds(bucket, 1, 0, ~0ULL);
    __u64 third = way_holds(bucket, 2, 0, ~0ULL);

    return masked((second & ~third) | third << 1 | -way_holds(bucket, 3, 0, ~0ULL), BUCKET_WAYS);
}

INLINE __s64 way_of(const struct packet *p, struct parts *bucket)
{
    return find_parts(bucket, p->slot, p->v6) ? (__s64)((__u32)p->slot % BUCKET_WAYS) : -1;
}

/* Takes a slot, and leaves `bucket` at the one that holds it. Gives its way, or -1. */
INLINE __s64 take_slot(struct packet *p, struct parts *bucket)
{
    p->slot =
        porch_is(PORCH_OPEN) ? claim_in_bucket(p->key, porch_slot(p->hash, false)) : SLOT_NONE;
    if (p->slot >= 0)
        return way_of(p, bucket);
    __u64 way = free_way(bucket->flows);

    if (likely(!__sync_val_compare_and_swap(&bucket->flows->flows[way].key, 0, p->key))) {
        p->slot = (int)(home_slot(p->hash, false) + way);
        return (__s64)way;
    }
    /* Most likely it will be in the next bucket, so all of that is awaited at once. */
    if (find_parts(bucket, home_slot(p->hash, false) + BUCKET_WAYS, p->v6))
        fetch_other_parts(*bucket, p->v6);
    p->slot = flow_claim(p->key, p->hash, p->now);
    p->state |= spill_bit(p->slot, p->hash);
    return p->slot < 0 ? -1 : way_of(p, bucket);
}

/* Records a flow with the packet's key and state. */
INLINE bool flow_insert(struct packet *p, struct own own, struct parts home)
{
    __s64 way = take_slot(p, &home);

    if (unlikely(way < 0))
        return false;
    struct flow_notes *notes = SLOT(home.notes->notes, way);
    struct step step = first_step(p);

    if (p->v6)
        *SLOT(home.clients->clients, way) = client_address(p);
    notes->client_seq = p->from_server ? p->ack : p->seq + is_syn(p);
    notes->server_seq = p->from_server ? p->seq : p->ack;
    notes->started_us = clock_us(own.state, p->now);
    notes->expires = expiry_after(
        p->now, flow_timeout(p->state, p->protocol == IPPROTO_UDP, dialled_endpoint(p)->idle));
    p->state = step.state;
    flow_begin(SLOT(home.flows->flows, way), p->state, step.epoch, own.counters);
    if (step.did)
        count_step(notes, &step, own, p->now);
    return true;
}

/* For the rare paths. */
GLOBAL int flow_record(struct packet *p)
{
    struct own own;
    struct parts home;

    return p && find_own(&own) && find_home(&home, p) && flow_insert(p, own, home);
}

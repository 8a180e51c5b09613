/* Finding flows and making room for them. Both directions hash the client's address and port. */
#pragma once

#include "clock.h"
#include "transition.h"

/* A slot is a bucket's index times its ways, plus the way. Negative: none. */
enum {
    SLOT_IN_OTHER = 1 << 30,
    SLOT_NONE = -1,
    SLOT_NONE_BUT_SIBLINGS = -2, /* the client's port has a flow to somewhere else */
};

INLINE __u64 client_key(const struct ip *address, __be16 port, bool v6)
{
    return hash_fold(address, v6, settings.seed) | (__u64)port << FLOW_KEY_PORT_SHIFT;
}

INLINE __u64 flow_key(const struct ip *address, __be16 port, __u32 entry, bool v6)
{
    return client_key(address, port, v6) | (__u64)(__u16)entry << FLOW_KEY_ENDPOINT_SHIFT;
}

INLINE __u32 home_slot(__u64 key, bool other)
{
    __u64 hash = client_hash(key);

    if (other)
        return (__u32)(hash * settings.other_buckets >> 32) * BUCKET_WAYS | SLOT_IN_OTHER;
    return (__u32)(hash * settings.buckets >> 32) * BUCKET_WAYS;
}

INLINE struct bucket *bucket_at(__u32 slot)
{
    if (settings.other_buckets && slot & SLOT_IN_OTHER)
        return array_at(&other_flows, (slot & ~SLOT_IN_OTHER) / BUCKET_WAYS);
    return array_at(&flows, slot / BUCKET_WAYS);
}

INLINE struct flow *flow_at(int slot)
{
    struct bucket *bucket = slot < 0 ? NULL : bucket_at(slot);

    return bucket ? SLOT(bucket->flows, slot) : NULL;
}

/* 1 if the way holds the key. No branch, since which way it is can't be predicted. */
INLINE __u64 way_holds(const struct bucket *bucket, int way, __u64 key, __u64 mask)
{
    __u64 difference = ((READ_ONCE(bucket->flows[way].key) ^ key) & mask) - 1;

    OPAQUE(difference);
    return difference >> 63;
}

/* A nat reply names only the target, so its key lacks the endpoint that the client dialled. */
INLINE bool flow_fits(const struct packet *p, __u64 key, __u64 state, bool nat_reply)
{
    if (nat_reply)
        return !((key ^ p->key) & FLOW_KEY_CLIENT) && flow_target(state) == (__u16)p->entry;
    return key == p->key && state;
}

/* The common case, without a call. Sets the packet's key and state. */
INLINE struct flow *flow_at_home(struct packet *p, const struct ip *client, bool v6, bool nat_reply)
{
    struct bucket *bucket = array_at(&flows, home_slot(p->key, false) / BUCKET_WAYS);
    __u64 mask = nat_reply ? FLOW_KEY_CLIENT : ~0ULL;

    if (!bucket)
        return NULL;
    /* Starts the third cache line on its way while the keys are awaited. */
    if (v6)
        (void)READ_ONCE(bucket->clients[0].word[0]);
    __u64 way = way_holds(bucket, 1, p->key, mask) | way_holds(bucket, 2, p->key, mask) << 1 |
                -way_holds(bucket, 3, p->key, mask);
    struct flow *flow = SLOT(bucket->flows, way);
    /* The state first: a slot that is reused in between then shows another key. */
    __u64 state = READ_ONCE(flow->state);
    __u64 key = READ_ONCE(flow->key);

    if (!flow_fits(p, key, state, nat_reply) || state & FLOW_TWIN ||
        (v6 && !ip_equal(SLOT(bucket->clients, way), client, true)))
        return NULL;
    p->key = key;
    p->state = state;
    return flow;
}

INLINE __u32 seq_distance(__u32 a, __u32 b)
{
    return (__s32)(a - b) < 0 ? b - a : a - b;
}

struct search {
    int slot;
    __u32 distance;
};

/* Weighs a slot that has the client's key. Gives true if no other can fit better. */
GLOBAL int consider_slot(const struct packet *p, struct search *search, int slot)
{
    struct bucket *bucket = bucket_at(slot);

    if (!p || !search || !bucket)
        return false;
    struct flow *flow = SLOT(bucket->flows, slot);
    __u64 state = READ_ONCE(flow->state);

    if (p->v6 && !ip_equal(SLOT(bucket->clients, slot), client_address(p), true))
        return false;
    if (!flow_fits(p, READ_ONCE(flow->key), state, !(p->key >> FLOW_KEY_ENDPOINT_SHIFT))) {
        if (search->slot < 0)
            search->slot = SLOT_NONE_BUT_SIBLINGS;
        return false;
    }
    bool open = (state & FLOW_PHASE) == FLOW_OPEN;
    __u32 distance = seq_distance(p->from_server ? p->ack : p->seq, flow->client_seq);

    /* An open flow has data in flight. With no segment to judge by, a newcomer is meant. */
    distance = p->flags ? distance >> (open ? 12 : 0) : open;
    if (search->slot < 0 || distance < search->distance)
        *search = (struct search){slot, distance};
    return !(state & FLOW_TWIN);
}

INLINE bool search_bucket(const struct packet *p, struct search *search, __u32 first_slot)
{
    struct bucket *bucket = bucket_at(first_slot);

    if (!bucket)
        return false;
#pragma unroll
    for (int way = 0; way < BUCKET_WAYS; way++) {
        if (unlikely(!((READ_ONCE(bucket->flows[way].key) ^ p->key) & FLOW_KEY_CLIENT)) &&
            consider_slot(p, search, (int)(first_slot + way)))
            return true;
    }
    return false;
}

INLINE bool search_window(const struct packet *p, struct search *search, bool other)
{
    __u32 home = home_slot(p->key, other);
    bool spilled = may_have_spilled(p->key);

    if (search_bucket(p, search, home))
        return true;
    if (likely(!spilled))
        return false;
#pragma unroll
    for (int i = BUCKET_WAYS; i < WINDOW_SLOTS; i += BUCKET_WAYS) {
        if (search_bucket(p, search, home + i))
            return true;
    }
    return false;
}

/* Gives the slot of the packet's flow. The other table first, since flows only move out of it. */
GLOBAL int flow_find(const struct packet *p)
{
    struct search search = {SLOT_NONE};

    if (p && !(settings.other_buckets && search_window(p, &search, true)))
        search_window(p, &search, false);
    return search.slot;
}

/* Like flow_at_home, for a slot that flow_find gave. */
INLINE struct flow *flow_take(struct packet *p, int slot)
{
    struct flow *flow = flow_at(slot);

    if (!flow)
        return NULL;
    __u64 state = READ_ONCE(flow->state);
    __u64 key = READ_ONCE(flow->key);
    if (!flow_fits(p, key, state, !(p->key >> FLOW_KEY_ENDPOINT_SHIFT)))
        return NULL;
    p->key = key;
    p->state = state;
    return flow;
}

/* How readily a flow gives way: closed ones first, then the oldest. 0: never. */
GLOBAL int flow_staleness(int slot, __u32 now_us)
{
    struct flow *flow = flow_at(slot);
    __u64 phase = flow ? READ_ONCE(flow->state) & FLOW_PHASE : 0;

    if (!flow || !phase || phase == FLOW_OPEN)
        return 0;
    __s32 age = (__s32)(now_us - flow->started_us);
    return (age > 0 ? age >> 2 : 0) + (phase == FLOW_CLOSED ? 1 << 30 : 1);
}

enum {
    EVICTION_SLOTS = WINDOW_SLOTS / 2
};

/* Frees one of the slots from `home` on, but never an established flow's. */
GLOBAL int flow_evict(__u32 home, __u32 now)
{
    __u32 now_us = clock_us(now);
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
    struct bucket *bucket = array_at(&flows, first_slot / BUCKET_WAYS);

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

GLOBAL int claim_when_home_is_full(__u64 key, __u32 home, __u32 now)
{
#pragma unroll
    for (int i = BUCKET_WAYS; i < WINDOW_SLOTS; i += BUCKET_WAYS) {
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

/* Takes a slot for the key, and marks `state` to fit. Nobody sees the flow until that is set. */
INLINE int flow_claim(__u64 key, __u64 *state, __u32 now)
{
    __u32 home = home_slot(key, false);
    int slot = claim_in_bucket(key, home);

    if (unlikely(slot < 0))
        slot = claim_when_home_is_full(key, home, now);
    *state &= ~FLOW_SPILLED;
    if (unlikely(slot >= (int)(home + BUCKET_WAYS))) {
        *state |= FLOW_SPILLED;
        count_spill(key, 1);
    }
    OPAQUE(slot);
    return slot;
}

/* Records a flow with the packet's key and state. A flow's first packet makes it pending. */
GLOBAL int flow_insert(struct packet *p)
{
    struct endpoint_slot *dialled = p ? dialled_endpoint(p) : NULL;

    if (!p || !dialled)
        return SLOT_NONE;
    int slot = flow_claim(p->key, &p->state, p->now);
    struct bucket *bucket = slot < 0 ? NULL : array_at(&flows, (__u32)slot / BUCKET_WAYS);
    if (!bucket)
        return SLOT_NONE;
    struct flow *flow = SLOT(bucket->flows, slot);
    __u32 epoch = p->now / settings.brief_epoch;

    if (p->v6)
        *SLOT(bucket->clients, slot) = *client_address(p);
    flow->client_seq = p->from_server ? p->ack : p->seq + is_syn(p);
    flow->server_seq = p->from_server ? p->seq : p->ack;
    flow->started_us = clock_us(p->now);
    flow->expires = p->now + flow_timeout(p->state, p->protocol == IPPROTO_UDP, dialled->idle);
    if (!(p->state & FLOW_ADOPTED))
        p->state |= pending_bits(FLOW_PENDING_BRIEFLY, epoch);
    flow_change(flow, 0, p->state, epoch);
    return slot;
}

INLINE void as_request(struct packet *p, __u32 entry, bool v6)
{
    p->entry = entry;
    p->key = flow_key(&p->source, p->source_port, entry, v6);
}

INLINE void as_reply(struct packet *p, __u32 entry, bool v6)
{
    p->entry = entry;
    p->from_server = true;
    p->key = client_key(&p->destination, p->destination_port, v6);
}

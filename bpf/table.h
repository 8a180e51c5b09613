/* Finding flows. Both directions hash the client's address and port. */
#pragma once

#include "transition.h"

/* A slot is a bucket's index times its ways, plus the way. Negative: none. */
enum {
    SLOT_IN_OTHER = 1 << 30,
    SLOT_NONE = -1,
    SLOT_NONE_BUT_SIBLINGS = -2, /* the client's port has a flow to somewhere else */
};

/* `entry` is the endpoint that the client dialled, or 0 if the packet does not say. */
INLINE void set_key(struct packet *p, const struct ip *client, __be16 port, __u32 entry, bool v6)
{
    __u64 key = hash_fold(client, v6, v6 ? settings.seed : 0) | (__u64)port << FLOW_KEY_PORT_SHIFT;

    p->hash = client_hash(key);
    p->key = key | (__u64)(__u16)entry << FLOW_KEY_ENDPOINT_SHIFT;
    /* All else waits for these, so the compiler must not put them off. */
    OPAQUE(p->hash);
    OPAQUE(p->key);
}

INLINE __u64 home_bucket(__u64 hash, bool other)
{
    return hash * (other ? settings.other_buckets : settings.buckets) >> 32;
}

INLINE __u32 home_slot(__u64 hash, bool other)
{
    return (__u32)home_bucket(hash, other) * BUCKET_WAYS | (other ? SLOT_IN_OTHER : 0);
}

INLINE union bucket *own_bucket_at(enum table_part part, __u64 index)
{
    return array_at(&flows,
                    part == PART_FLOWS ? index : part * table_buckets(settings.buckets) + index);
}

INLINE union bucket *own_bucket(enum table_part part, __u32 slot)
{
    return own_bucket_at(part, slot / BUCKET_WAYS);
}

INLINE union bucket *bucket_at(enum table_part part, __u32 slot)
{
    if (settings.other_buckets && slot & SLOT_IN_OTHER)
        return array_at(&other_flows, part * table_buckets(settings.other_buckets) +
                                          (slot & ~SLOT_IN_OTHER) / BUCKET_WAYS);
    return own_bucket(part, slot);
}

INLINE struct flow *flow_at(int slot)
{
    union bucket *bucket = slot < 0 ? NULL : bucket_at(PART_FLOWS, slot);

    return bucket ? SLOT(bucket->flows, slot) : NULL;
}

INLINE struct flow_notes *notes_at(__u32 slot)
{
    union bucket *bucket = bucket_at(PART_NOTES, slot);

    return bucket ? SLOT(bucket->notes, slot) : NULL;
}

INLINE struct ip *client_at(__u32 slot)
{
    union bucket *bucket = bucket_at(PART_CLIENTS, slot);

    return bucket ? SLOT(bucket->clients, slot) : NULL;
}

/* Starts the notes on their way from memory, while the keys are awaited. */
INLINE void fetch_notes(const struct packet *p)
{
    union bucket *bucket = own_bucket(PART_NOTES, home_slot(p->hash, false));

    if (bucket)
        (void)READ_ONCE(bucket->notes[0].expires);
}

/* 1 if the way holds the key. No branch, since which way it is can't be predicted. */
INLINE __u64 way_holds(const union bucket *bucket, int way, __u64 key, __u64 mask)
{
    __u64 difference = ((READ_ONCE(bucket->flows[way].key) ^ key) & mask) - 1;

    OPAQUE(difference);
    return difference >> 63;
}

INLINE bool has_client_key(const union bucket *bucket, int way, const struct packet *p)
{
    return !((READ_ONCE(bucket->flows[way].key) ^ p->key) & FLOW_KEY_CLIENT);
}

/* A nat reply names only the target, so its key lacks the endpoint that the client dialled. */
INLINE bool flow_fits(const struct packet *p, __u64 key, __u64 state, bool nat_reply)
{
    if (nat_reply)
        return !((key ^ p->key) & FLOW_KEY_CLIENT) && flow_target(state) == (__u16)p->entry;
    return key == p->key;
}

/* The parts of a bucket. */
struct parts {
    union bucket *flows, *notes, *clients;
};

/* Starts its line on the way from memory, so that several are awaited at once. */
INLINE union bucket *fetch_bucket(enum table_part part, __u64 index)
{
    union bucket *bucket = own_bucket_at(part, index);

    if (likely(bucket))
        (void)READ_ONCE(bucket->notes[0].expires);
    return bucket;
}

INLINE struct flow *peek_in(struct packet *p, __u64 index, const struct ip *client, bool v6,
                            bool nat_reply, struct flow_notes **notes)
{
    union bucket *noted = notes ? fetch_bucket(PART_NOTES, index) : NULL;

    if (unlikely(notes && !noted))
        return NULL;
    union bucket *bucket = own_bucket_at(PART_FLOWS, index);

    if (unlikely(!bucket))
        return NULL;
    union bucket *clients = v6 ? fetch_bucket(PART_CLIENTS, index) : bucket;
    __u64 mask = nat_reply ? FLOW_KEY_CLIENT : ~0ULL;

    if (unlikely(!clients))
        return NULL;
    __u64 way = way_holds(bucket, 1, p->key, mask) | way_holds(bucket, 2, p->key, mask) << 1 |
                -way_holds(bucket, 3, p->key, mask);
    way = masked(way, BUCKET_WAYS);
    struct flow *flow = &bucket->flows[way];
    /* The state first: a slot that is reused in between then shows another key. */
    __u64 state = READ_ONCE(flow->state);
    __u64 key = READ_ONCE(flow->key);

    if (unlikely(!flow_fits(p, key, state, nat_reply) ||
                 (v6 && !ip_equal(&clients->clients[way], client, true))))
        return NULL;
    if (notes)
        *notes = &noted->notes[way];
    p->slot = (int)(index * BUCKET_WAYS + way);
    p->key = key;
    p->state = state;
    return flow;
}

/*
 * Sets the packet's slot, key and state, and `notes` unless that is NULL. The flow may have ended,
 * or be the wrong twin.
 */
INLINE struct flow *peek_at_home(struct packet *p, const struct ip *client, bool v6, bool nat_reply,
                                 struct flow_notes **notes)
{
    __u64 home = home_bucket(p->hash, false);
    struct flow *flow = peek_in(p, home, client, v6, nat_reply, notes);

    /* Many datagrams have no flow yet, and should not wait for another bucket to learn that. */
    if (likely(flow) || (p->protocol == IPPROTO_UDP && !may_have_spilled(p->hash)))
        return flow;
    return peek_in(p, home + 1, client, v6, nat_reply, notes);
}

/* The common case, without a call. */
INLINE struct flow *flow_at_home(struct packet *p, const struct ip *client, bool v6, bool nat_reply)
{
    __u64 key = p->key;
    struct flow *flow = peek_at_home(p, client, v6, nat_reply, NULL);

    if (likely(flow && p->state && !(p->state & FLOW_TWIN)))
        return flow;
    p->key = key;
    p->state = 0;
    return NULL;
}

INLINE bool find_parts(struct parts *parts, __u32 slot, bool v6)
{
    parts->flows = own_bucket(PART_FLOWS, slot);
    parts->notes = own_bucket(PART_NOTES, slot);
    parts->clients = v6 ? own_bucket(PART_CLIENTS, slot) : parts->notes;
    return likely(parts->flows && parts->notes && parts->clients);
}

INLINE bool find_home(struct parts *home, const struct packet *p)
{
    return find_parts(home, home_slot(p->hash, false), p->v6);
}

/* Starts them on their way from memory, while the keys are awaited. */
INLINE void fetch_other_parts(struct parts parts, bool v6)
{
    (void)READ_ONCE(parts.notes->notes[0].expires);
    if (v6)
        (void)READ_ONCE(parts.clients->clients[0].word[0]);
}

/* True only if the client's port has no flow at all. */
INLINE bool is_plainly_new(const struct packet *p, struct parts home)
{
#pragma unroll
    for (int way = 0; way < BUCKET_WAYS; way++) {
        if (unlikely(has_client_key(home.flows, way, p)))
            return false;
    }
    return likely(!may_have_spilled(p->hash) && !settings.other_buckets);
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
    struct flow *flow = flow_at(slot);
    struct ip *client = client_at(slot);

    if (!p || !search || !flow || !client)
        return false;
    __u64 state = READ_ONCE(flow->state);

    if (p->v6 && !ip_equal(client, p->from_server ? &p->destination : &p->source, true))
        return false;
    if (!state ||
        !flow_fits(p, READ_ONCE(flow->key), state, !(p->key >> FLOW_KEY_ENDPOINT_SHIFT))) {
        if (search->slot < 0)
            search->slot = SLOT_NONE_BUT_SIBLINGS;
        return false;
    }
    if (likely(search->slot < 0 && !(state & FLOW_TWIN))) {
        search->slot = slot;
        return true;
    }
    struct flow_notes *notes = notes_at(slot);
    bool open = (state & FLOW_PHASE) == FLOW_OPEN;
    __u32 distance = notes ? seq_distance(p->from_server ? p->ack : p->seq, notes->client_seq) : 0;

    /* An open flow has data in flight. With no segment to judge by, a newcomer is meant. */
    distance = p->flags ? distance >> (open ? 12 : 0) : open;
    if (search->slot < 0 || distance < search->distance)
        *search = (struct search){slot, distance};
    return !(state & FLOW_TWIN);
}

INLINE bool search_bucket(const struct packet *p, struct search *search, __u32 first_slot)
{
    union bucket *bucket = bucket_at(PART_FLOWS, first_slot);

    if (!bucket)
        return false;
#pragma unroll
    for (int way = 0; way < BUCKET_WAYS; way++) {
        if (unlikely(has_client_key(bucket, way, p)) &&
            consider_slot(p, search, (int)(first_slot + way)))
            return true;
    }
    return false;
}

INLINE bool search_window(const struct packet *p, struct search *search, bool other)
{
    __u32 home = home_slot(p->hash, other);
    bool spilled = may_have_spilled(p->hash);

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
    if (!state || !flow_fits(p, key, state, !(p->key >> FLOW_KEY_ENDPOINT_SHIFT)))
        return NULL;
    p->slot = slot;
    p->key = key;
    p->state = state;
    return flow;
}

INLINE void as_request(struct packet *p, __u32 entry, bool v6)
{
    p->entry = entry;
    set_key(p, &p->source, p->source_port, entry, v6);
}

INLINE void as_reply(struct packet *p, __u32 entry, bool v6)
{
    p->entry = entry;
    p->from_server = true;
    set_key(p, &p->destination, p->destination_port, 0, v6);
}

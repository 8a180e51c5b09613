/* Keys and buckets. Both directions hash the client's address and port. */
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

INLINE __u64 home_bucket(__u64 hash, bool other)
{
    return hash * (other ? settings.other_buckets : settings.buckets) >> 32;
}

INLINE __u32 home_slot(__u64 hash, bool other)
{
    return (__u32)home_bucket(hash, other) * BUCKET_WAYS | (other ? SLOT_IN_OTHER : 0);
}

INLINE __u64 porch_bucket(__u64 hash, bool other)
{
    if (other)
        return porch_start(settings.other_buckets) +
               (hash * porch_buckets(settings.other_buckets) >> 32);
    return settings.porch_start + (hash * settings.porch_buckets >> 32);
}

INLINE __u32 porch_slot(__u64 hash, bool other)
{
    return (__u32)porch_bucket(hash, other) * BUCKET_WAYS | (other ? SLOT_IN_OTHER : 0);
}

INLINE bool porch_is(enum porch_use use)
{
    return READ_ONCE(sweep_status.porch_use) == use;
}

INLINE union bucket *own_bucket_at(enum table_part part, __u64 index)
{
    return array_at(&flows, part == PART_FLOWS ? index : part * settings.table_buckets + index);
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

/* Starts its line on the way from memory, so that several are awaited at once. */
INLINE union bucket *fetch_bucket(enum table_part part, __u64 index)
{
    union bucket *bucket = own_bucket_at(part, index);

    if (likely(bucket))
        (void)READ_ONCE(bucket->notes[0].expires);
    return bucket;
}

/* Of the bucket where the flow most likely is, or will be. */
INLINE void fetch_notes(const struct packet *p)
{
    fetch_bucket(PART_NOTES,
                 porch_is(PORCH_OPEN) ? porch_bucket(p->hash, false) : home_bucket(p->hash, false));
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

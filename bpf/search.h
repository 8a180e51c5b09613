/* Finding a flow wherever it lies. */
#pragma once

#include "table.h"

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
    /* The porch first, since flows only move out of it. */
    if (search_bucket(p, search, porch_slot(p->hash, other)))
        return true;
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

/* Sets the packet's key and state, if its slot still has its flow. */
INLINE struct flow *flow_take(struct packet *p)
{
    struct flow *flow = flow_at(p->slot);

    if (!flow)
        return NULL;
    __u64 state = READ_ONCE(flow->state);
    __u64 key = READ_ONCE(flow->key);
    if (!state || !flow_fits(p, key, state, !(p->key >> FLOW_KEY_ENDPOINT_SHIFT)))
        return NULL;
    p->key = key;
    p->state = state;
    return flow;
}

/* Finds and takes. With no flow, the packet's slot tells why. */
INLINE struct flow *flow_seek(struct packet *p)
{
    /* The sweeper may move it between the two, and a packet must not then pass for a stranger. */
#pragma unroll
    for (int i = 0; i < 2; i++) {
        p->slot = flow_find(p);
        struct flow *flow = flow_take(p);

        if (likely(flow) || p->slot < 0)
            return flow;
    }
    return NULL;
}

/* Finding a flow where most lie, or that there is none, without a call. search.h does the rest. */
#pragma once

#include "table.h"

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
    struct flow *flow = NULL;

    if (!porch_is(PORCH_EMPTY))
        flow = peek_in(p, porch_bucket(p->hash, false), client, v6, nat_reply, notes);
    if (flow)
        return flow;
    __u64 home = home_bucket(p->hash, false);

    flow = peek_in(p, home, client, v6, nat_reply, notes);
    /* Many datagrams have no flow yet, and should not wait for another bucket to learn that. */
    if (likely(flow) || (p->protocol == IPPROTO_UDP && !may_have_spilled(p->hash)))
        return flow;
    return peek_in(p, home + 1, client, v6, nat_reply, notes);
}

/* Like peek_at_home, but only a flow that is surely the right one. */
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

INLINE void fetch_for_new_flow(const struct packet *p, struct parts home)
{
    if (!porch_is(PORCH_OPEN)) {
        fetch_other_parts(home, p->v6);
        return;
    }
    (void)READ_ONCE(home.flows->flows[0].key);
    fetch_bucket(PART_NOTES, porch_bucket(p->hash, false));
    if (p->v6)
        fetch_bucket(PART_CLIENTS, porch_bucket(p->hash, false));
}

INLINE bool lacks_client(const union bucket *bucket, const struct packet *p)
{
#pragma unroll
    for (int way = 0; way < BUCKET_WAYS; way++) {
        if (unlikely(has_client_key(bucket, way, p)))
            return false;
    }
    return true;
}

/* True only if the client's port has no flow at all. */
INLINE bool is_plainly_new(const struct packet *p, struct parts home)
{
    if (!porch_is(PORCH_EMPTY)) {
        union bucket *porch = own_bucket_at(PART_FLOWS, porch_bucket(p->hash, false));

        if (unlikely(!porch || !lacks_client(porch, p)))
            return false;
    }
    return likely(lacks_client(home.flows, p) && !may_have_spilled(p->hash) &&
                  !settings.other_buckets);
}

/* Packets whose flow is not plainly in its home bucket: new, displaced, foreign or forged. */
#pragma once

#include "choose.h"
#include "insert.h"
#include "route.h"
#include "track.h"

enum {
    CLASH_RETRIES = 4,
    UNRECORDED_SECONDS = 60
};

INLINE bool opens_flow(const struct packet *p)
{
    return is_syn(p) || p->protocol == IPPROTO_UDP;
}

INLINE bool takes_new_flows(__u64 state)
{
    return !flow_die(state) || (SLOT(loads, flow_die(state))->cost && !target_is_down(state));
}

/* Whether the target already knows the client's port by another flow. A closed one gives way. */
INLINE bool port_clashes(struct packet *p)
{
    __u64 key = p->key;
    __u32 entry = p->entry;

    p->key &= FLOW_KEY_CLIENT;
    p->entry = flow_target(p->state);
    struct flow *flow = flow_at(flow_find(p));
    p->key = key;
    p->entry = entry;
    if (!flow)
        return false;
    __u64 state = READ_ONCE(flow->state);
    return (state & FLOW_PHASE) != FLOW_CLOSED || !flow_release(flow, state);
}

GLOBAL int avoid_clash(struct packet *p, __u32 position)
{
    if (!p)
        return false;
    const struct frontend *frontend = frontend_of(p);

    for (__u32 retry = 1; retry <= CLASH_RETRIES; retry++) {
        if (!port_clashes(p))
            return true;
        p->state =
            identity_at(p, service_of(p), (position + retry) % frontend->member_count, retry);
    }
    return false;
}

/* Asks the kernel whose the connection would be. Our own lookup program skips port 0. */
INLINE bool has_specific_listener(struct xdp_md *context, const struct packet *p)
{
    struct bpf_sock_tuple tuple = {};
    __u32 size = sizeof(tuple.ipv4);

    if (p->v6) {
        __builtin_memcpy(tuple.ipv6.daddr, &p->destination, sizeof(p->destination));
        tuple.ipv6.dport = p->destination_port;
        size = sizeof(tuple.ipv6);
    } else {
        tuple.ipv4.daddr = p->destination.word[0];
        tuple.ipv4.dport = p->destination_port;
    }
    struct bpf_sock *socket =
        p->protocol == IPPROTO_TCP
            ? bpf_sk_lookup_tcp(context, &tuple, size, BPF_F_CURRENT_NETNS, 0)
            : bpf_sk_lookup_udp(context, &tuple, size, BPF_F_CURRENT_NETNS, 0);
    if (!socket)
        return false;
    __u32 bound = socket->src_ip4;
    if (p->v6)
        bound = socket->src_ip6[0] | socket->src_ip6[1] | socket->src_ip6[2] | socket->src_ip6[3];
    bpf_sk_release(socket);
    return bound != 0;
}

INLINE enum outcome leave_to_kernel(struct packet *p, enum fallback reason)
{
    p->state = 0;
    if (opens_flow(p))
        count_fallback(p, reason);
    return LEAVE;
}

/* Whether the service takes a packet that has no flow. */
INLINE enum outcome screen(struct xdp_md *context, struct frame frame, struct packet *p,
                           struct service service)
{
    const struct frontend *frontend = service.frontend;
    bool local = frontend->mode == MODE_LOCAL;

    if (frontend->flags & FRONTEND_RETIRED || (local && !opens_flow(p)) ||
        !has_our_mac(frame, &service.plan->devices))
        return LEAVE;
    if (frontend->flags & FRONTEND_WILDCARD && has_specific_listener(context, p))
        return leave_to_kernel(p, FALLBACK_OTHER_LISTENER);
    if (!client_is_admitted(p, service))
        return drop(p, DROP_DENIED);
    if (frontend->flags & FRONTEND_BYPASSED)
        return leave_to_kernel(p, FALLBACK_BYPASS);
    if (frontend->member_count)
        return GO_ON;
    if (local)
        return leave_to_kernel(p, FALLBACK_NO_DIE);
    count_drop(p, DROP_NO_DIE);
    return REFUSE;
}

/* Another CPU may have read the clock a moment later. */
INLINE bool was_unrecorded_lately(const struct endpoint_slot *dialled, __u32 now)
{
    return now + seconds(1) - dialled->last_unrecorded <= seconds(UNRECORDED_SECONDS + 1);
}

/* Lets replies be matched by hash for a while: see adopt_reply. */
INLINE enum outcome go_unrecorded(const struct packet *p)
{
    struct endpoint_slot *dialled = dialled_endpoint(p);

    if (p->now - dialled->last_unrecorded > seconds(1))
        dialled->last_unrecorded = p->now;
    return GO_ON;
}

INLINE enum outcome go_without_slot(struct packet *p, const struct frontend *frontend)
{
    /* A table full of real flows is no flood. */
    forget_stranger(0);
    /* Better refused now than broken later, when its replies can't be told from others. */
    if (frontend->mode == MODE_NAT && (opens_flow(p) || frontend->flags & FRONTEND_SHARES_TARGETS))
        return drop(p, DROP_TABLE_FULL);
    if (frontend->flags & FRONTEND_WILDCARD)
        return leave_to_kernel(p, FALLBACK_TABLE_FULL);
    place(p, service_of(p), PLACE_BY_HASH);
    if (opens_flow(p))
        count_fallback(p, FALLBACK_TABLE_FULL);
    return go_unrecorded(p);
}

/* What else the client's port has in the table. */
struct company {
    bool has_siblings;
    __u64 twin;     /* FLOW_TWIN, if one of them has the very key */
    __u32 position; /* of the packet's die, from which to look for one that they don't use */
};

/* Gives a packet that has its die a slot too, unless it is part of a flood. */
INLINE enum outcome admit(struct packet *p, struct own own, struct parts home, bool flood,
                          struct company company)
{
    const struct frontend *frontend = frontend_of(p);

    if (p->flags & TCP_RST)
        return GO_ON;
    if (flood && is_syn(p) && !company.twin && !company.has_siblings &&
        !(frontend->flags & (FRONTEND_SHARES_TARGETS | FRONTEND_WILDCARD))) {
        count_fallback(p, FALLBACK_FLOOD);
        return go_unrecorded(p);
    }
    if (company.has_siblings && frontend->mode == MODE_NAT && !avoid_clash(p, company.position))
        return drop(p, DROP_PORT_CLASH);
    p->state |= FLOW_OPENING | company.twin | (opens_flow(p) ? 0 : FLOW_ADOPTED);
    if (unlikely(!flow_insert(p, own, home)))
        return go_without_slot(p, frontend);
    if (!opens_flow(p) || flood)
        count_fallback(p, opens_flow(p) ? FALLBACK_FLOOD : FALLBACK_UNKNOWN_FLOW);
    else
        trace(p, TRACE_KIND_CHOICE, frontend->policy);
    return GO_ON;
}

/* A client that reaches a target directly is recorded, so that its replies are left alone. */
INLINE enum outcome admit_bystander(struct packet *p, bool has_siblings)
{
    p->state = flow_identity(0, (__u16)p->entry, MODE_NAT) | FLOW_OPENING | FLOW_ADOPTED;
    if (!(p->flags & TCP_RST) && !(has_siblings && port_clashes(p)))
        flow_record(p);
    return LEAVE;
}

enum claim {
    FLOW_STANDS,
    FLOW_ENDED,
    FLOW_CONTESTED
};

/*
 * A SYN may be forged, so it never ends an open flow. If that flow's die takes no new ones, the
 * SYN gets a second flow beside it.
 */
INLINE enum claim contest_flow(const struct packet *p, struct flow *flow)
{
    __u64 state = p->state;
    bool elsewhere = p->entry & INDEX_IS_FRONTEND && frontend_of(p)->member_count;

    if (p->protocol == IPPROTO_UDP)
        return elsewhere && target_is_down(state) && flow_release(flow, state) ? FLOW_ENDED
                                                                               : FLOW_STANDS;
    if (!is_syn(p))
        return FLOW_STANDS;
    bool over = (state & FLOW_PHASE) == FLOW_CLOSED || state & FLOW_SERVER_FIN ||
                (state & (FLOW_PHASE | FLOW_ADOPTED)) == (FLOW_OPENING | FLOW_ADOPTED);
    if (!over && (!elsewhere || takes_new_flows(state)))
        return FLOW_STANDS;
    if (over || (state & FLOW_PHASE) == FLOW_OPENING)
        return flow_release(flow, state) ? FLOW_ENDED : FLOW_STANDS;
    return __sync_val_compare_and_swap(&flow->state, state, state | FLOW_TWIN) == state
               ? FLOW_CONTESTED
               : FLOW_STANDS;
}

GLOBAL int admit_stranger(struct packet *p, int has_siblings, __u64 twin)
{
    struct own own;
    struct parts home;

    if (!p || !find_own(&own) || !find_home(&home, p))
        return LEAVE;
    bool flood = note_stranger(own.state, p->now);
    __u32 position =
        place(p, service_of(p), flood || !opens_flow(p) ? PLACE_BY_HASH : PLACE_BY_POLICY);
    enum outcome outcome =
        admit(p, own, home, flood, (struct company){has_siblings, twin, position});
    bool has_slot = outcome == GO_ON && p->state & FLOW_PHASE;

    return has_slot && p->protocol == IPPROTO_TCP && (!is_syn(p) || p->payload) ? track(p, true)
                                                                                : outcome;
}

GLOBAL int screen_stranger(struct xdp_md *context, struct packet *p)
{
    return p ? screen(context, FRAME(context), p, service_of(p)) : LEAVE;
}

/* A packet that can't open a flow goes where its flow does, or where the hash says. */
GLOBAL int follow_flow(struct packet *p)
{
    if (!p)
        return LEAVE;
    if (flow_seek(p))
        return GO_ON;
    const struct frontend *frontend = frontend_of(p);
    if (!(p->key >> FLOW_KEY_ENDPOINT_SHIFT) || !(p->entry & INDEX_IS_FRONTEND) ||
        !frontend->member_count || frontend->flags & (FRONTEND_BYPASSED | FRONTEND_WILDCARD))
        return LEAVE;
    place_by_hash(p);
    return GO_ON;
}

GLOBAL int resolve_request(struct xdp_md *context, struct packet *p)
{
    if (!p)
        return LEAVE;
    struct flow *flow = flow_seek(p);
    bool has_siblings = p->slot != SLOT_NONE;
    __u64 twin = 0;

    if (flow) {
        enum claim claim = contest_flow(p, flow);

        if (claim == FLOW_STANDS)
            return track(p, false);
        twin = claim == FLOW_CONTESTED ? FLOW_TWIN : p->state & FLOW_TWIN;
    }
    p->state = 0;
    if (!(p->entry & INDEX_IS_FRONTEND))
        return admit_bystander(p, has_siblings);
    int outcome = screen_stranger(context, p);
    return outcome == GO_ON ? admit_stranger(p, has_siblings, twin) : outcome;
}

/*
 * A reply with no flow may answer a health check or a client that came another way. It is taken
 * for a service's only if that service places flows by hash, and the hash names this target.
 */
GLOBAL int adopt_reply(struct xdp_md *context, struct packet *p)
{
    if (!p)
        return LEAVE;
    const struct frontend *frontend = frontend_of(p);
    struct endpoint_slot *dialled = endpoint_at(frontend->endpoint);

    if (!frontend->member_count || p->entry & INDEX_IS_FRONTEND ||
        frontend->flags & FRONTEND_BYPASSED)
        return LEAVE;
    if (frontend->policy < POLICY_HASH && !was_unrecorded_lately(dialled, p->now))
        return LEAVE;
    place_by_hash(p);
    if (flow_target(p->state) != (__u16)p->entry || !client_is_behind_port(context, p))
        return LEAVE;
    p->key |= (__u64)frontend->endpoint << FLOW_KEY_ENDPOINT_SHIFT;
    if (p->payload && p->flags == TCP_ACK && flow_find(p) < 0) {
        p->state |= FLOW_OPENING | FLOW_ADOPTED;
        if (flow_record(p))
            track_once(p, true);
    }
    return GO_ON;
}

GLOBAL int resolve_reply(struct xdp_md *context, struct packet *p)
{
    if (!p)
        return LEAVE;
    return flow_seek(p) ? track(p, false) : adopt_reply(context, p);
}

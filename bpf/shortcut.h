/*
 * Most packets have plain headers, and a flow near its home bucket or none at all. For them the
 * same stages run inline, with fixed offsets. Any other packet takes the long way, in ingress.h.
 *
 * With many flows, the time goes to waiting for the bucket. A CPU works on meanwhile, but only so
 * far, so a bare packet does as little after that as it can.
 */
#pragma once

#include "admit.h"
#include "forward.h"
#include "peek.h"
#include "stream.h"

/* These stand where a verdict would. The last three never leave the program. */
#define TAKE(way) (-(int)(way))
enum {
    TAKE_LONG_WAY_TRACKED = TAKE(WAY_COUNT),
    FORWARD = TAKE_LONG_WAY_TRACKED - 1,
    NO_FLOW = FORWARD - 1,
    NOT_BARE = NO_FLOW - 1,
};

/* Clients that can't share a route are too many for theirs to stay known, so this is not rare. */
INLINE bool learns_route(struct xdp_md *context, const struct leg *leg, const struct packet *p)
{
    struct route_query query = route_query_for(p, leg->stamp, 0);

    return route_learn(context, leg->route, &query) == ROUTE_FOUND;
}

/* A packet that is ours, with what has been looked up for it. */
struct arrival {
    struct xdp_md *context;
    struct frame frame;
    const struct endpoint_slot *named;
    struct own own;
};

INLINE int shortcut_send(const struct arrival *at, const struct packet *p, enum mode mode)
{
    void *header = frame_at(at->frame, p->l3, ip_header_size(p->v6));

    if (mode == MODE_LOCAL)
        return steer(p, at->own.counters);
    if (mode == MODE_NAT && unlikely(!flow_die(p->state)))
        return XDP_PASS;
    struct leg leg = leg_of(at->context, p, at->own, at->named, mode, p->from_server);
    bool routed = likely(leg_is_routed(at->context, &leg, p, p->v6)) ||
                  (p->from_server && learns_route(at->context, &leg, p));

    if (likely(routed && header && !is_out_of_hops(&leg, header, p->v6)))
        return leg_send(at->context, at->frame, &leg, p, header, p->v6,
                        at->frame.has_vlans && leg.route->vlan);
    at->own.state->tracked = (struct flow){p->key, p->state};
    return TAKE_LONG_WAY_TRACKED;
}

INLINE int shortcut_forward(const struct arrival *at, const struct packet *p)
{
    if (p->from_server || flow_is_in(p->state, MODE_NAT))
        return shortcut_send(at, p, MODE_NAT);
    if (flow_is_in(p->state, MODE_TUNNEL))
        return shortcut_send(at, p, MODE_TUNNEL);
    if (flow_is_in(p->state, MODE_DIRECT))
        return shortcut_send(at, p, MODE_DIRECT);
    return shortcut_send(at, p, MODE_LOCAL);
}

INLINE struct flow *peek_for(struct packet *p, struct flow_notes **notes)
{
    struct ip client = client_address(p);

    return peek_at_home(p, &client, p->v6, p->from_server, notes);
}

INLINE bool leaves_its_target(const struct packet *p)
{
    return p->protocol == IPPROTO_UDP && !p->from_server && unlikely(target_is_down(p->state));
}

INLINE int shortcut_plain_step(struct arrival *at, struct packet *p)
{
    struct flow_notes *notes;
    struct flow *flow = peek_for(p, &notes);

    if (unlikely(!flow))
        return NO_FLOW;
    if (unlikely(!takes_plain_steps(p->state) || leaves_its_target(p)))
        return TAKE(WAY_STEPPING);
    p->now = bpf_jiffies64();
    parse_contents(at->frame, p);
    bool taken;

    /* Two calls, so that each is compiled for its own case. */
    if (p->from_server || !misses_replies(p->state))
        taken = take_plain_step(p, flow, notes, at->own, at->named, false);
    else
        taken = take_plain_step(p, flow, notes, at->own, at->named, true);
    return likely(taken) ? FORWARD : TAKE(WAY_LONG);
}

INLINE int shortcut_bare(struct arrival *at, struct packet *p)
{
    /* A datagram does not say whether it is a flow's first, which would need the notes too. */
    bool udp = p->protocol == IPPROTO_UDP;

    if (udp && at->own.state->datagram_was_new)
        fetch_notes(p);
    if (unlikely(!peek_for(p, NULL)))
        return NO_FLOW;
    if (udp)
        at->own.state->datagram_was_new = false;
    return likely(is_bare(p) && !leaves_its_target(p)) ? FORWARD : NOT_BARE;
}

INLINE int shortcut_open(struct arrival *at, struct packet *p)
{
    struct parts home;

    if (unlikely(!find_home(&home, p)))
        return TAKE(WAY_LONG);
    if (likely(!at->own.state->flooded))
        fetch_for_new_flow(p, home);
    struct service service = service_of(p);

    OPAQUE(service.plan);
    OPAQUE(service.frontend);
    if (unlikely(!is_plainly_new(p, home) || !service.frontend->member_count))
        return TAKE(WAY_LONG);
    p->now = bpf_jiffies64();
    enum outcome outcome = screen(at->context, at->frame, p, service);
    if (likely(outcome == GO_ON)) {
        bool flood = note_stranger(at->own.state, p->now);

        place(p, service, flood ? PLACE_BY_HASH : PLACE_BY_POLICY_QUICKLY);
        parse_contents(at->frame, p);
        outcome = admit(p, at->own, home, flood, (struct company){});
    }
    if (unlikely(outcome != GO_ON))
        return outcome == LEAVE ? XDP_PASS : XDP_DROP;
    return FORWARD;
}

INLINE int shortcut_syn(struct arrival *at, struct packet *p)
{
    p->flags = TCP_SYN;
    if (unlikely(p->from_server || p->payload))
        return TAKE(WAY_LONG);
    return shortcut_open(at, p);
}

/* For a plain ACK, with or without data, or a datagram. */
INLINE int shortcut_mid_stream(struct arrival *at, struct packet *p)
{
    p->flags = TCP_ACK;
    int verdict = may_be_bare(at->frame, p) ? shortcut_bare(at, p) : NOT_BARE;

    if (verdict == NOT_BARE)
        verdict = shortcut_plain_step(at, p);
    if (likely(verdict != NO_FLOW))
        return verdict;
    if (p->protocol != IPPROTO_UDP || p->from_server)
        return TAKE(WAY_LONG);
    at->own.state->datagram_was_new = true;
    return shortcut_open(at, p);
}

INLINE int shortcut_step(struct arrival *at, struct packet *p)
{
    struct flow_notes *notes;
    struct flow *flow = peek_for(p, &notes);

    if (unlikely(!flow || !p->state || p->state & FLOW_TWIN || leaves_its_target(p)))
        return TAKE(WAY_LONG);
    p->now = bpf_jiffies64();
    parse_flags(at->frame, p);
    parse_contents(at->frame, p);
    return take_step(p, flow, notes, at->own, p->state, false) ? FORWARD : TAKE(WAY_LONG);
}

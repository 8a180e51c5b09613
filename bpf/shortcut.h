/*
 * Most packets have plain headers, and a flow near its home bucket or none at all. For them the
 * same stages run inline, with fixed offsets. Any other packet takes the long way, in ingress.h.
 *
 * With many flows, the time goes to waiting for the bucket. A CPU works on past that wait only
 * while few instructions depend on it, so what needs no flow is done first.
 */
#pragma once

#include "admit.h"
#include "forward.h"

/* These stand where a verdict would. */
#define TAKE(way) (-(int)(way))
#define TAKE_LONG_WAY_TRACKED TAKE(WAY_COUNT)

/* Clients are too many for their routes to stay known, so for a reply this is no rare case. */
INLINE bool learns_route(struct xdp_md *context, const struct leg *leg, const struct packet *p)
{
    struct route_query query = route_query_for(p, 0);

    return route_learn(context, leg->route, &query) == ROUTE_FOUND;
}

INLINE int shortcut_send(struct xdp_md *context, struct frame frame, const struct packet *p,
                         struct leg *leg, enum mode mode)
{
    void *header = frame.data + ETH_HLEN;

    if (mode == MODE_LOCAL)
        return steer(p, leg->own.rows);
    if (mode == MODE_NAT && unlikely(!flow_die(p->state)))
        return XDP_PASS;
    leg_follow(leg, p, mode);
    bool routed = likely(leg_is_routed(context, leg, p, p->v6)) ||
                  (leg->is_reply && learns_route(context, leg, p));

    if (likely(routed && !is_out_of_hops(leg, header, p->v6)))
        return leg_send(context, frame, leg, p, header, p->v6, false);
    leg->own.state->tracked = (struct flow){p->key, p->state};
    return TAKE_LONG_WAY_TRACKED;
}

INLINE int shortcut_send_request(struct xdp_md *context, struct frame frame, const struct packet *p,
                                 struct leg *leg)
{
    if (flow_mode(p->state) == MODE_TUNNEL)
        return shortcut_send(context, frame, p, leg, MODE_TUNNEL);
    if (flow_mode(p->state) == MODE_NAT)
        return shortcut_send(context, frame, p, leg, MODE_NAT);
    if (flow_mode(p->state) == MODE_DIRECT)
        return shortcut_send(context, frame, p, leg, MODE_DIRECT);
    return shortcut_send(context, frame, p, leg, MODE_LOCAL);
}

INLINE int shortcut_bare_in(struct xdp_md *context, struct frame frame, struct packet *p,
                            struct leg *leg, enum mode mode)
{
    bool udp = p->protocol == IPPROTO_UDP;
    /* Where replies are not seen, an ACK may stand for the answer. */
    __u64 judged =
        FLOW_COURSE | FLOW_MODE | FLOW_TWIN | (udp || mode == MODE_NAT ? 0 : FLOW_PENDING);

    if (udp && (mode == MODE_NAT || mode == MODE_LOCAL))
        return TAKE(WAY_STEPPING);
    if (unlikely(!peek_at_home(p, &p->source, p->v6, false)))
        return TAKE(WAY_LONG);
    if (unlikely((p->state & judged) != (FLOW_OPEN | flow_identity(0, 0, mode))))
        return TAKE(WAY_STEPPING);
    leg->barred = udp ? ROUTE_TO_DOWN_TARGET : 0;
    int verdict = shortcut_send(context, frame, p, leg, mode);
    /* Nothing has changed yet, and that way looks at the target itself. */
    return verdict == TAKE_LONG_WAY_TRACKED ? TAKE(WAY_STEPPING) : verdict;
}

/* For a packet that may need nothing but the flow's die: a bare ACK, or a datagram one way. */
INLINE int shortcut_bare(struct xdp_md *context, struct frame frame, struct packet *p,
                         const struct endpoint_slot *dialled, struct own own)
{
    struct leg leg = leg_begin(own, p, dialled, false);
    __u8 mode = frontend_of(p)->mode;

    if (mode == MODE_TUNNEL)
        return shortcut_bare_in(context, frame, p, &leg, MODE_TUNNEL);
    if (mode == MODE_NAT)
        return shortcut_bare_in(context, frame, p, &leg, MODE_NAT);
    if (mode == MODE_DIRECT)
        return shortcut_bare_in(context, frame, p, &leg, MODE_DIRECT);
    return shortcut_bare_in(context, frame, p, &leg, MODE_LOCAL);
}

INLINE int shortcut_request(struct xdp_md *context, struct frame frame, struct packet *p,
                            const struct endpoint_slot *dialled, struct own own)
{
    if (unlikely(!parse_segment(frame, p)))
        return TAKE(WAY_LONG);
    struct leg leg = leg_begin(own, p, dialled, false);
    fetch_notes(p);
    struct flow *flow = flow_at_home(p, &p->source, p->v6, false);

    if (unlikely(!flow || (p->protocol == IPPROTO_UDP && target_is_down(p->state))))
        return TAKE(WAY_LONG);
    if (unlikely(!is_mid_stream(p) || !track_plain_request(p, dialled)) &&
        !take_step(p, flow, own, p->state, false))
        return TAKE(WAY_LONG);
    return shortcut_send_request(context, frame, p, &leg);
}

INLINE int shortcut_reply(struct xdp_md *context, struct frame frame, struct packet *p,
                          const struct endpoint_slot *target, struct own own)
{
    if (unlikely(!parse_segment(frame, p)))
        return TAKE(WAY_LONG);
    struct leg leg = leg_begin(own, p, target, true);
    fetch_notes(p);
    struct flow *flow = flow_at_home(p, &p->destination, p->v6, true);

    if (unlikely(!flow))
        return TAKE(WAY_LONG);
    if (unlikely(!is_mid_stream(p) || !track_plain_reply(p)) &&
        !take_step(p, flow, own, p->state, false))
        return TAKE(WAY_LONG);
    return shortcut_send(context, frame, p, &leg, MODE_NAT);
}

INLINE int shortcut_open(struct xdp_md *context, struct frame frame, struct packet *p,
                         const struct endpoint_slot *dialled, struct own own)
{
    struct service service = service_of(p);
    struct parts home;

    if (unlikely(!find_home(&home, p)))
        return TAKE(WAY_LONG);
    if (likely(!own.state->flooded))
        fetch_other_parts(home, p->v6);
    OPAQUE(service.plan);
    OPAQUE(service.frontend);
    if (unlikely(!is_plainly_new(p, home) || !parse_segment(frame, p) || p->payload ||
                 !service.frontend->member_count))
        return TAKE(WAY_LONG);
    p->flags = TCP_SYN; /* known already, but now to the compiler too */
    enum outcome outcome = screen(context, frame, p, service);
    if (likely(outcome == GO_ON)) {
        bool flood = note_stranger(own.state, p->now);

        place(p, service, flood ? PLACE_BY_HASH : PLACE_BY_POLICY_QUICKLY);
        outcome = admit(p, own, home, flood, (struct company){});
    }
    if (unlikely(outcome != GO_ON))
        return outcome == LEAVE ? XDP_PASS : XDP_DROP;
    struct leg leg = leg_begin(own, p, dialled, false);
    return shortcut_send_request(context, frame, p, &leg);
}

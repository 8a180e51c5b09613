/* The XDP path, compiled once for each family. */
#pragma once

#include "admit.h"
#include "forward.h"
#include "fragment.h"
#include "icmp.h"
#include "probe.h"

INLINE int conclude(struct xdp_md *context, const struct packet *p, enum outcome outcome)
{
    if (outcome == REFUSE)
        return answer_with_refusal(context, p);
    return outcome == LEAVE ? XDP_PASS : XDP_DROP;
}

INLINE bool is_on_our_vlan(struct xdp_md *context, const struct packet *p)
{
    return !settings.vlans || routed_ingress(p, context->ingress_ifindex);
}

/* Finds the packet's service or target, and makes its key. */
INLINE bool classify(struct packet *p, bool v6)
{
    p->entry = find_destination(p, v6);
    if (likely(p->entry & INDEX_IS_FRONTEND)) {
        p->key = flow_key(&p->source, p->source_port, p->entry, v6);
        return true;
    }
    __u32 source = find_source(p, v6);
    if (source & INDEX_IS_NAT_TARGET || (settings.probes_paths && source)) {
        p->entry = source;
        p->from_server = true;
        p->key = client_key(&p->destination, p->destination_port, v6);
        return true;
    }
    if (!p->entry)
        return false;
    p->key = flow_key(&p->source, p->source_port, p->entry, v6);
    return true;
}

GLOBAL int handle_portless(struct xdp_md *context, struct packet *p)
{
    if (!p || !is_on_our_vlan(context, p))
        return XDP_PASS;
    enum outcome outcome = LEAVE;

    p->now = bpf_jiffies64();
    if (p->shape == SHAPE_LATER_FRAGMENT) {
        if (fragment_recall(p) && classify(p, p->v6))
            outcome = follow_flow(p);
    } else if (p->protocol == icmp_protocol(p->v6)) {
        outcome = resolve_icmp(context, p);
    }
    return outcome == GO_ON ? forward(context, p) : conclude(context, p, outcome);
}

INLINE int handle_request(struct xdp_md *context, struct packet *p, bool v6)
{
    struct endpoint_slot *dialled = endpoint_at(p->entry);
    struct flow *flow = is_syn(p) ? NULL : flow_at_home(p, &p->source, v6, false);
    enum outcome outcome = GO_ON;

    if (!dialled)
        return XDP_PASS;
    if (unlikely(!flow || (p->protocol == IPPROTO_UDP && target_is_down(p->state))))
        outcome = resolve_request(context, p);
    else if (!track_plain_request(p, flow, dialled))
        outcome = track(p, flow, false);
    if (unlikely(outcome != GO_ON))
        return conclude(context, p, outcome);
    return forward_request(context, p, dialled, v6);
}

INLINE int handle_reply(struct xdp_md *context, struct packet *p, bool v6)
{
    if (settings.probes_paths && !(p->entry & INDEX_IS_NAT_TARGET))
        return receive_probe(context, p);
    struct flow *flow = flow_at_home(p, &p->destination, v6, true);
    struct endpoint_slot *dialled = dialled_endpoint(p);
    enum outcome outcome = GO_ON;

    if (unlikely(!flow || !dialled))
        outcome = resolve_reply(context, p);
    else if (!track_plain_reply(p, flow, dialled))
        outcome = track(p, flow, false);
    if (unlikely(outcome != GO_ON))
        return conclude(context, p, outcome);
    return forward_reply(context, p, v6);
}

INLINE int handle_ip(struct xdp_md *context, struct packet *p, __u32 l3, bool v6)
{
    struct frame frame = FRAME(context);

    if (!parse_ip(frame, p, l3, v6))
        return XDP_PASS;
    if (unlikely(!has_ports(p))) {
        bool ours_maybe = p->shape == SHAPE_LATER_FRAGMENT || p->protocol == icmp_protocol(v6);

        return ours_maybe ? handle_portless(context, p) : XDP_PASS;
    }
    if (!parse_ports(frame, p) || !classify(p, v6) || !is_on_our_vlan(context, p))
        return XDP_PASS;
    p->now = bpf_jiffies64();
    if (unlikely(!parse_segment(frame, p)))
        return p->entry & INDEX_IS_FRONTEND ? drop_frame(p, DROP_MALFORMED) : XDP_PASS;
    if (unlikely(p->shape == SHAPE_FIRST_FRAGMENT))
        fragment_remember(p);
    return p->from_server ? handle_reply(context, p, v6) : handle_request(context, p, v6);
}

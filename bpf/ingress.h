/* The XDP path for any packet: parse it, resolve its flow, and forward it. */
#pragma once

#include "admit.h"
#include "forward.h"
#include "fragment.h"
#include "icmp.h"
#include "probe.h"

/* Finds the packet's service or target, and makes its key. */
INLINE bool classify(struct packet *p, bool v6)
{
    __u32 destination = find_destination(p, v6).entry;
    __u32 source = destination & INDEX_IS_FRONTEND ? 0 : find_source(p, v6).entry;

    if (source & INDEX_IS_NAT_TARGET || (settings.one_way && source))
        as_reply(p, source, v6);
    else if (destination)
        as_request(p, destination, v6);
    return p->entry;
}

INLINE enum outcome resolve_portless(struct xdp_md *context, struct packet *p)
{
    if (!is_on_our_vlan(context, p))
        return LEAVE;
    if (p->shape != SHAPE_LATER_FRAGMENT)
        return resolve_icmp(context, p);
    if (fragment_recall(p))
        return classify(p, p->v6) ? follow_flow(p) : LEAVE;
    count_event(EVENT_STRAY_FRAGMENT);
    return LEAVE;
}

/* A packet that comes with its flow has changed that already. */
INLINE bool was_tracked(struct packet *p)
{
    struct cpu_state *cpu = this_cpu();

    if (!cpu || !cpu->tracked.state)
        return false;
    p->key = cpu->tracked.key;
    p->state = cpu->tracked.state;
    return true;
}

INLINE enum outcome resolve(struct xdp_md *context, struct packet *p, __u32 l3, bool v6)
{
    struct frame frame = FRAME(context);

    if (!parse_ip(frame, p, l3, v6))
        return LEAVE;
    p->now = bpf_jiffies64();
    if (p->shape == SHAPE_LATER_FRAGMENT || p->protocol == icmp_protocol(v6))
        return resolve_portless(context, p);
    if (!has_ports(p) || !parse_ports(frame, p) || !classify(p, v6) || !is_on_our_vlan(context, p))
        return LEAVE;
    if (was_tracked(p))
        return GO_ON;
    if (!parse_segment(frame, p))
        return p->entry & INDEX_IS_FRONTEND ? drop(p, DROP_MALFORMED) : LEAVE;
    if (p->shape == SHAPE_FIRST_FRAGMENT)
        fragment_remember(p);
    fetch_notes(p);
    if (!p->from_server)
        return resolve_request(context, p);
    if (p->entry & INDEX_IS_NAT_TARGET)
        return resolve_reply(context, p);
    receive_probe(context, p);
    return LEAVE;
}

INLINE int handle_any_packet(struct xdp_md *context)
{
    struct packet p = {.plan = READ_ONCE(active_plan)};
    __u32 l3 = parse_ethernet(FRAME(context), &p);

    if (!l3)
        return XDP_PASS;
    enum outcome outcome = p.v6 ? resolve(context, &p, l3, true) : resolve(context, &p, l3, false);
    if (outcome == GO_ON)
        return forward(context, &p);
    if (outcome == REFUSE)
        return answer_with_refusal(context, &p);
    return outcome == LEAVE ? XDP_PASS : XDP_DROP;
}

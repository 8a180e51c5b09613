/*
 * Sorts packets among the shortcuts. Those that open or close a flow, but for its first, have a
 * program of their own, since the first one is near the most that a jump can span.
 */
#pragma once

#include "shortcut.h"

enum shortcut {
    SHORTCUT_MID_STREAM,
    SHORTCUT_SYN,
    SHORTCUT_STEP
};

INLINE bool has_plain_header(const struct iphdr *ip)
{
    return ip->ihl == 5 && !(ip->frag_off & bpf_htons(IP_MORE_FRAGMENTS | IP_FRAGMENT_OFFSET));
}

INLINE int follow_shortcut(struct arrival *at, struct packet *p, enum shortcut shortcut)
{
    if (at->frame.has_vlans && !routed_ingress(p->plan, at->context->ingress_ifindex, p->vlan))
        return XDP_PASS;
    if (unlikely(!find_own(&at->own) || !parse_sizes(at->frame, p)))
        return TAKE(WAY_LONG);
    int verdict;

    if (shortcut == SHORTCUT_MID_STREAM)
        verdict = shortcut_mid_stream(at, p);
    else
        verdict = shortcut == SHORTCUT_SYN ? shortcut_syn(at, p) : shortcut_step(at, p);
    return likely(verdict == FORWARD) ? shortcut_forward(at, p) : verdict;
}

INLINE int sort_by_endpoint(struct arrival *at, struct packet *p, void *header, __u8 protocol,
                            enum shortcut shortcut)
{
    parse_plain_ip(header, p, p->l3, p->v6);
    p->protocol = protocol;
    p->plan = READ_ONCE(active_plan);
    if (!parse_ports(at->frame, p))
        return XDP_PASS;
    struct found destination = find_destination(p, p->v6);
    if (likely(destination.entry & INDEX_IS_FRONTEND)) {
        at->named = destination.endpoint;
        as_request(p, destination.entry, p->v6);
        return follow_shortcut(at, p, shortcut);
    }
    struct found source = find_source(p, p->v6);
    if (!(source.entry & INDEX_IS_NAT_TARGET))
        return destination.entry || (settings.one_way && source.entry) ? TAKE(WAY_LONG) : XDP_PASS;
    at->named = source.endpoint;
    as_reply(p, source.entry, p->v6);
    return follow_shortcut(at, p, shortcut);
}

INLINE int sort_by_flags(struct arrival *at, struct packet *p, void *header)
{
    __u8 flags = tcp_flags(header + ip_header_size(p->v6));

    if (likely(flags == TCP_ACK))
        return sort_by_endpoint(at, p, header, IPPROTO_TCP, SHORTCUT_MID_STREAM);
    if (flags == TCP_SYN)
        return sort_by_endpoint(at, p, header, IPPROTO_TCP, SHORTCUT_SYN);
    return TAKE(WAY_STEPPING);
}

INLINE int sort_by_protocol(struct arrival *at, struct packet *p, bool v6, enum way_through way)
{
    __u32 size = ip_header_size(v6) + sizeof(struct tcphdr);
    void *header = frame_at(at->frame, p->l3, size);

    if (unlikely(!header || (way == WAY_FIRST && !v6 && !has_plain_header(header))))
        return TAKE(WAY_UNWRAPPING);
    p->v6 = v6;
    at->frame.checked = ETH_HLEN + size;
    __u8 protocol = protocol_after(header, v6);
    if (likely(protocol == IPPROTO_TCP))
        return way == WAY_FIRST ? sort_by_flags(at, p, header)
                                : sort_by_endpoint(at, p, header, IPPROTO_TCP, SHORTCUT_STEP);
    if (protocol != IPPROTO_UDP)
        return TAKE(WAY_UNWRAPPING);
    return sort_by_endpoint(at, p, header, IPPROTO_UDP,
                            way == WAY_FIRST ? SHORTCUT_MID_STREAM : SHORTCUT_STEP);
}

/* Gives the verdict, or another way to take. */
INLINE int take_shortcut(struct xdp_md *context, enum way_through way, bool has_vlans)
{
    struct arrival at = {context, FRAME(context)};
    struct packet p = {};

    __be16 type = parse_link(at.frame, &p, has_vlans);

    if (has_vlans)
        frame_skip_tag(&at.frame, &p);
    if (likely(type == ether_type(false)))
        return sort_by_protocol(&at, &p, false, way);
    return type == ether_type(true) ? sort_by_protocol(&at, &p, true, way) : XDP_PASS;
}

INLINE int go_by(struct xdp_md *context, enum way_through way, bool has_vlans)
{
    int verdict = take_shortcut(context, way, has_vlans);

    if (likely(verdict >= 0))
        return verdict;
    if (way == WAY_FIRST && !has_vlans && verdict == TAKE(WAY_STEPPING))
        bpf_tail_call_static(context, &ways, WAY_STEPPING);
    struct cpu_state *cpu = verdict == TAKE_LONG_WAY_TRACKED ? NULL : this_cpu();
    if (cpu)
        cpu->tracked.state = 0;
    if (way == WAY_FIRST && settings.unwraps && verdict == TAKE(WAY_UNWRAPPING))
        bpf_tail_call_static(context, &ways, WAY_UNWRAPPING);
    bpf_tail_call_static(context, &ways, WAY_LONG);
    return XDP_PASS;
}

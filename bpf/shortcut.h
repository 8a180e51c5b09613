/*
 * Most packets have plain headers and an open flow in its home bucket. For them the same stages run
 * with fixed offsets and no call, so the compiler keeps the packet in registers. Any other packet
 * takes the long way, in ingress.h.
 */
#pragma once

#include "forward.h"
#include "table.h"
#include "track.h"

enum {
    LONG_WAY = -1,
    LONG_WAY_TRACKED = -2
};

INLINE bool has_plain_header(const struct iphdr *ip)
{
    return ip->ihl == 5 && !(ip->frag_off & bpf_htons(IP_MORE_FRAGMENTS | IP_FRAGMENT_OFFSET));
}

INLINE int shortcut_send(struct xdp_md *context, struct frame frame, const struct packet *p,
                         const struct endpoint_slot *dialled, enum mode mode)
{
    void *header = frame.data + ETH_HLEN;
    struct leg leg;

    if (unlikely(!leg_find(&leg, p, dialled, mode, p->from_server)))
        return XDP_PASS;
    if (mode == MODE_LOCAL)
        return steer(p, leg.target);
    if (unlikely(!leg_is_routed(context, &leg, p, p->v6) || exceeds_tunnel(&leg, p) ||
                 is_out_of_hops(&leg, header, p->v6)))
        return LONG_WAY_TRACKED;
    return leg_send(context, frame, &leg, p, header, p->v6, false);
}

INLINE bool shortcut_track(struct packet *p, struct flow *flow, const struct endpoint_slot *dialled)
{
    p->now = bpf_jiffies64();
    if (unlikely(!is_mid_stream(p)))
        return false;
    bool plain = p->from_server ? track_plain_reply(p, flow, dialled)
                                : track_plain_request(p, flow, dialled);
    return likely(plain) || take_step(p, flow, dialled, p->state, false);
}

INLINE int shortcut_request(struct xdp_md *context, struct frame frame, struct packet *p,
                            const struct endpoint_slot *dialled)
{
    struct flow *flow = flow_at_home(p, &p->source, p->v6, false);

    if (unlikely(!flow || (p->protocol == IPPROTO_UDP && target_is_down(p->state)) ||
                 !parse_segment(frame, p) || !shortcut_track(p, flow, dialled)))
        return LONG_WAY;
    if (flow_mode(p->state) == MODE_TUNNEL)
        return shortcut_send(context, frame, p, dialled, MODE_TUNNEL);
    if (flow_mode(p->state) == MODE_NAT)
        return shortcut_send(context, frame, p, dialled, MODE_NAT);
    if (flow_mode(p->state) == MODE_DIRECT)
        return shortcut_send(context, frame, p, dialled, MODE_DIRECT);
    return shortcut_send(context, frame, p, dialled, MODE_LOCAL);
}

INLINE int shortcut_reply(struct xdp_md *context, struct frame frame, struct packet *p)
{
    struct flow *flow = flow_at_home(p, &p->destination, p->v6, true);

    if (unlikely(!flow))
        return LONG_WAY;
    const struct endpoint_slot *dialled = dialled_endpoint(p);
    if (unlikely(!dialled || !parse_segment(frame, p) || !shortcut_track(p, flow, dialled)))
        return LONG_WAY;
    return shortcut_send(context, frame, p, dialled, MODE_NAT);
}

INLINE int shortcut_transport(struct xdp_md *context, struct frame frame, bool v6, __u8 protocol)
{
    struct packet p = {.plan = READ_ONCE(active_plan), .v6 = v6};

    parse_plain_ip(frame.data + ETH_HLEN, &p, ETH_HLEN, v6);
    p.protocol = protocol;
    if (!parse_ports(frame, &p))
        return XDP_PASS;
    struct found destination = find_destination(&p, v6);
    if (likely(destination.entry & INDEX_IS_FRONTEND)) {
        as_request(&p, destination.entry, v6);
        return shortcut_request(context, frame, &p, destination.endpoint);
    }
    __u32 source = find_source(&p, v6).entry;
    if (!(source & INDEX_IS_NAT_TARGET))
        return destination.entry || (settings.probes_paths && source) ? LONG_WAY : XDP_PASS;
    as_reply(&p, source, v6);
    return shortcut_reply(context, frame, &p);
}

INLINE int shortcut_family(struct xdp_md *context, struct frame frame, bool v6)
{
    __u8 *header = frame_at(frame, ETH_HLEN, ip_header_size(v6) + sizeof(struct tcphdr));

    if (unlikely(!header || (!v6 && !has_plain_header((struct iphdr *)header))))
        return LONG_WAY;
    __u8 protocol = protocol_after(header, v6);
    if (likely(protocol == IPPROTO_TCP) &&
        !(header[ip_header_size(v6) + TCP_FLAGS_OFFSET] & TCP_SYN))
        return shortcut_transport(context, frame, v6, IPPROTO_TCP);
    return protocol == IPPROTO_UDP ? shortcut_transport(context, frame, v6, IPPROTO_UDP) : LONG_WAY;
}

/* Gives the verdict, or which of the long ways to take. */
INLINE int take_shortcut(struct xdp_md *context)
{
    struct frame frame = FRAME(context);
    __be16 *type = frame_at(frame, offsetof(struct ethhdr, h_proto), sizeof(*type));

    if (unlikely(settings.vlans || !type))
        return LONG_WAY;
    if (likely(*type == ether_type(false)))
        return shortcut_family(context, frame, false);
    return *type == ether_type(true) ? shortcut_family(context, frame, true) : XDP_PASS;
}

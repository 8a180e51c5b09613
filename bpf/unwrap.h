/* A server in local mode is the far end of its front boxes' tunnels. */
#pragma once

#include "icmp.h"

/* Congestion that the outer header met must reach the inner one (RFC 6040). */
INLINE void carry_congestion(struct frame frame, const struct packet *outer,
                             const struct packet *inner)
{
    void *from = frame_at(frame, outer->l3, sizeof(struct iphdr));
    struct iphdr *to = frame_at(frame, inner->l3, sizeof(*to));

    if (!from || !to || (traffic_class_of(from, outer->v6) & ECN_MASK) != ECN_MASK ||
        !(traffic_class_of(to, inner->v6) & ECN_MASK))
        return;
    __u16 before = *(__u16 *)to;
    to->tos |= inner->v6 ? ECN_MASK << 4 : ECN_MASK;
    if (!inner->v6)
        to->check = checksum_after(to->check, sum_change(before, *(__u16 *)to));
}

INLINE bool is_from_front_box(struct xdp_md *context, const struct packet *outer,
                              const struct packet *inner)
{
    __u32 entry =
        find_endpoint(inner, &inner->destination, endpoint_tag(0, PROTOCOL_UNWRAP, inner->v6));

    return entry && filter_admits(outer, FILTER_TUNNELS, (__u16)entry) &&
           is_addressed_to_us(context, outer) && is_on_our_vlan(context, outer);
}

/* Takes the outer header off a packet that a front box wrapped, and leaves any other alone. */
INLINE bool unwrap(struct xdp_md *context)
{
    struct packet outer = {.plan = READ_ONCE(active_plan)};
    __u32 l3 = parse_ethernet(FRAME(context), &outer);

    if (!l3 || !parse_ip(FRAME(context), &outer, l3, outer.v6) || outer.shape != SHAPE_WHOLE ||
        (outer.protocol != IPPROTO_IPIP && outer.protocol != IPPROTO_IPV6))
        return false;
    struct packet inner = {.plan = outer.plan, .v6 = outer.protocol == IPPROTO_IPV6};
    __u8 link[ETH_HLEN + VLAN_SIZE];

    if (!parse_inner(context, &inner, outer.l4) || !is_from_front_box(context, &outer, &inner) ||
        bpf_xdp_load_bytes(context, 0, link, sizeof(link)))
        return false;
    carry_congestion(FRAME(context), &outer, &inner);
    if (bpf_xdp_adjust_head(context, (int)(outer.l4 - l3)))
        return false;
    __be16 type = ether_type(inner.v6);
    bpf_xdp_store_bytes(context, 0, link, l3 > ETH_HLEN ? sizeof(link) : ETH_HLEN);
    bpf_xdp_store_bytes(context, l3 - sizeof(type), &type, sizeof(type));
    count_event(EVENT_UNWRAPPED);
    return true;
}

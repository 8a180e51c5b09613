/* Sends a packet whose flow is known on its way, in the flow's mode. */
#pragma once

#include <linux/pkt_cls.h>

#include "answer.h"
#include "route.h"

enum {
    PATH_MTU_SECONDS = 600
};

/* Local mode: moves the rest of the packet's processing to its die, unless it is there already. */
INLINE int steer(const struct packet *p, void *counts)
{
    const struct endpoint_slot *listener = endpoint_at(flow_target(p->state));
    struct cpu_set *set = listener->cpu_set ? array_at(&cpu_sets, listener->cpu_set) : NULL;
    __u32 cpu = bpf_get_smp_processor_id();

    count_packet(p, counts, false);
    if (!set || *SLOT(set->bits, cpu / 64) >> cpu % 64 & 1)
        return XDP_PASS;
    cpu = listener->cpu;
    if (cpu == NO_CPU)
        cpu = *SLOT(set->list, (hash_mix(p->key, settings.seed) >> 32) * set->count >> 32);
    int verdict = (int)bpf_redirect_map(&cpus, cpu, XDP_PASS);
    if (verdict == XDP_REDIRECT)
        count_event(EVENT_STEERED);
    return verdict;
}

INLINE __u8 tunnel_protocol(bool inner_v6)
{
    return inner_v6 ? IPPROTO_IPV6 : IPPROTO_IPIP;
}

/*
 * XDP can't wait for a neighbour or reach every device. Such a packet goes up to our tc program,
 * marked by a secret in its source MAC, with the target to send it to if its header doesn't say.
 */
INLINE int hand_to_kernel(struct ethhdr *ethernet, __u64 own_mac, __u32 hop)
{
    *(__u64 *)ethernet = own_mac;
    *(__u32 *)ethernet->h_source = settings.mark;
    *(__u16 *)&ethernet->h_source[4] = hop;
    count_event(EVENT_SLOW_PATH);
    return XDP_PASS;
}

/* What a packet of a flow travels by. */
struct leg {
    struct own own;
    const struct endpoint_slot *named; /* the packet's endpoint, which nat takes out */
    struct route *route;
    __u64 stamp;
    enum mode mode;
    bool is_reply;
};

INLINE struct leg leg_of(const struct xdp_md *context, const struct packet *p, struct own own,
                         const struct endpoint_slot *named, enum mode mode, bool is_reply)
{
    struct route_place place =
        is_reply ? place_of_reply_route(own.state, p) : place_of_target_route(own.state, p, mode);

    return (struct leg){own, named, route_at(place, context), place.stamp, mode, is_reply};
}

INLINE bool leg_is_routed(const struct xdp_md *context, const struct leg *leg,
                          const struct packet *p, bool v6)
{
    const struct route *route = leg->route;

    /* A target's id is not reused for far longer than a route lives. */
    if (unlikely(route->stamp != leg->stamp) && (route->stamp != (leg->stamp | ROUTE_RETURNS) ||
                                                 route->ifindex != context->ingress_ifindex))
        return false;
    return p->length <= route->length && (!leg->is_reply || leg->stamp & ROUTE_FOR_GATEWAY ||
                                          ip_equal(&route->destination, &p->destination, v6));
}

INLINE __u32 path_mtu_to(const struct endpoint_slot *far_end, __u32 now)
{
    bool known = far_end->path_mtu && now - far_end->path_mtu_learned < seconds(PATH_MTU_SECONDS);

    return known ? far_end->path_mtu : ~0U;
}

INLINE bool is_out_of_hops(const struct leg *leg, void *header, bool v6)
{
    return leg->mode == MODE_NAT && unlikely(*hops_left(header, v6) <= 1);
}

/* Writes the link header, and before it the `outer` IP header if any, with one move of the start.
 */
INLINE int transmit(struct xdp_md *context, struct frame frame, const struct packet *p,
                    const struct route *route, const struct ip_fields *outer, bool v6, bool tagged)
{
    __u32 link = tagged ? ETH_HLEN + VLAN_SIZE : ETH_HLEN;
    int shift = (int)(frame_skipped(frame) + p->l3 - link - (outer ? ip_header_size(v6) : 0));
    struct ethhdr *ethernet = frame_start(frame);

    if (!ethernet)
        return drop_frame(NULL, DROP_MALFORMED);
    __u64 own_mac = *(__u64 *)ethernet;
    if (shift) {
        if (bpf_xdp_adjust_head(context, shift))
            return drop_frame(NULL, DROP_NO_HEADROOM);
        ethernet = frame_at(FRAME(context), 0, link + (outer ? ip_header_size(v6) : VLAN_SIZE));
        if (!ethernet)
            return drop_frame(NULL, DROP_MALFORMED);
        if (outer)
            write_ip((void *)ethernet + link, *outer, v6);
        *(__be16 *)((void *)ethernet + offsetof(struct ethhdr, h_proto)) = ether_type(v6);
    }
    if (unlikely(!route->ifindex))
        return hand_to_kernel(ethernet, own_mac,
                              flow_is_in(p->state, MODE_DIRECT) ? flow_target(p->state) : 0);
    *(__u64 *)ethernet = route->macs_head;
    *(__u32 *)((void *)ethernet + sizeof(route->macs_head)) = route->macs_tail;
    if (tagged) {
        __be16 *tag = (__be16 *)(ethernet + 1);

        ethernet->h_proto = bpf_htons(ETH_P_8021Q);
        tag[0] = bpf_htons(route->vlan);
        tag[1] = ether_type(v6);
    }
    if (route->ifindex == context->ingress_ifindex)
        return XDP_TX;
    if (bpf_redirect(route->ifindex, 0) != XDP_REDIRECT)
        return drop_frame(NULL, DROP_REDIRECT);
    return XDP_REDIRECT;
}

/* For a packet that nothing stands in the way of. `header` is its IP header. */
INLINE int leg_send(struct xdp_md *context, struct frame frame, const struct leg *leg,
                    const struct packet *p, void *header, bool v6, bool tagged)
{
    const struct route *route = leg->route;

    count_packet(p, leg->own.counters, leg->is_reply);
    if (leg->mode == MODE_TUNNEL) {
        struct ip_fields outer = {
            .source = &route->source,
            .destination = &route->destination,
            .address_sum = route->address_sum,
            .payload = p->length,
            .protocol = tunnel_protocol(v6),
            .traffic_class = traffic_class_of(header, v6),
        };

        if (!route->v6)
            return transmit(context, frame, p, route, &outer, false, tagged);
        outer.label = hash_mix(p->key, settings.seed) >> 44;
        return transmit(context, frame, p, route, &outer, true, tagged);
    }
    if (leg->mode == MODE_NAT) {
        struct translation to = {
            .address = leg->is_reply ? &route->source : &route->destination,
            .address_change = sum_change(leg->named->address_sum, route->address_sum),
            .port = route->port,
            .of_source = leg->is_reply,
            .hops = 1,
        };

        translate_ip(header, to, v6);
        translate_transport(frame, p, to);
    }
    return transmit(context, frame, p, route, NULL, v6, tagged);
}

/* `mtu` is the room for the packet as it came. */
GLOBAL int refuse_too_big(struct xdp_md *context, const struct packet *p, __u32 mtu)
{
    void *header = p ? frame_at(FRAME(context), p->l3, sizeof(struct iphdr)) : NULL;

    if (!p || !header)
        return XDP_DROP;
    /* The kernel can fragment it. */
    if (flow_is_in(p->state, MODE_NAT) && may_fragment(header, p->v6)) {
        struct endpoint_slot *to =
            p->from_server ? dialled_endpoint(p) : endpoint_at(flow_target(p->state));

        if (translate(context, p, &to->address, endpoint_port(to), p->from_server) >= 0) {
            count_event(EVENT_SLOW_PATH);
            return XDP_PASS;
        }
    }
    count_drop(p, DROP_TOO_BIG);
    return answer_with_icmp(context, p, COMPLAIN_TOO_BIG, mtu);
}

INLINE int forward_routed(struct xdp_md *context, const struct leg *leg, const struct packet *p,
                          bool v6)
{
    struct frame frame = FRAME(context);
    void *header = frame_at(frame, p->l3, ip_header_size(v6));

    if (!header)
        return drop_frame(p, DROP_MALFORMED);
    if (is_out_of_hops(leg, header, v6)) {
        count_drop(p, DROP_TTL);
        return answer_with_icmp(context, p, COMPLAIN_NO_HOPS, 0);
    }
    if (settings.vlans && leg->route->vlan)
        return leg_send(context, frame, leg, p, header, v6, true);
    return leg_send(context, frame, leg, p, header, v6, false);
}

INLINE int forward_one_way(struct xdp_md *context, const struct packet *p, bool is_reply)
{
    const struct endpoint_slot *dialled = dialled_endpoint(p);
    const struct endpoint_slot *target = endpoint_at(flow_target(p->state));
    struct own own;

    if (!flow_die(p->state) || !find_own(&own))
        return XDP_PASS;
    struct leg leg = is_reply ? leg_of(context, p, own, target, MODE_NAT, true)
                              : leg_of(context, p, own, dialled, flow_mode(p->state), false);

    if (leg.mode == MODE_LOCAL)
        return steer(p, leg.own.counters);
    if (!leg_is_routed(context, &leg, p, true)) {
        __u32 overhead = leg.mode == MODE_TUNNEL ? ip_header_size(endpoint_is_v6(target)) : 0;

        if (overhead && p->length + overhead > path_mtu_to(target, p->now))
            return refuse_too_big(context, p, target->path_mtu - overhead);
        struct route_query query = route_query_for(p, leg.stamp, overhead);
        int result = route_learn(context, leg.route, &query);
        if (result == ROUTE_TOO_BIG)
            return refuse_too_big(context, p, leg.route->length);
        if (result != ROUTE_FOUND)
            return drop_frame(p, DROP_NO_ROUTE);
    }
    return p->v6 ? forward_routed(context, &leg, p, true) : forward_routed(context, &leg, p, false);
}

GLOBAL int forward(struct xdp_md *context, const struct packet *p)
{
    if (!p)
        return XDP_PASS;
    return p->from_server ? forward_one_way(context, p, true) : forward_one_way(context, p, false);
}

/* The tc half of hand_to_kernel. */
INLINE int send_handed_over(struct __sk_buff *skb, struct packet *p, __u32 hop)
{
    struct bpf_fib_lookup fib = {};

    if (skb->vlan_present)
        bpf_skb_vlan_pop(skb);
    fib_ask(&fib, hop ? &endpoint_at(hop)->address : &p->destination, p->v6,
            routed_ingress(p->plan, skb->ifindex, p->vlan) ?: skb->ifindex);
    __builtin_memcpy(fib.ipv6_src, &p->source, sizeof(p->source));
    /* The size was checked before; this keeps the helper from judging a merged packet. */
    fib.tot_len = sizeof(struct ipv6hdr);
    long result = bpf_fib_lookup(skb, &fib, sizeof(fib), 0);
    if (result != BPF_FIB_LKUP_RET_SUCCESS && result != BPF_FIB_LKUP_RET_NO_NEIGH) {
        count_drop(p, DROP_NO_ROUTE);
        return TC_ACT_SHOT;
    }
    struct bpf_redir_neigh next = {.nh_family = fib.family};
    __builtin_memcpy(next.ipv6_nh, fib.ipv6_dst, sizeof(next.ipv6_nh));
    return (int)bpf_redirect_neigh(fib.ifindex, &next, sizeof(next), 0);
}

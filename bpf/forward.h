/* Sends a packet whose flow is known on its way, in the flow's mode. */
#pragma once

#include <linux/pkt_cls.h>

#include "answer.h"
#include "route.h"

enum {
    PATH_MTU_SECONDS = 600
};

/* Local mode: moves the rest of the packet's processing to its die, unless it is there already. */
INLINE int steer(const struct packet *p, const struct endpoint_slot *listener)
{
    struct cpu_set *set = listener->cpu_set ? array_at(&cpu_sets, listener->cpu_set) : NULL;
    __u32 cpu = bpf_get_smp_processor_id();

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

/* Writes the link header and, for a tunnel, the outer IP header, with one move of the start. */
INLINE int transmit(struct xdp_md *context, const struct packet *p, const struct route *route,
                    const struct endpoint_slot *far_end, struct ip_fields outer, bool v6)
{
    bool out_v6 = far_end ? endpoint_is_v6(far_end) : v6;
    __u32 link = settings.vlans && route->vlan ? ETH_HLEN + VLAN_SIZE : ETH_HLEN;
    int shift = (int)(p->l3 - link - (far_end ? ip_header_size(out_v6) : 0));
    __u64 *start = frame_at(FRAME(context), 0, sizeof(*start));

    if (!start)
        return drop_frame(p, DROP_MALFORMED);
    __u64 own_mac = *start;
    if (shift && bpf_xdp_adjust_head(context, shift))
        return drop_frame(p, DROP_NO_HEADROOM);
    struct frame frame = FRAME(context);
    struct ethhdr *ethernet = frame_at(frame, 0, ETH_HLEN + VLAN_SIZE);
    if (!ethernet)
        return drop_frame(p, DROP_MALFORMED);
    if (far_end) {
        /* An inner packet follows, so even an IPv4 header has this much behind its start. */
        void *header = frame_at(frame, link, sizeof(struct ipv6hdr));

        if (!header)
            return drop_frame(p, DROP_MALFORMED);
        write_ip(header, outer, out_v6);
    }
    ethernet->h_proto = ether_type(out_v6);
    if (unlikely(!route->ifindex))
        return hand_to_kernel(ethernet, own_mac,
                              flow_mode(p->state) == MODE_DIRECT ? flow_target(p->state) : 0);
    *(__u64 *)ethernet = route->macs_head;
    *(__u32 *)((void *)ethernet + sizeof(route->macs_head)) = route->macs_tail;
    if (link > ETH_HLEN) {
        __be16 *tag = (__be16 *)(ethernet + 1);

        ethernet->h_proto = bpf_htons(ETH_P_8021Q);
        tag[0] = bpf_htons(route->vlan);
        tag[1] = ether_type(out_v6);
    }
    if (route->ifindex == context->ingress_ifindex)
        return XDP_TX;
    if (bpf_redirect(route->ifindex, 0) != XDP_REDIRECT)
        return drop_frame(p, DROP_REDIRECT);
    return XDP_REDIRECT;
}

/* `mtu` is the room for the packet as it came. */
GLOBAL int refuse_too_big(struct xdp_md *context, const struct packet *p, __u32 mtu)
{
    void *header = p ? frame_at(FRAME(context), p->l3, sizeof(struct iphdr)) : NULL;

    if (!p || !header)
        return XDP_DROP;
    /* The kernel can fragment it. */
    if (flow_mode(p->state) == MODE_NAT && may_fragment(header, p->v6)) {
        struct endpoint_slot *to =
            p->from_server ? dialled_endpoint(p) : endpoint_at(flow_target(p->state));

        if (to && translate(context, p, &to->address, endpoint_port(to), p->from_server) >= 0) {
            count_event(EVENT_SLOW_PATH);
            return XDP_PASS;
        }
    }
    count_drop(p, DROP_TOO_BIG);
    return answer_with_icmp(context, p, COMPLAIN_TOO_BIG, mtu);
}

enum {
    ROUTED = -1
};

/* Gives ROUTED once `route` is good for the packet, or else the packet's verdict. */
INLINE int find_route(struct xdp_md *context, const struct packet *p, struct route *route,
                      const struct ip *address, __u32 owner, __u32 overhead, bool v6)
{
    if (likely(route_is_fresh(route, owner, p->length + overhead, p->now) &&
               ip_equal(&route->address, address, v6) &&
               (!route->returns || route->ifindex == context->ingress_ifindex)))
        return ROUTED;
    route->address = *address;
    route->length = p->length + overhead;
    int result = route_learn(context, p, route, owner);
    if (result == ROUTE_FOUND)
        return ROUTED;
    if (result == ROUTE_TOO_BIG)
        return (__u8)refuse_too_big(context, p, route->length - overhead);
    return drop_frame(p, DROP_NO_ROUTE);
}

INLINE int forward_nat(struct xdp_md *context, const struct packet *p, const struct route *route,
                       struct translation to, bool v6)
{
    struct frame frame = FRAME(context);
    void *header = frame_at(frame, p->l3, ip_header_size(v6));

    if (!header)
        return drop_frame(p, DROP_MALFORMED);
    if (unlikely(*hops_left(header, v6) <= 1)) {
        count_drop(p, DROP_TTL);
        return answer_with_icmp(context, p, COMPLAIN_NO_HOPS, 0);
    }
    to.hops = 1;
    translate_ip(header, to, v6);
    translate_transport(frame, p, to);
    return transmit(context, p, route, NULL, (struct ip_fields){}, v6);
}

INLINE int forward_wrapped(struct xdp_md *context, const struct packet *p,
                           const struct route *route, const struct endpoint_slot *far_end, bool v6)
{
    void *header = frame_at(FRAME(context), p->l3, ip_header_size(v6));
    __u32 room = far_end->path_mtu - ip_header_size(endpoint_is_v6(far_end));

    if (!header)
        return drop_frame(p, DROP_MALFORMED);
    if (unlikely(far_end->path_mtu && p->length > room &&
                 p->now - far_end->path_mtu_learned < seconds(PATH_MTU_SECONDS)))
        return refuse_too_big(context, p, room);
    struct ip_fields outer = {
        .source = &far_end->source,
        .destination = &far_end->address,
        .payload = p->length,
        .label = hash_mix(p->key, settings.seed) >> 44,
        .protocol = tunnel_protocol(v6),
        .traffic_class = traffic_class_of(header, v6),
    };
    return transmit(context, p, route, far_end, outer, v6);
}

INLINE int forward_request(struct xdp_md *context, const struct packet *p,
                           const struct endpoint_slot *dialled, bool v6)
{
    __u32 id = flow_target(p->state);
    __u32 mode = flow_mode(p->state);
    struct endpoint_slot *target = endpoint_at(id);
    struct route *route = route_to_target(id);

    if (!target || !route || !flow_die(p->state))
        return XDP_PASS;
    count_packet(p, false);
    if (mode == MODE_LOCAL)
        return steer(p, target);
    __u32 overhead = mode == MODE_TUNNEL ? ip_header_size(endpoint_is_v6(target)) : 0;
    int verdict = find_route(context, p, route, &target->address, id, overhead, false);
    if (verdict != ROUTED)
        return verdict;
    if (mode == MODE_NAT)
        return forward_nat(context, p, route, translation_between(dialled, target, false), v6);
    if (mode == MODE_TUNNEL)
        return forward_wrapped(context, p, route, target, v6);
    return transmit(context, p, route, NULL, (struct ip_fields){}, v6);
}

INLINE int forward_reply(struct xdp_md *context, const struct packet *p, bool v6)
{
    struct endpoint_slot *target = endpoint_at(flow_target(p->state));
    struct endpoint_slot *dialled = dialled_endpoint(p);
    struct route *route = route_to_client(p);

    if (!target || !dialled || !route || !flow_die(p->state))
        return XDP_PASS;
    count_packet(p, true);
    int verdict =
        find_route(context, p, route, &p->destination, p->key >> FLOW_KEY_ENDPOINT_SHIFT, 0, v6);
    if (verdict != ROUTED)
        return verdict;
    return forward_nat(context, p, route, translation_between(target, dialled, true), v6);
}

/* For the rare paths. */
GLOBAL int forward(struct xdp_md *context, const struct packet *p)
{
    struct endpoint_slot *dialled = p ? dialled_endpoint(p) : NULL;

    if (!p || !dialled)
        return XDP_PASS;
    if (p->v6)
        return p->from_server ? forward_reply(context, p, true)
                              : forward_request(context, p, dialled, true);
    return p->from_server ? forward_reply(context, p, false)
                          : forward_request(context, p, dialled, false);
}

/* The tc half of hand_to_kernel. */
INLINE int send_handed_over(struct __sk_buff *skb, struct packet *p, __u32 hop)
{
    struct endpoint_slot *target = endpoint_at(hop);
    struct bpf_fib_lookup fib = {};

    if (skb->vlan_present)
        bpf_skb_vlan_pop(skb);
    fib_ask(&fib, hop && target ? &target->address : &p->destination, p->v6,
            routed_ingress(p, skb->ifindex) ?: skb->ifindex);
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

/*
 * Health checks of direct and tunnel targets take the clients' path. The daemon connects to the
 * target as usual; on the way out the packets get the service's address, and on the way back the
 * target's again.
 */
#pragma once

#include "forward.h"

INLINE struct probe *probe_find(__be16 own_port, __be16 peer_port, __u8 protocol,
                                const struct ip *own)
{
    struct probe_key key = {*own, own_port, peer_port, protocol};
    struct probe *probe = bpf_map_lookup_elem(&probes, &key);

    if (!probe || bpf_ktime_get_ns() > probe->until_ns)
        return NULL;
    return probe;
}

INLINE int wrap_probe(struct __sk_buff *skb, const struct packet *p, const struct probe *probe)
{
    struct endpoint_slot *far_end = endpoint_at(probe->target);
    __u64 header[sizeof(struct ipv6hdr) / sizeof(__u64)] = {};
    bool v6 = endpoint_is_v6(far_end);

    write_ip(header,
             ip_between(&far_end->source, &far_end->address, p->length, tunnel_protocol(p->v6)),
             v6);
    __u64 flags = v6 ? BPF_F_ADJ_ROOM_ENCAP_L3_IPV6 : BPF_F_ADJ_ROOM_ENCAP_L3_IPV4;
    if (bpf_skb_vlan_pop(skb) ||
        bpf_skb_adjust_room(skb, (__s32)ip_header_size(v6), BPF_ADJ_ROOM_MAC, flags) ||
        bpf_skb_store_bytes(skb, ETH_HLEN, header, ip_header_size(v6), 0))
        return TC_ACT_SHOT;
    return (int)bpf_redirect_neigh(probe->ifindex, NULL, 0, 0);
}

GLOBAL int send_probe(struct __sk_buff *skb, const struct packet *p)
{
    if (!p)
        return TC_ACT_UNSPEC;
    struct probe *probe = probe_find(p->source_port, p->destination_port, p->protocol, &p->source);
    if (!probe || probe->mode == MODE_LOCAL || !ip_equal(&probe->peer, &p->destination, true))
        return TC_ACT_UNSPEC;
    struct endpoint_slot *listen = endpoint_at(probe->listen);
    __u32 change = sum_fold(sum_change(sum_of_ip(&probe->peer), listen->address_sum));
    __u64 flags = BPF_F_PSEUDO_HDR | (p->protocol == IPPROTO_UDP ? BPF_F_MARK_MANGLED_0 : 0);

    bpf_l4_csum_replace(skb, p->l4 + checksum_offset(p), 0, change, flags);
    if (p->v6) {
        bpf_skb_store_bytes(skb, p->l3 + offsetof(struct ipv6hdr, daddr), &listen->address, 16, 0);
    } else {
        bpf_skb_store_bytes(skb, p->l3 + offsetof(struct iphdr, daddr), &listen->address, 4, 0);
        bpf_l3_csum_replace(skb, p->l3 + offsetof(struct iphdr, check), 0, change, 0);
    }
    return probe->mode == MODE_TUNNEL ? wrap_probe(skb, p, probe) : TC_ACT_UNSPEC;
}

/* For a packet from a service's address. */
GLOBAL int receive_probe(struct xdp_md *context, const struct packet *p)
{
    if (!p)
        return 0;
    struct probe *probe =
        probe_find(p->destination_port, p->source_port, p->protocol, &p->destination);
    if (probe && probe->mode != MODE_LOCAL && probe->listen == (__u16)p->entry)
        translate(context, p, &probe->peer, p->source_port, true);
    return 0;
}

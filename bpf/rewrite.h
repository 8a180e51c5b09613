/* Writing headers, and mending checksums by the difference (RFC 1624). */
#pragma once

#include "lookup.h"

enum {
    HOP_LIMIT = 64,
    ECN_MASK = 3
};

/* What replacing `from` by `to` adds to a sum. */
INLINE __u32 sum_change(__u16 from, __u16 to)
{
    return (from ^ 0xffff) + to;
}

INLINE __u16 checksum_after(__u16 checksum, __u32 change)
{
    return ~sum_fold((checksum ^ 0xffff) + change);
}

/* The parts of an IP header that vary. */
struct ip_fields {
    const struct ip *source, *destination;
    __u32 address_sum; /* of both */
    __u32 payload;
    __u32 label; /* IPv6's flow label */
    __u8 protocol, traffic_class;
};

INLINE struct ip_fields ip_between(const struct ip *source, const struct ip *destination,
                                   __u32 payload, __u8 protocol)
{
    return (struct ip_fields){source,  destination, sum_of_ip(source) + sum_of_ip(destination),
                              payload, 0,           protocol};
}

/* `header` has room for the family's header. */
INLINE void write_ip(void *header, struct ip_fields fields, bool v6)
{
    if (v6) {
        struct ipv6hdr *ip = header;

        *(__be32 *)ip = bpf_htonl(6 << 28 | fields.traffic_class << 20 | (fields.label & 0xfffff));
        ip->payload_len = bpf_htons(fields.payload);
        ip->nexthdr = fields.protocol;
        ip->hop_limit = HOP_LIMIT;
        ipv6_addresses(header)[0] = *fields.source;
        ipv6_addresses(header)[1] = *fields.destination;
        return;
    }
    __u32 *words = header;
    __u32 first = 0x45 | fields.traffic_class << 8 | (__u32)bpf_htons(fields.payload + 20) << 16;
    __u32 second = bpf_htons(IP_DONT_FRAGMENT) << 16;
    __u32 third = HOP_LIMIT | fields.protocol << 8;
    __u32 sum = (first & 0xffff) + (first >> 16) + (second >> 16) + third;

    words[0] = first;
    words[1] = second;
    words[2] = third | (__u32)(__u16)~sum_fold(sum + fields.address_sum) << 16;
    words[3] = fields.source->word[0];
    words[4] = fields.destination->word[0];
}

INLINE __u8 traffic_class_of(const void *header, bool v6)
{
    return bpf_ntohs(*(const __be16 *)header) >> (v6 ? 4 : 0);
}

INLINE __u8 *hops_left(void *header, bool v6)
{
    return v6 ? &((struct ipv6hdr *)header)->hop_limit : &((struct iphdr *)header)->ttl;
}

INLINE bool may_fragment(const void *header, bool v6)
{
    return !v6 && !(((const struct iphdr *)header)->frag_off & bpf_htons(IP_DONT_FRAGMENT));
}

/* One side of a packet, as it should read. */
struct translation {
    const struct ip *address;
    __u32 address_change;
    __be16 port;
    bool of_source;
    __u8 hops; /* 1 if we forward it */
};

INLINE void translate_ip(void *header, struct translation to, bool v6)
{
    *hops_left(header, v6) -= to.hops;
    if (v6) {
        ipv6_addresses(header)[to.of_source ? 0 : 1] = *to.address;
        return;
    }
    struct iphdr *ip = header;
    *(to.of_source ? &ip->saddr : &ip->daddr) = to.address->word[0];
    ip->check = checksum_after(ip->check, to.address_change + sum_change(to.hops, 0));
}

/* Gives what the sum of the transport header changed by. A quoted one may lack its checksum. */
INLINE __u32 translate_transport(struct frame frame, const struct packet *p, struct translation to)
{
    __u32 offset = offsetof(struct tcphdr, check);
    __u32 port_change = 0;

    if (likely(p->shape < SHAPE_LATER_FRAGMENT)) {
        __be16 *port = frame_at(frame, p->l4 + (to.of_source ? 0 : 2), sizeof(*port));

        if (!port)
            return 0;
        port_change = sum_change(*port, to.port);
        *port = to.port;
    }
    if (unlikely(p->shape != SHAPE_WHOLE || p->protocol != IPPROTO_TCP))
        offset = checksum_offset(p);
    __u16 *checksum = offset ? frame_at(frame, p->l4 + offset, sizeof(*checksum)) : NULL;
    /* To UDP, 0 means that there is no checksum. */
    if (!checksum || (p->protocol == IPPROTO_UDP && !*checksum))
        return port_change;
    __u16 before = *checksum;
    __u16 after = checksum_after(before, to.address_change + port_change);
    *checksum = after || p->protocol != IPPROTO_UDP ? after : 0xffff;
    return port_change + sum_change(before, *checksum);
}

/* For the rare paths. Gives what the sum of the whole packet changed by, or -1. */
GLOBAL int translate(struct xdp_md *context, const struct packet *p, const struct ip *address,
                     __u32 port, int of_source)
{
    struct frame frame = FRAME(context);

    if (!p || !address)
        return -1;
    struct translation to = {
        address,
        sum_change(sum_of_ip(of_source ? &p->source : &p->destination), sum_of_ip(address)), port,
        of_source};
    void *header = frame_at(frame, p->l3, sizeof(struct iphdr));
    if (!header)
        return -1;
    if (!p->v6) {
        translate_ip(header, to, false);
        return sum_fold(translate_transport(frame, p, to));
    }
    if (header + sizeof(struct ipv6hdr) > frame.end)
        return -1;
    translate_ip(header, to, true);
    return sum_fold(translate_transport(frame, p, to) + to.address_change);
}

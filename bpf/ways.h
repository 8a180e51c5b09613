/*
 * Sorts packets among the shortcuts. Those that take a step have a program of their own, so that
 * the first one stays short.
 */
#pragma once

#include "shortcut.h"

enum shortcut {
    SHORTCUT_BARE,
    SHORTCUT_OPEN,
    SHORTCUT_STEP
};

INLINE bool has_plain_header(const struct iphdr *ip)
{
    return ip->ihl == 5 && !(ip->frag_off & bpf_htons(IP_MORE_FRAGMENTS | IP_FRAGMENT_OFFSET));
}

INLINE int sort_by_endpoint(struct xdp_md *context, struct frame frame, bool v6, __u8 protocol,
                            enum shortcut shortcut)
{
    struct packet p = {.plan = READ_ONCE(active_plan), .v6 = v6};
    struct own own;

    parse_plain_ip(frame.data + ETH_HLEN, &p, ETH_HLEN, v6);
    p.protocol = protocol;
    if (!parse_ports(frame, &p))
        return XDP_PASS;
    struct found destination = find_destination(&p, v6);
    if (likely(destination.entry & INDEX_IS_FRONTEND)) {
        if (unlikely(!find_own(&own)))
            return TAKE(WAY_LONG);
        p.now = bpf_jiffies64();
        as_request(&p, destination.entry, v6);
        if (shortcut == SHORTCUT_BARE)
            return shortcut_bare(context, frame, &p, destination.endpoint, own);
        return shortcut == SHORTCUT_OPEN
                   ? shortcut_open(context, frame, &p, destination.endpoint, own)
                   : shortcut_request(context, frame, &p, destination.endpoint, own);
    }
    struct found source = find_source(&p, v6);
    if (!(source.entry & INDEX_IS_NAT_TARGET))
        return destination.entry || (settings.one_way && source.entry) ? TAKE(WAY_LONG) : XDP_PASS;
    if (shortcut != SHORTCUT_STEP)
        return shortcut == SHORTCUT_BARE ? TAKE(WAY_STEPPING) : TAKE(WAY_LONG);
    if (unlikely(!find_own(&own)))
        return TAKE(WAY_LONG);
    p.now = bpf_jiffies64();
    as_reply(&p, source.entry, v6);
    return shortcut_reply(context, frame, &p, source.endpoint, own);
}

INLINE int sort_by_flags(struct xdp_md *context, struct frame frame, const void *header, bool v6)
{
    const struct tcphdr *tcp = header + ip_header_size(v6);
    __u8 flags = tcp_flags(tcp);

    if (likely(flags == TCP_ACK && tcp->doff >= 5 &&
               ip_length(header, v6) == ip_header_size(v6) + tcp->doff * 4))
        return sort_by_endpoint(context, frame, v6, IPPROTO_TCP, SHORTCUT_BARE);
    if (flags == TCP_SYN)
        return sort_by_endpoint(context, frame, v6, IPPROTO_TCP, SHORTCUT_OPEN);
    return TAKE(WAY_STEPPING);
}

INLINE int sort_by_protocol(struct xdp_md *context, struct frame frame, bool v6,
                            enum way_through way)
{
    __u32 size = ip_header_size(v6) + sizeof(struct tcphdr);
    void *header = frame_at(frame, ETH_HLEN, size);

    if (unlikely(!header || (way == WAY_FIRST && !v6 && !has_plain_header(header))))
        return TAKE(WAY_UNWRAPPING);
    frame.checked = ETH_HLEN + size;
    __u8 protocol = protocol_after(header, v6);
    if (likely(protocol == IPPROTO_TCP))
        return way == WAY_FIRST ? sort_by_flags(context, frame, header, v6)
                                : sort_by_endpoint(context, frame, v6, IPPROTO_TCP, SHORTCUT_STEP);
    if (protocol != IPPROTO_UDP)
        return TAKE(WAY_UNWRAPPING);
    if (way == WAY_STEPPING)
        return sort_by_endpoint(context, frame, v6, IPPROTO_UDP, SHORTCUT_STEP);
    /* Where replies are seen, most datagrams take a step. */
    return settings.one_way ? sort_by_endpoint(context, frame, v6, IPPROTO_UDP, SHORTCUT_BARE)
                            : TAKE(WAY_STEPPING);
}

/* Gives the verdict, or another way to take. */
INLINE int take_shortcut(struct xdp_md *context, enum way_through way)
{
    struct frame frame = FRAME(context);
    __be16 *type = frame_at(frame, offsetof(struct ethhdr, h_proto), sizeof(*type));

    if (unlikely(settings.vlans || !type))
        return TAKE(WAY_UNWRAPPING);
    if (likely(*type == ether_type(false)))
        return sort_by_protocol(context, frame, false, way);
    return *type == ether_type(true) ? sort_by_protocol(context, frame, true, way) : XDP_PASS;
}

INLINE int go_by(struct xdp_md *context, enum way_through way)
{
    int verdict = take_shortcut(context, way);

    if (likely(verdict >= 0))
        return verdict;
    if (way == WAY_FIRST && verdict == TAKE(WAY_STEPPING))
        bpf_tail_call_static(context, &ways, WAY_STEPPING);
    struct cpu_state *cpu = verdict == TAKE_LONG_WAY_TRACKED ? NULL : this_cpu();
    if (cpu)
        cpu->tracked.state = 0;
    if (way == WAY_FIRST && settings.unwraps && verdict == TAKE(WAY_UNWRAPPING))
        bpf_tail_call_static(context, &ways, WAY_UNWRAPPING);
    bpf_tail_call_static(context, &ways, WAY_LONG);
    return XDP_PASS;
}

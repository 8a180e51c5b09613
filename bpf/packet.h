/* Parsing: what a packet says, and what has been found out about it so far. */
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>
#include <linux/udp.h>

#include "maps.h"

enum {
    TCP_FIN = 0x01,
    TCP_SYN = 0x02,
    TCP_RST = 0x04,
    TCP_ACK = 0x10,
    TCP_SIZE_OFFSET = 12,
    TCP_FLAGS_OFFSET = 13,
    IP_DONT_FRAGMENT = 0x4000,
    IP_MORE_FRAGMENTS = 0x2000,
    IP_FRAGMENT_OFFSET = 0x1fff,
    VLAN_SIZE = 4,
    VLAN_ID_MASK = 0xfff,
    HEADER_SPACE = 4096, /* every offset is below this */
    MAX_EXTENSION_HEADERS = 6,
};

enum shape {
    SHAPE_WHOLE,
    SHAPE_FIRST_FRAGMENT,
    SHAPE_LATER_FRAGMENT, /* from here on: belongs to a flow, but has no ports of its own */
    SHAPE_ICMP_ERROR,
};

struct packet {
    struct ip source, destination;
    __be16 source_port, destination_port;
    __u16 l3, l4; /* offsets in the frame */
    __u32 length; /* from l3 on */
    __u8 v6, protocol, shape, from_server;
    __u32 seq, ack, payload;
    __u32 head; /* the first four bytes of the payload */
    __u32 now;  /* jiffies */
    __u8 flags; /* of TCP; UDP reads as a plain ACK */
    __u8 plan;
    __u16 vlan;
    __u32 entry; /* from the index */
    __u32 fragment_id;
    __u32 hash; /* of the client, for the table */
    int slot;   /* these three are its flow's */
    __u64 key, state;
};

/* What a stage tells the one that called it. */
enum outcome {
    GO_ON,
    LEAVE,
    DROPPED,
    REFUSE,
    AGAIN
};

struct frame {
    void *data, *end;
    __u32 checked; /* so many bytes are known to be there */
    /* The shortcuts are compiled with and without. With, they move `data` on by a tag's size. */
    bool has_vlans;
    void *start;
};

#define FRAME(context)                                        \
    ((struct frame){(void *)(long)READ_ONCE((context)->data), \
                    (void *)(long)READ_ONCE((context)->data_end)})

INLINE void *frame_at(struct frame frame, __u64 offset, __u32 size)
{
    void *start = frame.data + masked(offset, HEADER_SPACE);
    bool is_checked = __builtin_constant_p(offset) && offset + size <= frame.checked;

    if (!is_checked && unlikely(start + size > frame.end)) {
        /* Stays a branch: the verifier can't follow a check that the compiler has split in two. */
        __asm__ volatile("");
        return NULL;
    }
    __builtin_assume(start != NULL);
    return start;
}

/* The link header, with room for a tag. */
INLINE void *frame_start(struct frame frame)
{
    return frame.has_vlans ? frame.start : frame_at(frame, 0, ETH_HLEN + VLAN_SIZE);
}

INLINE __u32 frame_skipped(struct frame frame)
{
    return frame.has_vlans ? frame.data - frame.start : 0;
}

/* Lets the headers behind a tag have their usual offsets. The frame must have a link header. */
INLINE void frame_skip_tag(struct frame *frame, struct packet *p)
{
    frame->has_vlans = true;
    frame->start = frame->data;
    frame->data += masked(p->l3 - ETH_HLEN, 2 * VLAN_SIZE);
    OPAQUE(frame->data);
    p->l3 = ETH_HLEN;
}

INLINE __u32 ip_header_size(bool v6)
{
    return v6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr);
}

INLINE __be16 ether_type(bool v6)
{
    return v6 ? bpf_htons(ETH_P_IPV6) : bpf_htons(ETH_P_IP);
}

INLINE bool ip_equal(const struct ip *a, const struct ip *b, bool v6)
{
    return a->word[0] == b->word[0] && (!v6 || a->word[1] == b->word[1]);
}

/* By value: given a choice of pointers into it, the compiler would keep the packet in memory. */
INLINE struct ip client_address(const struct packet *p)
{
    __u64 source[] = {p->source.word[0], p->source.word[1]};
    __u64 destination[] = {p->destination.word[0], p->destination.word[1]};

    return (struct ip){
        {p->from_server ? destination[0] : source[0], p->from_server ? destination[1] : source[1]}};
}

INLINE __be16 client_port(const struct packet *p)
{
    return p->from_server ? p->destination_port : p->source_port;
}

INLINE bool is_syn(const struct packet *p)
{
    return (p->flags & (TCP_SYN | TCP_ACK | TCP_RST)) == TCP_SYN;
}

/* Gives the type of what follows the link header, or 0, and sets where that is. */
INLINE __be16 parse_link(struct frame frame, struct packet *p, bool has_vlans)
{
    __be16 *words = frame_at(frame, offsetof(struct ethhdr, h_proto), sizeof(*words) + VLAN_SIZE);

    p->l3 = ETH_HLEN;
    if (unlikely(!words))
        return 0;
    if (!has_vlans)
        return words[0];
    /* All ones or none. With a branch here, the verifier would go through all the rest twice. */
    __s64 tagged = (__s64)(words[0] ^ bpf_htons(ETH_P_8021Q)) - 1;

    OPAQUE(tagged);
    tagged >>= 63;
    OPAQUE(tagged);
    p->vlan = bpf_ntohs(words[1]) & VLAN_ID_MASK & tagged;
    p->l3 += VLAN_SIZE & tagged;
    return (words[2] & tagged) | (words[0] & ~tagged);
}

/* Gives the offset of the IP header, or 0 if there is none for us. */
INLINE __u32 parse_ethernet(struct frame frame, struct packet *p)
{
    __be16 type = parse_link(frame, p, settings.vlans);

    p->v6 = type == ether_type(true);
    return p->v6 || type == ether_type(false) ? p->l3 : 0;
}

INLINE __u8 protocol_after(const void *header, bool v6)
{
    return v6 ? ((const struct ipv6hdr *)header)->nexthdr
              : ((const struct iphdr *)header)->protocol;
}

INLINE __u32 ip_length(const void *header, bool v6)
{
    return v6 ? bpf_ntohs(((const struct ipv6hdr *)header)->payload_len) + sizeof(struct ipv6hdr)
              : bpf_ntohs(((const struct iphdr *)header)->tot_len);
}

/* Less those that change nothing. */
INLINE __u8 tcp_flags(const struct tcphdr *tcp)
{
    return ((const __u8 *)tcp)[TCP_FLAGS_OFFSET] & (TCP_FIN | TCP_SYN | TCP_RST | TCP_ACK);
}

/* The source, then the destination. Through the header's own type they would be moved in halves. */
INLINE struct ip *ipv6_addresses(void *header)
{
    return header + offsetof(struct ipv6hdr, saddr);
}

/* The fixed part of the header, as if nothing followed it but the transport's. */
INLINE void parse_plain_ip(void *header, struct packet *p, __u32 l3, bool v6)
{
    const struct iphdr *v4 = header;
    const struct ip *pair = ipv6_addresses(header);

    p->source = v6 ? pair[0] : (struct ip){{v4->saddr}};
    p->destination = v6 ? pair[1] : (struct ip){{v4->daddr}};
    p->protocol = protocol_after(header, v6);
    p->length = ip_length(header, v6);
    p->l3 = l3;
    p->l4 = l3 + ip_header_size(v6);
}

INLINE bool parse_ipv4(struct frame frame, struct packet *p, __u32 l3)
{
    struct iphdr *ip = frame_at(frame, l3, sizeof(*ip));

    if (!ip || ip->ihl < 5)
        return false;
    parse_plain_ip(ip, p, l3, false);
    p->l4 = l3 + ip->ihl * 4;
    if (unlikely(ip->frag_off & bpf_htons(IP_MORE_FRAGMENTS | IP_FRAGMENT_OFFSET))) {
        p->shape = ip->frag_off & bpf_htons(IP_FRAGMENT_OFFSET) ? SHAPE_LATER_FRAGMENT
                                                                : SHAPE_FIRST_FRAGMENT;
        p->fragment_id = ip->id;
    }
    return true;
}

INLINE bool is_extension(__u8 protocol)
{
    return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
           protocol == IPPROTO_FRAGMENT || protocol == IPPROTO_DSTOPTS;
}

/* Steps over one IPv6 extension header, given its first eight bytes. */
GLOBAL int skip_extension(struct packet *p, __u64 bytes)
{
    __u32 size = ((__u8)(bytes >> 8) + 1) * 8;

    if (!p)
        return LEAVE;
    /* With segments left, the destination is only a stop on the way. */
    if (p->protocol == IPPROTO_ROUTING && (__u8)(bytes >> 24))
        return LEAVE;
    if (p->protocol == IPPROTO_FRAGMENT) {
        p->shape =
            bpf_ntohs((__be16)(bytes >> 16)) >> 3 ? SHAPE_LATER_FRAGMENT : SHAPE_FIRST_FRAGMENT;
        p->fragment_id = bytes >> 32;
        size = 8;
    }
    p->protocol = (__u8)bytes;
    p->l4 += size;
    if (p->l4 >= HEADER_SPACE / 2)
        return LEAVE;
    return is_extension(p->protocol) && p->shape != SHAPE_LATER_FRAGMENT ? AGAIN : GO_ON;
}

INLINE bool parse_ipv6(struct frame frame, struct packet *p, __u32 l3)
{
    struct ipv6hdr *ip = frame_at(frame, l3, sizeof(*ip));

    if (!ip)
        return false;
    parse_plain_ip(ip, p, l3, true);
    if (likely(p->protocol == IPPROTO_TCP || !is_extension(p->protocol)))
        return true;
    for (int i = 0; i < MAX_EXTENSION_HEADERS; i++) {
        __u64 *header = frame_at(frame, p->l4, sizeof(*header));
        int outcome = header ? skip_extension(p, *header) : LEAVE;

        if (outcome != AGAIN)
            return outcome == GO_ON;
    }
    return false;
}

INLINE bool parse_ip(struct frame frame, struct packet *p, __u32 l3, bool v6)
{
    return v6 ? parse_ipv6(frame, p, l3) : parse_ipv4(frame, p, l3);
}

INLINE bool has_ports(const struct packet *p)
{
    return (p->protocol == IPPROTO_TCP || p->protocol == IPPROTO_UDP) &&
           p->shape != SHAPE_LATER_FRAGMENT;
}

INLINE bool parse_ports(struct frame frame, struct packet *p)
{
    struct udphdr *ports = frame_at(frame, p->l4, sizeof(*ports));

    if (!ports)
        return false;
    p->source_port = ports->source;
    p->destination_port = ports->dest;
    return true;
}

/* Sets the size of the payload, if the header is sound. */
INLINE bool parse_sizes(struct frame frame, struct packet *p)
{
    __u32 size = sizeof(struct udphdr);

    if (p->protocol == IPPROTO_TCP) {
        __u8 *tcp = frame_at(frame, p->l4, sizeof(struct tcphdr));

        if (unlikely(!tcp))
            return false;
        size = tcp[TCP_SIZE_OFFSET] >> 4 << 2;
        if (unlikely(size < sizeof(struct tcphdr)))
            return false;
    }
    p->payload = p->length - size - (p->l4 - p->l3);
    return likely((__s32)p->payload >= 0);
}

/* After parse_sizes: the sequence numbers, and how the payload begins. */
INLINE void parse_contents(struct frame frame, struct packet *p)
{
    struct tcphdr *tcp = p->protocol == IPPROTO_TCP ? frame_at(frame, p->l4, sizeof(*tcp)) : NULL;

    if (!tcp)
        return;
    p->seq = bpf_ntohl(tcp->seq);
    p->ack = bpf_ntohl(tcp->ack_seq);
    __u32 *head =
        p->payload ? frame_at(frame, p->l3 + p->length - p->payload, sizeof(*head)) : NULL;
    if (head)
        p->head = *head;
}

INLINE void parse_flags(struct frame frame, struct packet *p)
{
    struct tcphdr *tcp = p->protocol == IPPROTO_TCP ? frame_at(frame, p->l4, sizeof(*tcp)) : NULL;

    p->flags = tcp ? tcp_flags(tcp) : TCP_ACK;
}

/* The rest of the TCP or UDP header, read only once the packet is known to be ours. */
INLINE bool parse_segment(struct frame frame, struct packet *p)
{
    parse_flags(frame, p);
    if (!parse_sizes(frame, p))
        return false;
    parse_contents(frame, p);
    return true;
}

/* Where the checksum lies that covers the addresses, from l4; 0 if there is none. */
INLINE __u32 checksum_offset(const struct packet *p)
{
    if (p->shape == SHAPE_ICMP_ERROR)
        return p->v6 ? 2 : 0;
    if (p->shape == SHAPE_LATER_FRAGMENT)
        return 0;
    return p->protocol == IPPROTO_TCP ? offsetof(struct tcphdr, check)
                                      : offsetof(struct udphdr, check);
}

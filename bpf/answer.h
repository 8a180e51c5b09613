/* Turns a packet into the reset or ICMP error that answers it. No answer is larger than needed. */
#pragma once

#include "count.h"
#include "rewrite.h"

enum complaint {
    COMPLAIN_REFUSED,
    COMPLAIN_TOO_BIG,
    COMPLAIN_NO_HOPS
};

enum {
    PROTOCOL_ICMP6 = 58,
    ICMP_UNREACHABLE = 3,
    ICMP_PORT_UNREACHABLE = 3,
    ICMP_FRAGMENTATION_NEEDED = 4,
    ICMP_TIME_EXCEEDED = 11,
    ICMP_PARAMETER_PROBLEM = 12,
    ICMP6_UNREACHABLE = 1,
    ICMP6_PORT_UNREACHABLE = 4,
    ICMP6_TOO_BIG = 2,
    ICMP6_TIME_EXCEEDED = 3,
    ICMP6_PARAMETER_PROBLEM = 4,
    QUOTE_SIZE = 128,
};

struct icmp {
    __u8 type, code;
    __u16 checksum;
    __be32 detail;
};

struct answer {
    __u8 ip[sizeof(struct ipv6hdr)];
    union {
        struct tcphdr tcp;
        struct {
            struct icmp icmp;
            __u8 quote[QUOTE_SIZE];
        };
    };
};

INLINE __u8 icmp_protocol(bool v6)
{
    return v6 ? PROTOCOL_ICMP6 : IPPROTO_ICMP;
}

INLINE struct answer *answer_begin(void)
{
    struct cpu_state *cpu = this_cpu();

    if (!cpu)
        return NULL;
    _Static_assert(sizeof(struct answer) <= sizeof(cpu->scratch), "an answer is built there");
    __builtin_memset(cpu->scratch, 0, sizeof(struct answer));
    return (struct answer *)cpu->scratch;
}

/* Keeps the link header. A frame grows at its head: on veth and in generic mode it has no tail. */
GLOBAL int resize_frame(struct xdp_md *context, int change)
{
    __u8 link[ETH_HLEN + VLAN_SIZE];

    if (change <= 0)
        return (int)bpf_xdp_adjust_tail(context, change);
    return bpf_xdp_load_bytes(context, 0, link, sizeof(link)) ||
           bpf_xdp_adjust_head(context, -change) ||
           bpf_xdp_store_bytes(context, 0, link, sizeof(link));
}

/* Sends the `size` bytes of the answer's body back the way the packet came. */
GLOBAL int answer_send(struct xdp_md *context, const struct packet *p, struct answer *answer,
                       __u32 protocol, __u64 size)
{
    if (!p || !answer)
        return XDP_DROP;
    size = masked(size - sizeof(struct icmp) - 1, QUOTE_SIZE) + sizeof(struct icmp) + 1;
    struct ip_fields ip = ip_between(&p->destination, &p->source, size, protocol);
    __u32 sum = protocol == IPPROTO_ICMP ? 0 : ip.address_sum + bpf_htons(protocol + size);
    __u16 checksum = ~sum_fold(
        bpf_csum_diff(NULL, 0, (__be32 *)&answer->icmp, sizeof(struct icmp) + QUOTE_SIZE, sum));
    if (protocol == IPPROTO_TCP)
        answer->tcp.check = checksum;
    else
        answer->icmp.checksum = checksum;
    write_ip(answer->ip, ip, p->v6);

    __u32 body = p->l3 + ip_header_size(p->v6);
    if (resize_frame(context, (int)(body + size - bpf_xdp_get_buff_len(context))) ||
        bpf_xdp_store_bytes(context, p->l3, answer->ip, ip_header_size(p->v6)) ||
        bpf_xdp_store_bytes(context, body, &answer->icmp, size))
        return XDP_DROP;
    __u16 *macs = frame_at(FRAME(context), 0, ETH_HLEN);
    if (!macs)
        return XDP_DROP;
    for (int i = 0; i < 3; i++) {
        __u16 word = macs[i];

        macs[i] = macs[i + 3];
        macs[i + 3] = word;
    }
    return XDP_TX;
}

INLINE struct icmp icmp_for(enum complaint complaint, bool v6)
{
    if (complaint == COMPLAIN_NO_HOPS)
        return (struct icmp){v6 ? ICMP6_TIME_EXCEEDED : ICMP_TIME_EXCEEDED};
    if (complaint == COMPLAIN_TOO_BIG)
        return v6 ? (struct icmp){ICMP6_TOO_BIG}
                  : (struct icmp){ICMP_UNREACHABLE, ICMP_FRAGMENTATION_NEEDED};
    return v6 ? (struct icmp){ICMP6_UNREACHABLE, ICMP6_PORT_UNREACHABLE}
              : (struct icmp){ICMP_UNREACHABLE, ICMP_PORT_UNREACHABLE};
}

GLOBAL int answer_with_icmp(struct xdp_md *context, const struct packet *p, __u32 complaint,
                            __u32 mtu)
{
    struct answer *answer = answer_begin();

    if (!p || !answer || p->shape == SHAPE_ICMP_ERROR ||
        (p->shape == SHAPE_LATER_FRAGMENT && !p->v6))
        return XDP_DROP;
    __u64 quoted = masked(at_most(p->length, QUOTE_SIZE) - 1, QUOTE_SIZE) + 1;
    if (bpf_xdp_load_bytes(context, p->l3, answer->quote, quoted))
        return XDP_DROP;
    answer->icmp = icmp_for(complaint, p->v6);
    answer->icmp.detail = bpf_htonl(mtu);
    return answer_send(context, p, answer, icmp_protocol(p->v6), sizeof(struct icmp) + quoted);
}

/* As a host with no listener would. */
GLOBAL int answer_with_refusal(struct xdp_md *context, const struct packet *p)
{
    if (!p || p->flags & TCP_RST)
        return XDP_DROP;
    if (p->protocol == IPPROTO_UDP)
        return answer_with_icmp(context, p, COMPLAIN_REFUSED, 0);
    struct answer *answer = answer_begin();
    if (!answer)
        return XDP_DROP;
    answer->tcp.source = p->destination_port;
    answer->tcp.dest = p->source_port;
    answer->tcp.doff = sizeof(answer->tcp) / 4;
    answer->tcp.rst = 1;
    if (p->flags & TCP_ACK) {
        answer->tcp.seq = bpf_htonl(p->ack);
    } else {
        answer->tcp.ack = 1;
        answer->tcp.ack_seq = bpf_htonl(p->seq + p->payload + 1);
    }
    return answer_send(context, p, answer, IPPROTO_TCP, sizeof(answer->tcp));
}

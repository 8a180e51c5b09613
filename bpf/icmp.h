/* An ICMP error goes to whoever sent the packet that it quotes, and quotes it as they sent it. */
#pragma once

#include "admit.h"
#include "probe.h"

enum {
    LEAST_TUNNEL_MTU = 1280
};

INLINE bool is_error(const struct icmp *icmp, bool v6)
{
    if (v6)
        return icmp->type >= ICMP6_UNREACHABLE && icmp->type <= ICMP6_PARAMETER_PROBLEM;
    return icmp->type == ICMP_UNREACHABLE || icmp->type == ICMP_TIME_EXCEEDED ||
           icmp->type == ICMP_PARAMETER_PROBLEM;
}

GLOBAL int parse_inner(struct xdp_md *context, struct packet *inner, __u32 offset)
{
    struct frame frame = FRAME(context);

    if (!inner || !parse_ip(frame, inner, offset, inner->v6))
        return false;
    return !has_ports(inner) || parse_ports(frame, inner);
}

INLINE bool requote(struct xdp_md *context, const struct packet *p, const struct packet *quoted,
                    const struct ip *address, __be16 port, bool of_source)
{
    int change = translate(context, quoted, address, port, of_source);
    struct icmp *icmp = frame_at(FRAME(context), p->l4, sizeof(*icmp));

    if (change < 0 || !icmp)
        return false;
    icmp->checksum = checksum_after(icmp->checksum, change);
    return true;
}

/* A narrow hop inside a tunnel: the next packet that is too big gets its own error. */
INLINE void learn_path_mtu(const struct packet *quoted, struct icmp icmp)
{
    struct icmp too_big = icmp_for(COMPLAIN_TOO_BIG, quoted->v6);
    __u32 mtu = (__u16)bpf_ntohl(icmp.detail);
    __u32 entry =
        find_endpoint(quoted, &quoted->destination, endpoint_tag(0, PROTOCOL_HOP, quoted->v6));
    struct endpoint_slot *far_end = endpoint_at(entry);

    if (!entry || icmp.type != too_big.type || icmp.code != too_big.code ||
        !ip_equal(&far_end->source, &quoted->source, true) || mtu >= quoted->length)
        return;
    mtu = mtu > LEAST_TUNNEL_MTU ? mtu : LEAST_TUNNEL_MTU;
    bool is_news = mtu < path_mtu_to(far_end, quoted->now);

    far_end->path_mtu = mtu;
    far_end->path_mtu_learned = quoted->now;
    if (is_news)
        end_route_period();
}

INLINE void mend_probe_error(struct xdp_md *context, const struct packet *p,
                             const struct packet *quoted)
{
    struct probe *probe = probe_find(quoted->source_port, quoted->destination_port,
                                     quoted->protocol, &quoted->source);

    if (!probe || probe->mode == MODE_LOCAL || probe->listen != (__u16)quoted->entry)
        return;
    if (requote(context, p, quoted, &probe->peer, quoted->destination_port, false))
        translate(context, p, &probe->peer, 0, true);
}

/* Finds the quoted packet's flow. A reply was quoted as the client saw it, a request as sent on. */
INLINE bool find_quoted_flow(struct packet *quoted)
{
    __u8 protocol = quoted->protocol;
    bool v6 = quoted->v6;

    quoted->entry =
        find_endpoint(quoted, &quoted->source, endpoint_tag(quoted->source_port, protocol, v6));
    if (quoted->entry & INDEX_IS_FRONTEND) {
        quoted->from_server = true;
        set_key(quoted, &quoted->destination, quoted->destination_port, quoted->entry, v6);
    } else {
        quoted->entry = find_endpoint(quoted, &quoted->destination,
                                      endpoint_tag(quoted->destination_port, protocol, v6));
        if (!(quoted->entry & INDEX_IS_NAT_TARGET))
            return false;
        set_key(quoted, &quoted->source, quoted->source_port, 0, v6);
    }
    return follow_flow(quoted) == GO_ON && flow_die(quoted->state) &&
           !flow_is_in(quoted->state, MODE_LOCAL);
}

/* Gives GO_ON if the packet is now ready to be forwarded as one of its flow's own. */
GLOBAL int resolve_icmp(struct xdp_md *context, struct packet *p)
{
    struct icmp *header = p ? frame_at(FRAME(context), p->l4, sizeof(*header)) : NULL;

    if (!p || !header || !is_error(header, p->v6))
        return LEAVE;
    struct icmp icmp = *header;
    struct packet quoted = {.v6 = p->v6, .plan = p->plan, .now = p->now};

    p->shape = SHAPE_ICMP_ERROR;
    if (!parse_inner(context, &quoted, p->l4 + sizeof(icmp)) ||
        !ip_equal(&quoted.source, &p->destination, true) || !is_addressed_to_us(context, p))
        return LEAVE;
    if (quoted.protocol == IPPROTO_IPIP || quoted.protocol == IPPROTO_IPV6)
        learn_path_mtu(&quoted, icmp);
    if (!has_ports(&quoted))
        return LEAVE;
    if (!find_quoted_flow(&quoted)) {
        if (settings.one_way && quoted.entry & INDEX_IS_FRONTEND && !quoted.from_server)
            mend_probe_error(context, p, &quoted);
        return LEAVE;
    }
    p->key = quoted.key;
    p->state = quoted.state;
    p->from_server = !quoted.from_server;
    count_event(EVENT_ICMP);
    if (!flow_is_in(p->state, MODE_NAT))
        return GO_ON;
    struct endpoint_slot *target = endpoint_at(flow_target(p->state));
    struct endpoint_slot *sent_as = p->from_server ? dialled_endpoint(p) : target;
    if (!requote(context, p, &quoted, &sent_as->address, endpoint_port(sent_as), !p->from_server))
        return drop(p, DROP_MALFORMED);
    /* A router behind the box stays hidden: its error leaves like one of the target's. */
    if (p->from_server) {
        translate(context, p, &target->address, 0, true);
        p->source = target->address;
    }
    return GO_ON;
}

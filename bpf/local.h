/* Local mode after XDP: handing a connection to its die's socket, and watching the replies. */
#pragma once

#include "admit.h"
#include "peek.h"
#include "probe.h"
#include "stream.h"

/* Gives the listener that the packet's flow belongs to, or 0. */
GLOBAL int find_listener(struct packet *p)
{
    if (!p)
        return 0;
    p->entry = find_destination(p, p->v6).entry;
    if (!(p->entry & INDEX_IS_FRONTEND))
        return 0;
    set_key(p, &p->source, p->source_port, p->entry, p->v6);
    if (!flow_at_home(p, &p->source, p->v6, false) && follow_flow(p) != GO_ON)
        return 0;
    return flow_is_in(p->state, MODE_LOCAL) ? (int)flow_target(p->state) : 0;
}

/*
 * Listeners to try in turn when a server has exited and the daemon doesn't know yet, or 0. The
 * order is the same for a SYN and for the ACK of its cookie.
 */
GLOBAL int substitute(const struct packet *p, __u32 attempt)
{
    if (!p)
        return 0;
    const struct frontend *frontend = frontend_of(p);

    if (attempt >= frontend->member_count)
        return 0;
    __u32 position = ((__u32)(placement_hash(p, true) >> 40) + attempt) % frontend->member_count;
    return (int)flow_target(identity_at(p, service_of(p), position, 0));
}

INLINE bool assign(struct bpf_sk_lookup *context, __u32 listener)
{
    struct bpf_sock *socket = bpf_map_lookup_elem(&listeners, &listener);

    if (!socket)
        return false;
    long failed = bpf_sk_assign(context, socket, BPF_SK_LOOKUP_F_NO_REUSEPORT);
    bpf_sk_release(socket);
    return !failed;
}

INLINE struct ip ip_from_words(__u32 first, __u32 second, __u32 third, __u32 fourth)
{
    return (struct ip){{first | (__u64)second << 32, third | (__u64)fourth << 32}};
}

#define IP_FROM(words)                                                                 \
    ip_from_words(READ_ONCE((words)[0]), READ_ONCE((words)[1]), READ_ONCE((words)[2]), \
                  READ_ONCE((words)[3]))

INLINE void parse_lookup(const struct bpf_sk_lookup *context, struct packet *p)
{
    p->v6 = context->family == FAMILY_V6;
    p->protocol = context->protocol;
    p->source_port = context->remote_port;
    p->destination_port = bpf_htons(context->local_port);
    if (p->v6) {
        p->source = IP_FROM(context->remote_ip6);
        p->destination = IP_FROM(context->local_ip6);
    } else {
        p->source.word[0] = READ_ONCE(context->remote_ip4);
        p->destination.word[0] = READ_ONCE(context->local_ip4);
    }
}

INLINE int deliver(struct bpf_sk_lookup *context, struct packet *p)
{
    if (ip_equal(&p->source, &p->destination, true)) {
        struct probe *probe =
            probe_find(p->source_port, p->destination_port, p->protocol, &p->source);

        /* A check must not pass by reaching another member of the group. */
        if (probe && probe->mode == MODE_LOCAL)
            return assign(context, probe->target) ? SK_PASS : SK_DROP;
    }
    __u32 id = find_listener(p);
    struct endpoint_slot *listener = endpoint_at(id);

    if (!id || listener->by_lookup || assign(context, id))
        return SK_PASS;
    count_fallback(p, FALLBACK_NO_LISTENER);
    for (__u32 i = 0; i < CHOICE_SAMPLES; i++) {
        if (assign(context, substitute(p, i)))
            break;
    }
    return SK_PASS;
}

INLINE struct bpf_sock *lookup_socket(struct __sk_buff *skb, const struct packet *p,
                                      const struct ip *address, __be16 port, __be16 remote_port)
{
    struct bpf_sock_tuple tuple = {};

    if (!p->v6) {
        tuple.ipv4 = (typeof(tuple.ipv4)){p->source.word[0], address->word[0], remote_port, port};
        return bpf_skc_lookup_tcp(skb, &tuple, sizeof(tuple.ipv4), BPF_F_CURRENT_NETNS, 0);
    }
    __builtin_memcpy(tuple.ipv6.saddr, &p->source, sizeof(p->source));
    __builtin_memcpy(tuple.ipv6.daddr, address, sizeof(*address));
    tuple.ipv6.sport = remote_port;
    tuple.ipv6.dport = port;
    return bpf_skc_lookup_tcp(skb, &tuple, sizeof(tuple.ipv6), BPF_F_CURRENT_NETNS, 0);
}

GLOBAL int assign_by_address(struct __sk_buff *skb, const struct packet *p, __u32 id)
{
    struct endpoint_slot *listener = endpoint_at(id);

    if (!p || !listener->by_lookup)
        return false;
    bool bound = listener->address.word[0] | listener->address.word[1];
    struct bpf_sock *socket = lookup_socket(skb, p, bound ? &listener->address : &p->destination,
                                            endpoint_port(listener), 0);
    if (!socket)
        return false;
    long failed = bpf_sk_assign(skb, socket, 0);
    bpf_sk_release(socket);
    return !failed;
}

INLINE bool has_connection(struct __sk_buff *skb, const struct packet *p)
{
    struct bpf_sock *socket =
        lookup_socket(skb, p, &p->destination, p->destination_port, p->source_port);

    if (!socket)
        return false;
    __u32 state = socket->state;
    bpf_sk_release(socket);
    return state != BPF_TCP_LISTEN && !(state == BPF_TCP_TIME_WAIT && is_syn(p));
}

/* An MPTCP listener is found by its own address. With SYN cookies, any packet may be the first. */
GLOBAL int assign_by_lookup(struct __sk_buff *skb, struct packet *p)
{
    if (!p || p->protocol != IPPROTO_TCP)
        return 0;
    __u32 id = find_listener(p);
    struct endpoint_slot *listener = endpoint_at(id);

    if (!listener->by_lookup || has_connection(skb, p) || assign_by_address(skb, p, id))
        return 0;
    if (is_syn(p))
        count_fallback(p, FALLBACK_NO_LISTENER);
    for (__u32 i = 0; i < CHOICE_SAMPLES; i++) {
        if (assign_by_address(skb, p, substitute(p, i)))
            break;
    }
    return 0;
}

/* For a packet that leaves from a listen address. */
INLINE void watch_reply(struct __sk_buff *skb, struct packet *p, bool v6)
{
    p->from_server = true;
    p->now = bpf_jiffies64();
    set_key(p, &p->destination, p->destination_port, p->entry, v6);
    /* The IP header can't hold the length of the largest offloaded packets. */
    p->length = skb->len - p->l3;
    if (!parse_segment(FRAME(skb), p))
        return;
    fetch_notes(p);
    struct flow *flow = flow_at_home(p, &p->destination, v6, false) ?: flow_seek(p);
    struct flow_notes *notes = notes_at(p->slot);
    struct own own;

    if (!flow || !notes || !find_own(&own) || !flow_is_in(p->state, MODE_LOCAL))
        return;
    count_packet(p, own.counters, true);
    if ((p->state & FLOW_DIALECT) == FLOW_HTTP2 && p->payload >= sizeof(p->head))
        bpf_skb_load_bytes(skb, skb->len - p->payload, &p->head, sizeof(p->head));
    if (p->flags == TCP_ACK && takes_plain_steps(p->state) &&
        take_plain_step(p, flow, notes, own, dialled_endpoint(p), false))
        return;
    track(p, false);
}

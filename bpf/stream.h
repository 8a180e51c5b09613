/* Most packets are in mid-stream, where a part of a step will do, or none. */
#pragma once

#include "track.h"

enum {
    NOTED_STRETCH = RESET_WINDOW
};

/* Whether the flow's plain ACKs and datagrams may go by take_plain_step. */
INLINE bool takes_plain_steps(__u64 state)
{
    return (state & (FLOW_COURSE | FLOW_TWIN | FLOW_MOVING)) == FLOW_OPEN;
}

/* What is left of take_step for them. False if the flow's state has changed meanwhile. */
INLINE bool take_plain_step(const struct packet *p, struct flow *flow, struct flow_notes *notes,
                            struct own own, const struct endpoint_slot *dialled, bool blind)
{
    struct step step = {p->state, notes->client_seq, notes->server_seq};

    if (p->from_server) {
        if (p->payload || p->protocol == IPPROTO_UDP)
            server_spoke(&step, p->payload, p->protocol == IPPROTO_UDP ? 0 : p->head, p->now);
        note_server_numbers(&step, p);
        step.state |= FLOW_SEEN_REPLY;
    } else if (p->protocol == IPPROTO_UDP) {
        if (mode_sees_replies(step.state))
            begin_request(&step, p->now / dialled->epoch);
    } else if (!blind || infer_reply(&step, p)) {
        client_bytes(&step, p, p->now / dialled->epoch, blind);
    }
    return commit_step(p, &step, flow, notes, own, p->state, blind);
}

/*
 * A bare packet takes no step, and so needs no notes. This much its header tells: it is a client's
 * mere ACK, a datagram that may have no reply to wait for, or from the middle of a long reply.
 * The numbers of the last are noted once in each stretch, and at the end of each write.
 */
INLINE bool may_be_bare(struct frame frame, const struct packet *p)
{
    if (p->protocol == IPPROTO_UDP)
        return !p->from_server && settings.one_way;
    if (!p->from_server)
        return !p->payload;
    struct tcphdr *tcp = frame_at(frame, p->l4, sizeof(*tcp));

    return tcp && !tcp->psh && p->payload &&
           bpf_ntohl(tcp->seq) % NOTED_STRETCH + p->payload < NOTED_STRETCH;
}

/* And this much its flow does. */
INLINE bool is_bare(const struct packet *p)
{
    __u64 course = FLOW_COURSE | FLOW_TWIN;

    if (p->from_server)
        return (p->state & (course | FLOW_PENDING | FLOW_SEEN_REPLY)) ==
               (FLOW_OPEN | FLOW_SEEN_REPLY);
    if (p->protocol == IPPROTO_UDP)
        return (p->state & course) == FLOW_OPEN && !mode_sees_replies(p->state);
    /* Where replies are not seen, an ACK may stand for the answer. */
    return likely((p->state & course) == FLOW_OPEN) &&
           (likely(!(p->state & FLOW_PENDING)) || !misses_replies(p->state));
}

/*
 * What each packet does to a connection. A client's segment can end a flow only if its sequence
 * numbers fit, which somebody off the path can't know.
 */
#pragma once

#include "lookup.h"
#include "request.h"

enum {
    RESET_WINDOW = 1 << 16,
    LOSS_WINDOW = 1 << 20,   /* how much of a stream may be lost on its way here */
    FLIGHT_WINDOW = 1 << 24, /* how much may be sent and not yet acknowledged */
};

INLINE __u64 phase_of(const struct step *step)
{
    return step->state & FLOW_PHASE;
}

INLINE void enter_phase(struct step *step, __u64 phase)
{
    step->state = (step->state & ~FLOW_PHASE) | phase;
    if (phase == FLOW_CLOSED)
        stop_waiting(step);
}

INLINE bool within(__u32 seq, __u32 expected, __u32 window)
{
    return seq - expected + window <= 2 * window;
}

INLINE bool misses_replies(__u64 state)
{
    return !(state & FLOW_SEEN_REPLY) && !flow_is_in(state, MODE_NAT);
}

INLINE void server_reset(struct step *step, const struct packet *p)
{
    __u64 state = step->state;

    if (phase_of(step) == FLOW_CLOSED)
        return;
    if (state & FLOW_SEEN_REPLY) {
        /* During a handshake, a forged ACK draws a reset that leaves the handshake standing. */
        if (phase_of(step) == FLOW_OPENING || !within(p->seq, step->server_seq, FLIGHT_WINDOW))
            return;
    }
    if (state & FLOW_PENDING && !(state & FLOW_CLIENT_FIN))
        step->did |= DID_FAIL;
    enter_phase(step, FLOW_CLOSED);
}

INLINE void server_finished(struct step *step)
{
    if ((step->state & (FLOW_PENDING_FULLY | FLOW_CLIENT_FIN)) == FLOW_PENDING_FULLY)
        step->did |= DID_FAIL;
    stop_waiting(step);
    step->state |= FLOW_SERVER_FIN;
    if (step->state & FLOW_CLIENT_FIN)
        enter_phase(step, FLOW_CLOSED);
}

INLINE void note_server_numbers(struct step *step, const struct packet *p)
{
    step->client_seq = p->ack;
    step->server_seq = p->seq + p->payload + !!(p->flags & (TCP_SYN | TCP_FIN));
}

INLINE void server_segment(struct step *step, const struct packet *p)
{
    bool fits = !(step->state & FLOW_SEEN_REPLY) || within(p->seq, step->server_seq, FLIGHT_WINDOW);

    if (p->flags & TCP_SYN) {
        /* The client has reused its port, and the server has accepted that. */
        if (phase_of(step) != FLOW_OPENING && p->seq + 1 != step->server_seq)
            step->state =
                (step->state & (FLOW_IDENTITY | FLOW_TWIN | FLOW_SPILLED) & ~FLOW_ADOPTED) |
                FLOW_OPENING;
    } else if (phase_of(step) == FLOW_CLOSED) {
        /* A bare ACK is how a server challenges a reset that was close but not exact. */
        if (step->state & FLOW_CLIENT_RESET && p->flags == TCP_ACK && !p->payload)
            enter_phase(step, FLOW_OPEN);
    } else {
        if (p->payload) {
            enter_phase(step, FLOW_OPEN);
            server_spoke(step, p->payload, p->head, p->now);
        }
        if (p->flags & TCP_FIN && fits)
            server_finished(step);
    }
    if (phase_of(step) != FLOW_CLOSED)
        step->state &= ~FLOW_CLIENT_RESET;
    note_server_numbers(step, p);
}

INLINE void step_server(struct step *step, const struct packet *p)
{
    if (p->protocol == IPPROTO_UDP)
        server_spoke(step, p->payload, 0, p->now);
    else if (p->flags & TCP_RST)
        server_reset(step, p);
    else
        server_segment(step, p);
    step->state |= FLOW_SEEN_REPLY;
}

INLINE bool fits_unseen_replies(const struct step *step, const struct packet *p)
{
    return likely(p->seq == step->client_seq) || p->ack == step->server_seq ||
           (within(p->seq, step->client_seq, LOSS_WINDOW) &&
            within(p->ack, step->server_seq, FLIGHT_WINDOW));
}

INLINE bool infer_handshake(struct step *step, const struct packet *p)
{
    /* The same stray packet twice proves nothing. */
    bool advances =
        (__s32)(p->seq - step->client_seq) > 0 || (__s32)(p->ack - step->server_seq) > 0;

    if (fits_unseen_replies(step, p) && (!(step->state & FLOW_ADOPTED) || advances))
        enter_phase(step, FLOW_OPEN);
    step->client_seq = p->seq;
    step->server_seq = p->ack;
    return phase_of(step) == FLOW_OPEN;
}

/* With no replies to go by, an advance of the client's ACK number stands for one. */
INLINE bool infer_reply(struct step *step, const struct packet *p)
{
    __s32 received = (__s32)(p->ack - step->server_seq);

    if (unlikely(!fits_unseen_replies(step, p)))
        return false;
    /* Bare ACKs go unnoted while nothing is pending, so the number may have come round since. */
    if (received > 0 || (p->seq == step->client_seq && !(step->state & FLOW_PENDING))) {
        step->server_seq = p->ack;
        server_spoke(step, received, 0, p->now);
    }
    return true;
}

INLINE void client_reset(struct step *step, const struct packet *p)
{
    __u32 window = misses_replies(step->state) ? 1 : RESET_WINDOW;

    if (phase_of(step) == FLOW_CLOSED || p->seq - step->client_seq + 1 > window)
        return;
    if (phase_of(step) == FLOW_OPEN && !(step->state & (FLOW_SERVER_FIN | FLOW_CLIENT_FIN)))
        step->state |= FLOW_CLIENT_RESET;
    enter_phase(step, FLOW_CLOSED);
}

/* False for a segment that lies outside the stream. */
INLINE bool client_bytes(struct step *step, const struct packet *p, __u32 full_epoch, bool blind)
{
    __u32 end = p->seq + p->payload + (p->flags & TCP_FIN);

    if (unlikely(end - step->client_seq > FLIGHT_WINDOW))
        return false;
    /* Bytes that the server already has are a retransmission, not a request. */
    if (end != step->client_seq)
        client_spoke(step, p, full_epoch);
    if (blind)
        step->client_seq = end;
    return true;
}

INLINE void client_segment(struct step *step, const struct packet *p, __u32 full_epoch)
{
    bool blind = misses_replies(step->state);

    if (blind &&
        !(phase_of(step) == FLOW_OPENING ? infer_handshake(step, p) : infer_reply(step, p)))
        return;
    if (phase_of(step) == FLOW_OPENING) {
        if (!(step->state & FLOW_SEEN_REPLY) || p->ack != step->server_seq)
            return;
        enter_phase(step, FLOW_OPEN);
    }
    if (!client_bytes(step, p, full_epoch, blind))
        return;
    if (p->flags & TCP_FIN)
        step->state |= FLOW_CLIENT_FIN;
    if (step->state & FLOW_CLIENT_FIN &&
        (blind ? !(step->state & FLOW_PENDING_FULLY) : step->state & FLOW_SERVER_FIN))
        enter_phase(step, FLOW_CLOSED);
}

INLINE bool mode_sees_replies(__u64 state)
{
    return flow_is_in(state, MODE_NAT) || flow_is_in(state, MODE_LOCAL);
}

/* A datagram after a reply shows a real client, or where none is seen, any second one. */
INLINE void client_datagram(struct step *step, __u32 full_epoch)
{
    bool sees_replies = mode_sees_replies(step->state);

    if (!sees_replies || step->state & FLOW_SEEN_REPLY)
        enter_phase(step, FLOW_OPEN);
    if (sees_replies)
        begin_request(step, full_epoch);
}

/* A flow that is seen from its start is pending at once. */
INLINE struct step first_step(const struct packet *p)
{
    struct step step = {p->state};

    if (p->state & FLOW_ADOPTED)
        return step;
    if (p->protocol == IPPROTO_UDP && mode_sees_replies(p->state))
        begin_request(&step, p->now / dialled_endpoint(p)->epoch);
    else
        become_pending(&step, FLOW_PENDING_BRIEFLY, p->now / settings.brief_epoch);
    return step;
}

INLINE void step_client(struct step *step, const struct packet *p, __u32 full_epoch, bool first)
{
    if (p->protocol == IPPROTO_UDP)
        client_datagram(step, full_epoch);
    else if (p->flags & TCP_RST)
        client_reset(step, p);
    else if (is_syn(p) && first)
        client_spoke(step, p, full_epoch); /* TCP Fast Open */
    else if ((p->flags & (TCP_SYN | TCP_ACK)) == TCP_ACK && phase_of(step) != FLOW_CLOSED)
        client_segment(step, p, full_epoch);
}

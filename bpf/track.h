/*
 * Follows a connection through its packets. A client's segment can end a flow only if its sequence
 * numbers fit, which somebody off the path can't know.
 */
#pragma once

#include "clock.h"
#include "request.h"
#include "table.h"

enum {
    RESET_WINDOW = 1 << 16,
    LOSS_WINDOW = 1 << 20,   /* how much of a stream may be lost on its way here */
    FLIGHT_WINDOW = 1 << 24, /* how much may be sent and not yet acknowledged */
    TRACK_ATTEMPTS = 3,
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
    return !(state & FLOW_SEEN_REPLY) && flow_mode(state) != MODE_NAT;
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
    step->client_seq = p->ack;
    step->server_seq = p->seq + p->payload + !!(p->flags & (TCP_SYN | TCP_FIN));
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

/* With no replies to go by, an advance of the client's ACK number stands for one. */
INLINE bool infer_reply(struct step *step, const struct packet *p)
{
    __s32 sent = (__s32)(p->seq - step->client_seq);
    __s32 received = (__s32)(p->ack - step->server_seq);
    bool fits = !sent || !received ||
                (within(p->seq, step->client_seq, LOSS_WINDOW) &&
                 within(p->ack, step->server_seq, FLIGHT_WINDOW));

    if (phase_of(step) == FLOW_OPENING) {
        /* The same stray packet twice proves nothing. */
        if (fits && (!(step->state & FLOW_ADOPTED) || sent > 0 || received > 0))
            enter_phase(step, FLOW_OPEN);
        step->client_seq = p->seq;
        step->server_seq = p->ack;
        return phase_of(step) == FLOW_OPEN;
    }
    /* Bare ACKs go unnoted while nothing is pending, so the number may have come round since. */
    if (fits && (received > 0 || !(sent || step->state & FLOW_PENDING))) {
        step->server_seq = p->ack;
        server_spoke(step, received, 0, p->now);
    }
    return fits;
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

INLINE void client_segment(struct step *step, const struct packet *p, __u32 full_epoch)
{
    bool blind = misses_replies(step->state);
    __u32 end = p->seq + p->payload + (p->flags & TCP_FIN);

    if (blind && !infer_reply(step, p))
        return;
    if (phase_of(step) == FLOW_OPENING) {
        if (!(step->state & FLOW_SEEN_REPLY) || p->ack != step->server_seq)
            return;
        enter_phase(step, FLOW_OPEN);
    }
    if (end - step->client_seq > FLIGHT_WINDOW)
        return;
    /* Bytes that the server already has are a retransmission, not a request. */
    if (end != step->client_seq)
        client_spoke(step, p, full_epoch);
    if (p->flags & TCP_FIN)
        step->state |= FLOW_CLIENT_FIN;
    if (blind)
        step->client_seq = end;
    if (step->state & FLOW_CLIENT_FIN &&
        (blind ? !(step->state & FLOW_PENDING_FULLY) : step->state & FLOW_SERVER_FIN))
        enter_phase(step, FLOW_CLOSED);
}

/* A datagram after a reply shows a real client. `first` is the one that made the flow. */
INLINE void client_datagram(struct step *step, bool first, __u32 full_epoch)
{
    bool sees_replies = flow_mode(step->state) == MODE_NAT || flow_mode(step->state) == MODE_LOCAL;

    if (sees_replies ? step->state & FLOW_SEEN_REPLY : !first)
        enter_phase(step, FLOW_OPEN);
    if (sees_replies)
        begin_request(step, full_epoch);
}

INLINE void step_client(struct step *step, const struct packet *p, __u32 full_epoch, bool first)
{
    if (p->protocol == IPPROTO_UDP)
        client_datagram(step, first, full_epoch);
    else if (p->flags & TCP_RST)
        client_reset(step, p);
    else if (is_syn(p) && first)
        client_spoke(step, p, full_epoch); /* TCP Fast Open */
    else if ((p->flags & (TCP_SYN | TCP_ACK)) == TCP_ACK && phase_of(step) != FLOW_CLOSED)
        client_segment(step, p, full_epoch);
}

/* The position of the highest bit, from 1, by halving. */
INLINE __u64 bit_length(__u64 value)
{
    __u64 length = 0;

#pragma unroll
    for (int shift = 8; shift; shift /= 2) {
        __u64 above = ((1ULL << shift) - 1) - value;

        OPAQUE(above);
        above = (above >> 63) * shift;
        length += above;
        value >>= above;
    }
    return length + value;
}

INLINE void count_step(struct flow_notes *notes, const struct step *step, struct own own, __u32 now)
{
    union counter_row *row = row_in(own.rows, flow_die(step->state));
    __u32 now_us = clock_us(own.state, now);

    if (step->did & DID_ANSWER) {
        __s32 waited_us = (__s32)(now_us - notes->started_us);
        __u32 taken_us = waited_us > 0 ? waited_us : 0;
        __u32 units = taken_us / (RESPONSE_BUCKET_NS / 1000);
        __u32 most = 1 << (RESPONSE_BUCKETS - 2);

        row->die.response_us += taken_us;
        (*SLOT(row->die.responses, bit_length(units < most ? units : most)))++;
    }
    if (step->did & DID_ASK) {
        notes->started_us = now_us;
        row->die.requests++;
    }
    if (step->did & DID_FAIL)
        row->die.resets++;
}

/* False if the flow's state is no longer `old`. */
INLINE bool take_step(const struct packet *p, struct flow *flow, struct own own, __u64 old,
                      bool first)
{
    const struct endpoint_slot *dialled = dialled_endpoint(p);
    struct flow_notes *notes = notes_at(p->slot);

    if (unlikely(!notes || old & FLOW_MOVING))
        return false;
    struct step step = {old & ~FLOW_QUIET, notes->client_seq, notes->server_seq};

    if (p->from_server)
        step_server(&step, p);
    else
        step_client(&step, p, p->now / dialled->epoch, first);
    if (step.state != old && !flow_change(flow, old, step.state, step.epoch, own.rows,
                                          credits_if_busy(own.state, p->now)))
        return false;
    /* Where replies are seen only they move the numbers, so two CPUs never undo each other. */
    if (p->from_server || misses_replies(old)) {
        notes->client_seq = step.client_seq;
        notes->server_seq = step.server_seq;
    }
    if (step.did)
        count_step(notes, &step, own, p->now);
    /* The sweeper times these: see mark_quiet. */
    if (likely(flow_is_mid_stream(old) && flow_is_mid_stream(step.state)))
        return true;
    if ((old & FLOW_PHASE) == FLOW_OPENING && phase_of(&step) == FLOW_OPEN)
        forget_stranger(old);
    flow_keep(notes, p->now, flow_timeout(step.state, p->protocol == IPPROTO_UDP, dialled->idle));
    return true;
}

GLOBAL int track_once(const struct packet *p, int first)
{
    struct flow *flow = p ? flow_at(p->slot) : NULL;
    struct own own;

    if (!p || !flow || !find_own(&own))
        return AGAIN;
    __u64 old = READ_ONCE(flow->state);

    if (!old || READ_ONCE(flow->key) != p->key)
        return AGAIN;
    return take_step(p, flow, own, old, first) ? GO_ON : AGAIN;
}

/* A packet that can't be accounted for is dropped, unless the kernel can deliver it anyway. */
INLINE enum outcome track(struct packet *p, bool first)
{
    for (int i = 0; i < TRACK_ATTEMPTS; i++) {
        if (likely(track_once(p, first) == GO_ON))
            return GO_ON;
    }
    if (flow_mode(p->state) == MODE_LOCAL || !flow_die(p->state))
        return GO_ON;
    return drop(p, DROP_FLOW_BUSY);
}

INLINE bool is_mid_stream(const struct packet *p)
{
    return p->flags == TCP_ACK && flow_is_mid_stream(p->state);
}

/*
 * These two deal with the mid-stream packets that change no state, which are most. They give false
 * for a packet that has to take a step.
 */
INLINE bool track_plain_request(const struct packet *p, const struct endpoint_slot *dialled)
{
    bool blind = misses_replies(p->state);
    bool asks = p->protocol == IPPROTO_TCP ? p->payload >= LEAST_REQUEST : !blind;

    if (asks && !awaits_answer(p->state, p->now / dialled->epoch))
        return false;
    if (likely(!p->payload && !(p->state & FLOW_PENDING)) || !blind || p->protocol != IPPROTO_TCP)
        return true;
    struct flow_notes *notes = notes_at(p->slot);
    if (!notes || p->seq != notes->client_seq || p->ack != notes->server_seq)
        return false;
    notes->client_seq += p->payload;
    return true;
}

INLINE bool track_plain_reply(const struct packet *p)
{
    if (!(p->state & FLOW_SEEN_REPLY) ||
        (p->state & FLOW_PENDING && (p->payload || p->protocol == IPPROTO_UDP)))
        return false;
    struct flow_notes *notes = p->protocol == IPPROTO_TCP ? notes_at(p->slot) : NULL;
    if (notes) {
        notes->client_seq = p->ack;
        notes->server_seq = p->seq + p->payload;
    }
    return true;
}

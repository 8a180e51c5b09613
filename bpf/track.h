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
    NOTED_STRETCH = RESET_WINDOW,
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

/* The position of the highest bit, from 1. */
static const __u8 bit_lengths[1 << (RESPONSE_BUCKETS - 1)] = {
    [1] = 1,
    [2 ... 3] = 2,
    [4 ... 7] = 3,
    [8 ... 15] = 4,
    [16 ... 31] = 5,
    [32 ... 63] = 6,
    [64 ... 127] = 7,
    [128 ... 255] = 8,
    [256 ... 511] = 9,
    [512 ... 1023] = 10,
    [1024 ... 2047] = 11,
    [2048 ... 4095] = 12,
    [4096 ... 8191] = 13,
    [8192 ... 16383] = 14,
    [16384 ... 32767] = 15,
};

INLINE __u64 response_bucket(__u32 taken_us)
{
    /* A product, since a division takes far longer. It is exact as far as the buckets go. */
    __u64 units = taken_us * ((1ULL << 32) / (RESPONSE_BUCKET_NS / 1000) + 1) >> 32;

    return *SLOT(bit_lengths, at_most(units, sizeof(bit_lengths) - 1));
}

INLINE void count_step(struct flow_notes *notes, const struct step *step, struct own own, __u32 now)
{
    union counter_row *row = row_in(own.counters, flow_die(step->state));
    __u32 now_us = clock_us(own.state, now);

    if (step->did & DID_ANSWER) {
        __s32 waited_us = (__s32)(now_us - notes->started_us);
        __u32 taken_us = waited_us > 0 ? waited_us : 0;

        row->die.response_us += taken_us;
        (*SLOT(row->die.responses, response_bucket(taken_us)))++;
    }
    if (step->did & DID_ASK) {
        notes->started_us = now_us;
        row->die.requests++;
    }
    if (step->did & DID_FAIL)
        row->die.resets++;
}

/* False if the flow's state is no longer `old`. */
INLINE bool commit_step(const struct packet *p, const struct step *step, struct flow *flow,
                        struct flow_notes *notes, struct own own, __u64 old, bool blind)
{
    if (step->state != old &&
        !flow_swap(flow, old, step->state, step->epoch, credits_if_busy(own.state, p->now)))
        return false;
    /* Where replies are seen only they move the numbers, so two CPUs never undo each other. */
    if (p->protocol == IPPROTO_TCP && (p->from_server || blind)) {
        notes->client_seq = step->client_seq;
        notes->server_seq = step->server_seq;
    }
    if (step->did)
        count_step(notes, step, own, p->now);
    return true;
}

/* For any packet. False if the flow's state is no longer `old`. */
INLINE bool take_step(const struct packet *p, struct flow *flow, struct flow_notes *notes,
                      struct own own, __u64 old, bool first)
{
    const struct endpoint_slot *dialled = dialled_endpoint(p);

    if (unlikely(old & FLOW_MOVING))
        return false;
    struct step step = {old & ~FLOW_QUIET, notes->client_seq, notes->server_seq};

    if (p->from_server)
        step_server(&step, p);
    else
        step_client(&step, p, p->now / dialled->epoch, first);
    if (!commit_step(p, &step, flow, notes, own, old, misses_replies(old)))
        return false;
    /* The sweeper times these: see mark_quiet. */
    if (likely(flow_is_mid_stream(old) && flow_is_mid_stream(step.state)))
        return true;
    count_new_phase(old, step.state, own.counters);
    if ((old & FLOW_PHASE) == FLOW_OPENING && phase_of(&step) == FLOW_OPEN)
        forget_stranger(old);
    flow_keep(notes, p->now, flow_timeout(step.state, p->protocol == IPPROTO_UDP, dialled->idle));
    return true;
}

GLOBAL int track_once(const struct packet *p, int first)
{
    struct flow *flow = p ? flow_at(p->slot) : NULL;
    struct flow_notes *notes = p ? notes_at(p->slot) : NULL;
    struct own own;

    if (!p || !flow || !notes || !find_own(&own))
        return AGAIN;
    __u64 old = READ_ONCE(flow->state);

    if (!old || READ_ONCE(flow->key) != p->key)
        return AGAIN;
    return take_step(p, flow, notes, own, old, first) ? GO_ON : AGAIN;
}

/* A packet that can't be accounted for is dropped, unless the kernel can deliver it anyway. */
INLINE enum outcome track(struct packet *p, bool first)
{
    for (int i = 0; i < TRACK_ATTEMPTS; i++) {
        if (likely(track_once(p, first) == GO_ON))
            return GO_ON;
    }
    if (flow_is_in(p->state, MODE_LOCAL) || !flow_die(p->state))
        return GO_ON;
    return drop(p, DROP_FLOW_BUSY);
}

/* Whether the flow's plain ACKs and datagrams may go by take_plain_step. */
INLINE bool takes_plain_steps(__u64 state)
{
    return (state & (FLOW_COURSE | FLOW_TWIN | FLOW_MOVING)) == FLOW_OPEN;
}

/* What is left of take_step in mid-stream, which is where most packets are. */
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

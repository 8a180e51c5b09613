/* The rule that tells from sizes alone whether a flow waits for its die. See docs/pending.md. */
#pragma once

#include "transition.h"

enum {
    LEAST_REQUEST = 8,
    LEAST_FRAMED_REQUEST = 64, /* below this are HTTP/2's acknowledgements and TLS's alerts */
    LEAST_TLS_ANSWER = 800,    /* below this are session tickets */
    HTTP2_HEADERS = 1,
    HEAD_TLS_HANDSHAKE = 0x0316,
    HEAD_HTTP2_PREFACE = 0x20495250, /* "PRI " */
};

enum {
    DID_ASK = 1,
    DID_ANSWER = 2,
    DID_FAIL = 4
};

/* What one packet does to a flow. It takes effect only if the state can be swapped. */
struct step {
    __u64 state;
    __u32 client_seq, server_seq;
    __u32 epoch;
    __u32 did;
};

INLINE void stop_waiting(struct step *step)
{
    step->state &= ~(FLOW_PENDING | FLOW_WAITING);
}

INLINE void become_pending(struct step *step, __u64 kind, __u32 epoch)
{
    step->state = (step->state & ~FLOW_PENDING) | pending_bits(kind, epoch);
    step->epoch = epoch;
}

/* More bytes from the client are then part of the same request. */
INLINE bool awaits_answer(__u64 state, __u32 full_epoch)
{
    return state & FLOW_PENDING_FULLY && flow_is_pending(state, (struct epochs){0, full_epoch});
}

INLINE __u64 dialect_of(const struct packet *p)
{
    if ((__u16)p->head == HEAD_TLS_HANDSHAKE)
        return FLOW_TLS;
    return p->head == HEAD_HTTP2_PREFACE ? FLOW_HTTP2 : FLOW_PLAIN;
}

INLINE __u8 http2_frame_type(__u32 head)
{
    return head >> 24;
}

INLINE void begin_request(struct step *step, __u32 full_epoch)
{
    if (awaits_answer(step->state, full_epoch))
        return;
    become_pending(step, FLOW_PENDING_FULLY, full_epoch);
    step->state |= FLOW_WAITING;
    step->did |= DID_ASK;
}

/* A handshake is quick on any die, and would blur the times of real work. */
INLINE void skip_timing_of_handshake(struct step *step, const struct packet *p)
{
    if (step->did & DID_ASK && (__u16)p->head == HEAD_TLS_HANDSHAKE)
        step->state &= ~FLOW_WAITING;
}

INLINE void client_spoke(struct step *step, const struct packet *p, __u32 full_epoch)
{
    if (p->payload < LEAST_REQUEST || step->state & FLOW_SERVER_FIN)
        return;
    if (!(step->state & FLOW_DIALECT))
        step->state |= dialect_of(p);
    if (!(step->state & FLOW_FRAMED)) {
        begin_request(step, full_epoch);
        return;
    }
    __u64 dialect = step->state & FLOW_DIALECT;
    if (p->payload >= LEAST_FRAMED_REQUEST ||
        (dialect == FLOW_HTTP2 && http2_frame_type(p->head) == HTTP2_HEADERS))
        begin_request(step, full_epoch);
    if (dialect == FLOW_TLS)
        skip_timing_of_handshake(step, p);
}

/* `head` is 0 where the reply is only inferred, and then its frame type is unknown. */
INLINE bool may_be_preamble(__u64 dialect, __u32 size, __u32 head)
{
    if (dialect == FLOW_TLS)
        return size < LEAST_TLS_ANSWER;
    return dialect == FLOW_HTTP2 && !head && size < LEAST_FRAMED_REQUEST;
}

/* Gives true if what the server sent is not yet the answer. */
INLINE bool precedes_answer(struct step *step, __u32 size, __u32 head, __u32 now)
{
    __u64 dialect = step->state & FLOW_DIALECT;

    if (dialect == FLOW_HTTP2 && size < LEAST_FRAMED_REQUEST &&
        http2_frame_type(head) > HTTP2_HEADERS)
        return true;
    if (!may_be_preamble(dialect, size, head) || step->state & FLOW_SMALL_REPLIES_SPENT)
        return false;
    if (step->state & FLOW_WAITING)
        step->state += FLOW_SMALL_REPLY;
    if (step->state & FLOW_PENDING_FULLY)
        become_pending(step, FLOW_PENDING_BRIEFLY, now / settings.brief_epoch);
    return true;
}

INLINE void server_spoke(struct step *step, __u32 size, __u32 head, __u32 now)
{
    if (!(step->state & FLOW_PENDING) ||
        (step->state & FLOW_FRAMED && precedes_answer(step, size, head, now)))
        return;
    if (step->state & FLOW_WAITING)
        step->did |= DID_ANSWER;
    stop_waiting(step);
}

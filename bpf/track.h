/* Makes a packet's step take effect, in its flow and in its die's counts. */
#pragma once

#include "clock.h"
#include "search.h"
#include "step.h"

enum {
    TRACK_ATTEMPTS = 3
};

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
        p->slot = flow_find(p); /* it may have been moved */
    }
    if (flow_is_in(p->state, MODE_LOCAL) || !flow_die(p->state))
        return GO_ON;
    return drop(p, DROP_FLOW_BUSY);
}

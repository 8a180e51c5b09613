/* What a die is busy with, shared by all CPUs. Pinned: a change here is a new STATE_VERSION. */
#pragma once

#include "dielb/flow.h"

/*
 * A pending request is counted in the lane of the epoch in which it began. A lane whose epoch is
 * too old no longer counts and is reused, so requests expire with no scan and no timer.
 * A lane holds its epoch in the low half and a signed count in the high half.
 */
enum {
    BRIEF_LANES = 2,
    BRIEF_EPOCH_MS = 150,
    FULL_LANES = 4, /* an epoch is the service's pending-timeout over this */
};

enum {
    TURN_STEP = 256, /* one choice, in the units of `turn` */
    MOST_TURN_PRICE = 1 << 19,
    COST_SCALE = 1 << 26, /* `cost` is this over the weight */
};

struct die_load {
    __u64 lanes[BRIEF_LANES + FULL_LANES];
    __s32 connections;
    /* A service counts its choices here; a die, the turn up to which it has had its share. */
    __u32 turn;
    /* The daemon writes these two. */
    __u32 cost;       /* 0: takes no new connections */
    __u32 turn_price; /* how far one choice moves the die's turn */
};

_Static_assert(sizeof(struct die_load) == 64, "one cache line");

/*
 * A busy CPU leaves a few answered requests in their lane, and lets the next ones take their place,
 * which spares it most writes to the shared line. The sweeper returns what is left over.
 * A credit is a flow's state with only its die and its pending bits, plus a count.
 */
enum {
    CREDIT_SLOTS = 16,
    MOST_CREDITS = 2,
    CREDIT_ONE = 1 << 16,
    CREDIT_COUNT = 3 * CREDIT_ONE,
    BUSY_STEPS_PER_SECOND = 500000,
};

struct credits {
    __u64 slots[CREDIT_SLOTS];
};

struct epochs {
    __u32 brief, full;
};

/* One epoch ahead counts too: another CPU may have read the clock a moment later. */
DIELB_INLINE __s64 lane_count(__u64 lane, __u32 epoch, __u32 lanes)
{
    __s64 live = (__s64)(__u32)(epoch + 1 - (__u32)lane) - (lanes + 1);

    /* Keeps the compiler from turning the mask back into a branch. */
    __asm__("" : "+r"(live));
    return (__s64)lane >> 32 & live >> 63;
}

DIELB_INLINE __u64 load_pending(const volatile struct die_load *load, struct epochs now)
{
    __s64 sum = 0;

    for (int i = 0; i < BRIEF_LANES; i++)
        sum += lane_count(load->lanes[i], now.brief, BRIEF_LANES);
    for (int i = 0; i < FULL_LANES; i++)
        sum += lane_count(load->lanes[BRIEF_LANES + i], now.full, FULL_LANES);
    return sum > 0 ? sum : 0;
}

DIELB_INLINE int flow_is_pending(__u64 state, struct epochs now)
{
    if (state & FLOW_PENDING_FULLY)
        return ((now.full - state) & FLOW_EPOCH) < FULL_LANES;
    return state & FLOW_PENDING_BRIEFLY && ((now.brief - state) & FLOW_EPOCH) < BRIEF_LANES;
}

/* The policies `pending` and `connections`: a few dies are scored, and the lowest wins. */
#pragma once

#include "count.h"
#include "lanes.h"

#define GOLDEN_SEED 0x9e3779b97f4a7c15ULL
#define SCORE_CAPPED (1ULL << 63)
#define SCORE_CLOSED (~0ULL)

enum {
    CAP_BURST = 3,
    CAP_HORIZON = 1 << 22, /* a die's turn that seems further ahead has wrapped */
    SCORE_COUNT_BITS = 22,
    MOST_CONNECTIONS = (1 << SCORE_COUNT_BITS) - 1,
    MOST_PENDING = (1 << 14) - 2,
};

struct contest {
    struct epochs now;
    __u64 epochs_sum;
    __u32 turn, position, stride, count;
    bool by_pending;
};

INLINE __u32 take_turn(const struct frontend *frontend)
{
    return __sync_fetch_and_add(&SLOT(loads, frontend->service)->turn, TURN_STEP);
}

INLINE __u32 turns_ahead(const struct die_load *load, __u32 turn)
{
    __u32 ahead = load->turn - turn;

    return ahead < CAP_HORIZON ? ahead : 0;
}

INLINE bool is_capped(const struct die_load *load, __u32 turn)
{
    return turns_ahead(load, turn) > CAP_BURST * load->turn_price;
}

/* By load for the die's weight, then by connections. A cost of 0 wraps round to the highest. */
INLINE __u64 score_of(__u64 pending, __u64 connections, __u64 cost, bool by_pending)
{
    return by_pending
               ? ((at_most(pending, MOST_PENDING) + 1) * cost - 1) << SCORE_COUNT_BITS | connections
               : (connections + 1) * cost - 1;
}

/* Takes no heed of the die's cap. Unusual numbers set the sign or the low half of `odd`. */
INLINE __u64 score_quickly(__u32 die, const struct contest *contest, __u64 *odd)
{
    const struct die_load *load = SLOT(loads, die);

    OPAQUE(load);
    __u64 sum = lanes_sum(load, contest->epochs_sum);
    __u64 connections = (__u32)READ_ONCE(load->connections);

    *odd |= sum | connections >> SCORE_COUNT_BITS;
    return score_of(sum >> 32, connections, load->cost, contest->by_pending);
}

/* Dies within their share come first. Leaves the figures for a trace. */
INLINE __u64 score_fully(__u32 die, const struct contest *contest, struct trace_score *figures)
{
    const struct die_load *load = SLOT(loads, die);
    __u32 pending = lanes_renew(die, contest->now.brief, contest->now.full);
    __s32 connections = READ_ONCE(load->connections);

    *figures = (struct trace_score){die, is_capped(load, contest->turn), pending,
                                    connections > 0 ? connections : 0, load->cost};
    if (!figures->cost)
        return SCORE_CLOSED;
    return score_of(pending, at_most(figures->connections, MOST_CONNECTIONS), figures->cost,
                    contest->by_pending) |
           (figures->capped ? SCORE_CAPPED : 0);
}

INLINE struct contest contest_begin(const struct frontend *frontend, __u32 entry, __u32 now)
{
    struct contest contest = {
        .now = epochs_at(now, endpoint_at(entry)),
        .turn = READ_ONCE(SLOT(loads, frontend->service)->turn),
        .stride = 1,
        .count = frontend->member_count,
        .by_pending = frontend->policy == POLICY_PENDING,
    };

    contest.epochs_sum = sum_of_epochs(contest.now);
    contest.position = contest.turn / TURN_STEP;
    if (unlikely(contest.count > CHOICE_SAMPLES)) {
        /* Spaced out, since neighbours in the file tend to share a machine. */
        contest.position = hash_mix(contest.position, GOLDEN_SEED) >> 40;
        contest.stride = contest.count / CHOICE_SAMPLES;
    }
    contest.position %= contest.count;
    return contest;
}

/* Gives the winner's position. Unless `full` it may give -1, and then changes nothing. */
INLINE int hold_contest(struct service service, __u32 entry, __u32 now, bool full)
{
    const struct frontend *frontend = service.frontend;
    const __u16 *dies = &service.plan->contestants[2 * masked(frontend->first_member, PAIR_SLOTS)];
    struct cpu_state *cpu = full ? this_cpu() : NULL;

    if (full ? !cpu : tracing())
        return -1;
    OPAQUE(dies);
    struct contest contest = contest_begin(frontend, entry, now);
    __u64 best_score = SCORE_CLOSED;
    __u64 odd = 0;
    __u32 best = contest.position;

    /* Unrolled, since Linux 6.1 refuses a loop that the compiler makes fall through to its top. */
#pragma clang loop unroll_count(CHOICE_SAMPLES)
    for (__u32 i = 0; i < CHOICE_SAMPLES; i++) {
        if (i >= contest.count)
            break;
        __u32 die = dies[masked(contest.position, 2 * MAX_DIES_PER_SERVICE)];
        __u64 score =
            full ? score_fully(die, &contest, &cpu->scores[i]) : score_quickly(die, &contest, &odd);

        if (score < best_score) {
            best_score = score;
            best = contest.position;
        }
        contest.position += contest.stride;
    }
    struct die_load *winner = SLOT(loads, dies[masked(best, 2 * MAX_DIES_PER_SERVICE)]);

    if (full)
        cpu->score_count = at_most(contest.count, CHOICE_SAMPLES);
    else if (unlikely((__u32)odd || (__s64)odd < 0 || best_score & SCORE_CAPPED ||
                      is_capped(winner, contest.turn)))
        return -1;
    /* A die that is chosen although capped runs up no debt. */
    if (!(best_score & SCORE_CAPPED))
        winner->turn = contest.turn + turns_ahead(winner, contest.turn) + winner->turn_price;
    take_turn(frontend);
    return (int)(best < contest.count ? best : best - contest.count);
}

GLOBAL int hold_full_contest(__u32 plan, __u32 entry, __u32 now)
{
    return hold_contest(service_in(plan, entry), entry, now, true);
}

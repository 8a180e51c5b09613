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

/* By load for the die's weight, then by connections. */
INLINE __u64 score_of(__u64 pending, __u64 connections, __u64 cost, bool by_pending)
{
    return by_pending
               ? (at_most(pending, MOST_PENDING) + 1) * cost << SCORE_COUNT_BITS | connections
               : (connections + 1) * cost;
}

/* Gives 0 unless the die's numbers are ordinary ones, and takes no heed of its cap. */
INLINE __u64 score_quickly(__u32 die, const struct contest *contest)
{
    const struct die_load *load = SLOT(loads, die);

    OPAQUE(load);
    __u64 sum = lanes_sum(load, contest->epochs_sum);
    __u64 connections = (__u32)READ_ONCE(load->connections);

    if (unlikely((__u32)sum || (__s64)sum < 0 || connections > MOST_CONNECTIONS))
        return 0;
    __u64 cost = load->cost;
    return likely(cost) ? score_of(sum >> 32, connections, cost, contest->by_pending)
                        : SCORE_CLOSED;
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
    const struct member *members = members_of(service);
    struct cpu_state *cpu = full ? this_cpu() : NULL;

    if (full ? !cpu : tracing())
        return -1;
    struct contest contest = contest_begin(frontend, entry, now);
    __u64 best_score = SCORE_CLOSED;
    __u32 best = contest.position;

    /* Unrolled, since Linux 6.1 refuses a loop that the compiler makes fall through to its top. */
#pragma clang loop unroll_count(CHOICE_SAMPLES)
    for (__u32 i = 0; i < CHOICE_SAMPLES; i++) {
        if (i >= contest.count)
            break;
        __u32 die = member_at(members, contest.position)->die;
        __u64 score =
            full ? score_fully(die, &contest, &cpu->scores[i]) : score_quickly(die, &contest);

        if (score < best_score) {
            best_score = score;
            best = contest.position;
        }
        contest.position += contest.stride;
        if (contest.position >= contest.count)
            contest.position -= contest.count;
    }
    struct die_load *winner = SLOT(loads, member_at(members, best)->die);

    if (full)
        cpu->score_count = at_most(contest.count, CHOICE_SAMPLES);
    else if (unlikely(!best_score || is_capped(winner, contest.turn)))
        return -1;
    /* A die that is chosen although capped runs up no debt. */
    if (!(best_score & SCORE_CAPPED))
        winner->turn = contest.turn + turns_ahead(winner, contest.turn) + winner->turn_price;
    take_turn(frontend);
    return (int)best;
}

GLOBAL int hold_full_contest(__u32 plan, __u32 entry, __u32 now)
{
    return hold_contest(service_in(plan, entry), entry, now, true);
}

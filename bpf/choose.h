/* The policies. Each gives a position among the members of a frontend that has some. */
#pragma once

#include "transition.h"

/* Public, since every box of a cluster must place a client alike. */
#define PLACEMENT_SEED 0x9e3779b97f4a7c15ULL

enum {
    CAP_BURST = 3,
    CAP_HORIZON = 1 << 22, /* a die's turn that seems further ahead has wrapped */
    SCORE_COUNT_BITS = 22,
    SCORE_LOAD_LIMIT = (1 << 14) - 1,
};

INLINE struct member *member_at(const struct packet *p, const struct frontend *frontend,
                                __u32 position)
{
    return SLOT(plan_of(p)->members, frontend->first_member + position);
}

INLINE __u64 placement_hash(const struct packet *p, bool with_port)
{
    __u64 client = hash_fold(client_address(p), p->v6, PLACEMENT_SEED);

    if (with_port)
        client |= (__u64)client_port(p) << 32;
    return hash_mix(hash_mix(hash_mix(client, PLACEMENT_SEED), PLACEMENT_SEED), PLACEMENT_SEED);
}

INLINE __u32 choose_by_hash(const struct packet *p, const struct frontend *frontend)
{
    struct hash_table *table = array_at(&hash_tables, frontend->hash_table);
    __u64 index =
        (placement_hash(p, frontend->policy != POLICY_SOURCE) >> 32) * HASH_TABLE_SIZE >> 32;

    OPAQUE(index);
    return table && index < HASH_TABLE_SIZE ? table->members[index] : 0;
}

INLINE __u32 take_turn(const struct frontend *frontend)
{
    struct die_load *service = array_at(&loads, frontend->service);

    return service ? __sync_fetch_and_add(&service->turn, TURN_STEP) : 0;
}

/* Steps through the summed weights by a stride that meets each point once, well interleaved. */
GLOBAL int choose_in_rotation(const struct packet *p)
{
    if (!p)
        return 0;
    const struct frontend *frontend = frontend_of(p);
    __u64 point = (__u64)(take_turn(frontend) / TURN_STEP) * frontend->rotation_step %
                  frontend->rotation_length;
    __u32 position = 0;

    for (__u32 step = MAX_DIES_PER_SERVICE / 2; step; step /= 2) {
        if (position + step < frontend->member_count &&
            member_at(p, frontend, position + step - 1)->rotation_end <= point)
            position += step;
        OPAQUE(position);
    }
    return (int)position;
}

INLINE __u32 turns_ahead(const struct die_load *load, __u32 turn)
{
    __u32 ahead = READ_ONCE(load->turn) - turn;

    return ahead < CAP_HORIZON ? ahead : 0;
}

INLINE bool is_capped(const struct die_load *load, __u32 turn)
{
    return turns_ahead(load, turn) > CAP_BURST * load->turn_price;
}

INLINE __u64 connections_of(const struct die_load *load)
{
    __s32 connections = READ_ONCE(load->connections);

    return connections > 0 ? connections : 0;
}

/* Lowest wins: dies within their share, by load for their weight, then by connections. */
INLINE __u64 score_of(const struct die_load *load, bool by_pending, struct epochs now, __u32 turn)
{
    __u64 connections = at_most(connections_of(load), (1 << SCORE_COUNT_BITS) - 1);
    __u64 cost = load->cost;

    if (unlikely(!cost))
        return ~0ULL;
    __u64 score = (connections + 1) * cost;
    if (by_pending)
        score = at_most(load_pending(load, now) + 1, SCORE_LOAD_LIMIT) * cost << SCORE_COUNT_BITS |
                connections;
    return is_capped(load, turn) ? score | 1ULL << 63 : score;
}

struct contest {
    struct epochs now;
    __u32 turn, start, stride, count;
};

INLINE __u32 contestant(const struct contest *contest, __u32 i)
{
    __u32 position = contest->start + i * contest->stride;

    return position < contest->count ? position : position - contest->count;
}

GLOBAL int trace_scores(const struct packet *p, const struct contest *contest)
{
    struct cpu_state *cpu = this_cpu();

    if (!p || !contest || !cpu)
        return 0;
    cpu->score_count = at_most(contest->count, CHOICE_SAMPLES);
    for (__u32 i = 0; i < CHOICE_SAMPLES; i++) {
        __u16 die = member_at(p, frontend_of(p), contestant(contest, i))->die;
        struct die_load *load = array_at(&loads, die);

        if (!load)
            return 0;
        cpu->scores[i] = (struct trace_score){die, is_capped(load, contest->turn),
                                              load_pending(load, contest->now),
                                              connections_of(load), load->cost};
    }
    return 0;
}

GLOBAL int choose_least_loaded(const struct packet *p)
{
    struct endpoint_slot *dialled = p ? dialled_endpoint(p) : NULL;

    if (!p || !dialled)
        return 0;
    const struct frontend *frontend = frontend_of(p);
    struct contest contest = {epochs_at(p->now, dialled), take_turn(frontend), 0, 1,
                              frontend->member_count};
    __u64 best_score = ~0ULL;

    contest.start = contest.turn / TURN_STEP;
    if (contest.count > CHOICE_SAMPLES) {
        /* Spaced out, since neighbours in the file tend to share a machine. */
        contest.start = hash_mix(contest.start, PLACEMENT_SEED) >> 40;
        contest.stride = contest.count / CHOICE_SAMPLES;
    }
    contest.start %= contest.count;
    if (tracing()) {
        /* A copy, so that the compiler may keep the contest in registers. */
        struct contest traced = contest;

        trace_scores(p, &traced);
    }
    __u32 best = contestant(&contest, 0);

    /* Unrolled, since Linux 6.1 refuses a loop that the compiler makes fall through to its top. */
#pragma clang loop unroll_count(CHOICE_SAMPLES)
    for (__u32 i = 0; i < CHOICE_SAMPLES; i++) {
        if (i >= contest.count)
            continue;
        __u32 position = contestant(&contest, i);
        struct die_load *load = array_at(&loads, member_at(p, frontend, position)->die);
        __u64 score =
            load ? score_of(load, frontend->policy == POLICY_PENDING, contest.now, contest.turn)
                 : ~0ULL;

        if (score < best_score) {
            best_score = score;
            best = position;
        }
    }
    struct die_load *load = array_at(&loads, member_at(p, frontend, best)->die);
    /* A die that is chosen although capped runs up no debt. */
    if (load && !(best_score >> 63))
        load->turn = contest.turn + turns_ahead(load, contest.turn) + load->turn_price;
    return (int)best;
}

/* The die, target and mode of a flow placed at `position`. `retry` tries the next ones. */
INLINE __u64 identity_at(const struct packet *p, const struct frontend *frontend, __u32 position,
                         __u32 retry)
{
    const struct member *member = member_at(p, frontend, position);
    __u32 offset = 0;

    if (member->target_count > 1)
        offset = ((__u32)(placement_hash(p, frontend->policy != POLICY_SOURCE) >> 16) + retry) %
                 member->target_count;
    return flow_identity(member->die, *SLOT(plan_of(p)->targets, member->first_target + offset),
                         frontend->mode);
}

/* Where a flow with no slot belongs: sets the packet's state, and gives the position. */
GLOBAL int place_by_hash(struct packet *p)
{
    if (!p)
        return 0;
    const struct frontend *frontend = frontend_of(p);
    __u32 position = choose_by_hash(p, frontend);

    p->state = identity_at(p, frontend, position, 0);
    return (int)position;
}

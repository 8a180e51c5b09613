/* The policies. Each gives a position among the members of a frontend that has some. */
#pragma once

#include "contest.h"

/* Public, since every box of a cluster must place a client alike. */
#define PLACEMENT_SEED GOLDEN_SEED

INLINE __u64 placement_hash(const struct packet *p, bool with_port)
{
    struct ip address = client_address(p);
    __u64 client = hash_fold(&address, p->v6, PLACEMENT_SEED);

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

/* Steps through the summed weights by a stride that meets each point once, well interleaved. */
GLOBAL int choose_in_rotation(__u32 plan, __u32 entry)
{
    struct service service = service_in(plan, entry);
    const struct frontend *frontend = service.frontend;
    const struct member *members = members_of(service);
    __u64 point = (__u64)(take_turn(frontend) / TURN_STEP) * frontend->rotation_step %
                  frontend->rotation_length;
    __u32 position = 0;

    for (__u32 step = MAX_DIES_PER_SERVICE / 2; step; step /= 2) {
        if (position + step < frontend->member_count &&
            member_at(members, position + step - 1)->rotation_end <= point)
            position += step;
        OPAQUE(position);
    }
    return (int)position;
}

/* The die, target and mode of a flow placed at `position`. `retry` tries the next ones. */
INLINE __u64 identity_at(const struct packet *p, struct service service, __u32 position,
                         __u32 retry)
{
    const struct frontend *frontend = service.frontend;
    const struct member *member = member_at(members_of(service), position);
    __u32 offset = 0;

    if (member->target_count > 1)
        offset = ((__u32)(placement_hash(p, frontend->policy != POLICY_SOURCE) >> 16) + retry) %
                 member->target_count;
    return flow_identity(member->die, *SLOT(service.plan->targets, member->first_target + offset),
                         frontend->mode);
}

enum placing {
    PLACE_BY_HASH,
    PLACE_BY_POLICY,
    PLACE_BY_POLICY_QUICKLY /* to the same effect, with more code and fewer calls */
};

/* Sets the packet's state, and gives the position. */
INLINE __u32 place(struct packet *p, struct service service, enum placing placing)
{
    const struct frontend *frontend = service.frontend;
    int position = -1;

    if (placing == PLACE_BY_HASH || frontend->policy >= POLICY_HASH)
        position = (int)choose_by_hash(p, frontend);
    else if (frontend->policy == POLICY_ROUND_ROBIN)
        position = choose_in_rotation(p->plan, p->entry);
    else if (placing == PLACE_BY_POLICY_QUICKLY)
        position = hold_contest(service, p->entry, p->now, false);
    if (unlikely(position < 0))
        position = hold_full_contest(p->plan, p->entry, p->now);
    p->state = identity_at(p, service, position, 0);
    return position;
}

/* Where a flow with no slot belongs. For the rare paths. */
GLOBAL int place_by_hash(struct packet *p)
{
    return p ? (int)place(p, service_of(p), PLACE_BY_HASH) : 0;
}

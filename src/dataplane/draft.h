/* What the programs should do, put together in any order and then published as a whole. */
#pragma once

#include <stddef.h>

#include "base/address.h"
#include "dielb/plan.h"

struct draft_member {
    const char *name; /* must outlast the draft */
    uint64_t weight;  /* for hashing and rotation; not 0 */
    struct member member;
};

struct draft_filter {
    struct filter_key key;
    uint32_t admits;
};

struct draft {
    struct frontend *frontends;
    size_t frontend_count;
    struct draft_member *members;
    size_t member_count;
    uint16_t *targets;
    size_t target_count;
    uint32_t *entries; /* by endpoint; 0 for one that is not in the index */
    struct draft_filter *filters;
    size_t filter_count;
    bool assigns_by_lookup;
    bool overflowed; /* something did not fit, and was left out */
};

struct draft *draft_new(void);
void draft_free(struct draft *draft);
bool draft_equal(const struct draft *a, const struct draft *b);

/* A member belongs to the frontend added last, and a target to the member added last. */
void draft_add_frontend(struct draft *draft, struct frontend frontend);
void draft_add_member(struct draft *draft, uint16_t die, const char *name, uint32_t weight);
void draft_add_target(struct draft *draft, uint16_t target);

/* Replies from `target` are looked at. It may serve the frontend added last, or none. */
void draft_index_nat_target(struct draft *draft, uint16_t target, bool of_last_frontend);
/* An endpoint with no role but to be found. */
void draft_index(struct draft *draft, uint16_t endpoint);
/* The longest prefix decides; of two equal ones, the later. */
void draft_add_filter(struct draft *draft, enum filter_kind kind, uint16_t owner,
                      const struct prefix *prefix, bool admits);

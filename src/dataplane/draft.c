#include "dataplane/draft.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "dielb/state.h"

#define FRONTEND_BITS ((FRONTEND_SLOTS - 1U) << INDEX_FRONTEND_SHIFT)

struct draft *draft_new(void)
{
    struct draft *draft = NEW(struct draft);

    draft->entries = NEW_ARRAY(uint32_t, ENDPOINT_SLOTS);
    (void)APPEND(draft->frontends, draft->frontend_count); /* the unused slot 0 */
    return draft;
}

void draft_free(struct draft *draft)
{
    if (!draft)
        return;
    free(draft->frontends);
    free(draft->members);
    free(draft->targets);
    free(draft->entries);
    free(draft->filters);
    free(draft);
}

#define SAME(a, b, items, count) \
    ((a)->count == (b)->count && \
     (!(a)->count || memcmp((a)->items, (b)->items, (a)->count * sizeof(*(a)->items)) == 0))

bool draft_equal(const struct draft *a, const struct draft *b)
{
    return SAME(a, b, frontends, frontend_count) && SAME(a, b, members, member_count) &&
           SAME(a, b, targets, target_count) && SAME(a, b, filters, filter_count) &&
           memcmp(a->entries, b->entries, ENDPOINT_SLOTS * sizeof(*a->entries)) == 0 &&
           a->assigns_by_lookup == b->assigns_by_lookup;
}

static uint32_t last_frontend_bits(const struct draft *draft)
{
    return (uint32_t)(draft->frontend_count - 1) << INDEX_FRONTEND_SHIFT;
}

static struct frontend *last_frontend(const struct draft *draft)
{
    return &draft->frontends[draft->frontend_count - 1];
}

void draft_add_frontend(struct draft *draft, struct frontend frontend)
{
    uint32_t *entry = &draft->entries[frontend.endpoint];

    draft->overflowed |= draft->frontend_count == FRONTEND_SLOTS;
    if (draft->overflowed)
        return;
    frontend.first_member = draft->member_count;
    *APPEND(draft->frontends, draft->frontend_count) = frontend;
    *entry = (*entry & INDEX_IS_NAT_TARGET) | INDEX_IS_FRONTEND | last_frontend_bits(draft) |
             frontend.endpoint;
}

void draft_add_member(struct draft *draft, uint16_t die, const char *name, uint32_t weight)
{
    draft->overflowed |= draft->target_count == PAIR_SLOTS;
    if (draft->overflowed)
        return;
    *APPEND(draft->members, draft->member_count) =
        (struct draft_member){name, weight, {.first_target = draft->target_count, .die = die}};
    last_frontend(draft)->member_count++;
}

void draft_add_target(struct draft *draft, uint16_t target)
{
    draft->overflowed |= draft->target_count == PAIR_SLOTS;
    if (draft->overflowed)
        return;
    *APPEND(draft->targets, draft->target_count) = target;
    draft->members[draft->member_count - 1].member.target_count++;
}

void draft_index_nat_target(struct draft *draft, uint16_t target, bool of_last_frontend)
{
    uint32_t *entry = &draft->entries[target];
    uint32_t frontend = of_last_frontend && !draft->overflowed ? last_frontend_bits(draft) : 0;

    if (*entry & INDEX_IS_FRONTEND)
        *entry |= INDEX_IS_NAT_TARGET;
    else if (!*entry)
        *entry = INDEX_IS_NAT_TARGET | frontend | target;
    else if (frontend && (*entry & FRONTEND_BITS) != frontend)
        *entry &= ~FRONTEND_BITS;
}

void draft_index(struct draft *draft, uint16_t endpoint)
{
    draft->entries[endpoint] |= endpoint;
}

void draft_add_filter(struct draft *draft, enum filter_kind kind, uint16_t owner,
                      const struct prefix *prefix, bool admits)
{
    struct draft_filter *filter = APPEND(draft->filters, draft->filter_count);

    filter->key = (struct filter_key){.bits = FILTER_SCOPE_BITS + prefix->length,
                                      .owner = owner,
                                      .kind = kind,
                                      .v6 = prefix->address.family == AF_INET6};
    memcpy(filter->key.address, prefix->address.bytes, sizeof(filter->key.address));
    filter->admits = admits;
}

#include "dataplane/publish.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/table.h"
#include "dataplane/blocks.h"
#include "policy/maglev.h"

enum {
    INDEX_ATTEMPTS = 64,
    INDEX_KICKS = 64,
    INDEX_SPARSENESS = 16, /* most foreign packets then meet only empty entries */
    SETTLED_MS = 1000,     /* by then no packet can still be reading the previous plan */
};

static uint32_t slot_for(const struct plan *plan, const struct endpoint_slot *endpoint, int choice)
{
    uint64_t hash = hash_endpoint(&endpoint->address, endpoint->tag,
                                  endpoint_tag_is_v6(endpoint->tag), plan->index_seed);

    return index_slot(hash, choice, plan->index_mask);
}

/* Cuckoo hashing: an entry that is pushed out goes to its other place. */
static bool index_insert(struct plan *plan, const struct endpoint_slot *endpoints, uint32_t entry)
{
    uint32_t slot = slot_for(plan, &endpoints[(uint16_t)entry], 0);

    for (int kicks = 0; kicks < INDEX_KICKS; kicks++) {
        uint32_t pushed_out = plan->index[slot];

        plan->index[slot] = entry;
        if (!pushed_out)
            return true;
        entry = pushed_out;
        const struct endpoint_slot *endpoint = &endpoints[(uint16_t)entry];
        slot = slot_for(plan, endpoint, slot == slot_for(plan, endpoint, 0));
    }
    return false;
}

static int write_index(struct plan *plan, const struct draft *draft,
                       const struct endpoint_slot *endpoints, uint64_t seed, struct error *error)
{
    uint32_t slots = 256;
    uint32_t count = 0;

    for (uint32_t id = 0; id < ENDPOINT_SLOTS; id++)
        count += draft->entries[id] != 0;
    while (slots < INDEX_SLOTS && slots < count * INDEX_SPARSENESS)
        slots *= 2;
    plan->index_mask = slots - 1;
    for (int attempt = 0; attempt < INDEX_ATTEMPTS; attempt++) {
        uint32_t id = 0;

        /* Not the table's seed itself, which timing must not give away. */
        seed = table_hash(&attempt, sizeof(attempt), seed);
        plan->index_seed = seed | 1;
        memset(plan->index, 0, slots * sizeof(plan->index[0]));
        while (id < ENDPOINT_SLOTS &&
               (!draft->entries[id] || index_insert(plan, endpoints, draft->entries[id])))
            id++;
        if (id == ENDPOINT_SLOTS)
            return 0;
    }
    return error_set(error, -E2BIG, "cannot index %u addresses", count);
}

static uint32_t common_divisor(uint32_t a, uint32_t b)
{
    while (b) {
        uint32_t rest = a % b;

        a = b;
        b = rest;
    }
    return a;
}

static void write_members(struct plan *plan, struct frontend *frontend,
                          const struct draft_member *members)
{
    struct member *written = &plan->members[frontend->first_member];
    uint16_t *contestants = &plan->contestants[2 * (size_t)frontend->first_member];
    uint32_t unit = 0;
    uint32_t length = 0;

    for (uint32_t i = 0; i < frontend->member_count; i++)
        unit = common_divisor(unit, members[i].weight);
    for (uint32_t i = 0; i < frontend->member_count; i++) {
        written[i] = members[i].member;
        contestants[i] = contestants[frontend->member_count + i] = written[i].die;
        length += members[i].weight / (unit ? unit : 1);
        written[i].rotation_end = length;
    }
    /* The golden section leaves the smallest gaps between a die's turns. */
    uint32_t step = length == frontend->member_count ? 1 : (uint32_t)(length * 0.618);
    while (common_divisor(step, length) != 1)
        step++;
    frontend->rotation_length = length;
    frontend->rotation_step = step;
}

/* Hash tables are shared by frontends with the same dies, and kept from plan to plan. */
struct table_pool {
    struct instance *instance;
    struct table *by_content;
    bool *taken; /* by the plan in use or by the new one */
    uint32_t next_free;
};

static uint64_t content_of(const struct draft_member *members, uint32_t count)
{
    uint64_t content = 0;

    for (uint32_t i = 0; i < count; i++)
        content = table_hash(members[i].name, strlen(members[i].name), content + members[i].weight);
    return content | 1;
}

static void fill_table(struct hash_table *table, const struct draft_member *members, uint32_t count)
{
    struct maglev_die dies[MAX_DIES_PER_SERVICE];

    for (uint32_t i = 0; i < count; i++)
        dies[i] = (struct maglev_die){members[i].name, members[i].weight};
    maglev_fill(table->members, dies, count);
}

static int take_table(struct table_pool *pool, const struct draft_member *members, uint32_t count)
{
    struct instance *instance = pool->instance;
    uint64_t content = content_of(members, count);
    uint64_t *found = table_get(pool->by_content, &content, sizeof(content));

    if (!found || *found != content) {
        while (pool->next_free < instance->hash_tables.entries && pool->taken[pool->next_free])
            pool->next_free++;
        if (pool->next_free == instance->hash_tables.entries)
            return -ENOSPC;
        fill_table((struct hash_table *)instance->hash_tables.memory + pool->next_free, members,
                   count);
        found = &instance->table_contents[pool->next_free];
        *found = content;
        table_put(pool->by_content, &content, sizeof(content), found);
    }
    pool->taken[found - instance->table_contents] = true;
    return (int)(found - instance->table_contents);
}

static struct table_pool pool_open(struct instance *instance, const struct plan *in_use)
{
    uint32_t size = instance->hash_tables.entries;
    struct table_pool pool = {instance, table_new(), NEW_ARRAY(bool, size), 0};

    for (uint32_t i = 0; i < size; i++) {
        uint64_t *content = &instance->table_contents[i];

        if (*content)
            table_put(pool.by_content, content, sizeof(*content), content);
    }
    for (uint32_t i = 0; i < in_use->frontend_count; i++)
        pool.taken[in_use->frontends[i].hash_table] |= in_use->frontends[i].member_count > 0;
    return pool;
}

static bool shares_targets(const struct draft *draft, const struct frontend *frontend, size_t slot)
{
    const struct draft_member *members = &draft->members[frontend->first_member];

    for (uint32_t i = 0; frontend->mode == MODE_NAT && i < frontend->member_count; i++) {
        for (uint32_t j = 0; j < members[i].member.target_count; j++) {
            uint32_t entry = draft->entries[draft->targets[members[i].member.first_target + j]];

            if ((entry >> INDEX_FRONTEND_SHIFT) % FRONTEND_SLOTS != slot)
                return true;
        }
    }
    return false;
}

static int write_frontends(struct instance *instance, struct plan *plan, const struct plan *in_use,
                           const struct draft *draft, struct error *error)
{
    struct table_pool pool = pool_open(instance, in_use);
    int table = 0;

    for (size_t i = 0; i < draft->frontend_count && table >= 0; i++) {
        struct frontend *frontend = &plan->frontends[i];

        *frontend = draft->frontends[i];
        if (!frontend->member_count)
            continue;
        const struct draft_member *members = &draft->members[frontend->first_member];
        write_members(plan, frontend, members);
        table = take_table(&pool, members, frontend->member_count);
        frontend->hash_table = table;
        if (shares_targets(draft, frontend, i))
            frontend->flags |= FRONTEND_SHARES_TARGETS;
    }
    plan->frontend_count = draft->frontend_count;
    for (size_t i = 0; i < draft->target_count; i++)
        plan->targets[i] = draft->targets[i];
    table_free(pool.by_content);
    free(pool.taken);
    return table < 0 ? error_set(error, table, "there is no room for another hash table") : 0;
}

static void remove_filters_except(int map, uint32_t generation)
{
    struct filter_key *stale = NULL;
    size_t count = 0;
    struct filter_key key;

    for (int code = bpf_map_get_next_key(map, NULL, &key); code == 0;
         code = bpf_map_get_next_key(map, &key, &key)) {
        if (key.generation != generation)
            *APPEND(stale, count) = key;
    }
    for (size_t i = 0; i < count; i++)
        bpf_map_delete_elem(map, &stale[i]);
    free(stale);
}

static void write_denied_blocks(struct plan *plan, const struct draft *draft)
{
    memset(plan->denied_blocks, 0, sizeof(plan->denied_blocks));
    for (size_t i = 0; i < draft->filter_count; i++) {
        const struct filter_key *key = &draft->filters[i].key;

        if (!draft->filters[i].admits)
            blocks_add(&plan->denied_blocks[key->v6], key->address, key->bits - FILTER_SCOPE_BITS);
    }
}

static int write_filters(struct instance *instance, struct plan *plan, const struct plan *in_use,
                         const struct draft *draft, struct error *error)
{
    uint64_t content = table_hash(draft->filters, draft->filter_count * sizeof(*draft->filters), 0);

    plan->filter_generation = in_use->filter_generation;
    if (content == instance->filter_contents)
        return 0;
    instance->filter_contents = 0;
    remove_filters_except(instance->filters, plan->filter_generation++);
    for (size_t i = 0; i < draft->filter_count; i++) {
        struct filter_key key = draft->filters[i].key;
        uint8_t admits = draft->filters[i].admits;

        key.generation = plan->filter_generation;
        int code = bpf_map_update_elem(instance->filters, &key, &admits, BPF_ANY);
        if (code < 0)
            return error_system(error, code, "cannot store the allow and deny lists");
    }
    instance->filter_contents = content;
    return 0;
}

int publish(struct instance *instance, const struct draft *draft, const struct devices *devices,
            const struct endpoint_slot *endpoints, struct error *error)
{
    uint32_t active = *instance->active_plan;
    const struct plan *in_use = &instance->plans[active];
    struct plan *plan = &instance->plans[!active];

    if (instance->switched_ms && clock_ms() - instance->switched_ms < SETTLED_MS)
        instance_wait_for_packets();
    plan->devices = *devices;
    plan->assigns_by_lookup = draft->assigns_by_lookup;
    write_denied_blocks(plan, draft);
    int code = write_index(plan, draft, endpoints, instance->settings.seed, error);
    if (code == 0)
        code = write_frontends(instance, plan, in_use, draft, error);
    if (code == 0)
        code = write_filters(instance, plan, in_use, draft, error);
    if (code < 0)
        return code;
    __atomic_store_n(instance->active_plan, !active, __ATOMIC_SEQ_CST);
    instance->switched_ms = clock_ms();
    return 0;
}

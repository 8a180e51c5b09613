#include "policy/maglev.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    MOST_TURNS = 4 * HASH_TABLE_SIZE
};

/* A die's walk over the table, in an order that follows from its name. */
struct walker {
    const char *name;
    uint64_t hash;
    uint32_t weight, position;
    uint32_t entry, step;
    uint32_t quota, credit;
};

/* FNV-1a, then SplitMix64's finisher. Boxes of one cluster must agree on it: it never changes. */
static uint64_t hash_name(const char *name)
{
    uint64_t hash = 0xcbf29ce484222325;

    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * 0x100000001b3;
    hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
    hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
    return hash ^ hash >> 31;
}

static int compare_walkers(const void *left, const void *right)
{
    const struct walker *a = left;
    const struct walker *b = right;

    if (a->hash != b->hash)
        return a->hash < b->hash ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* Shares the entries out, each die to within one of its due. Gives the largest quota. */
static uint32_t set_quotas(struct walker *walkers, size_t count, uint64_t total_weight)
{
    uint64_t weight_so_far = 0;
    uint32_t given = 0;
    uint32_t largest = 0;

    for (size_t i = 0; i < count; i++) {
        weight_so_far += walkers[i].weight;
        walkers[i].quota = (uint32_t)(weight_so_far * HASH_TABLE_SIZE / total_weight) - given;
        given += walkers[i].quota;
        if (walkers[i].quota > largest)
            largest = walkers[i].quota;
    }
    return largest;
}

static void claim(uint8_t *table, bool *taken, struct walker *walker)
{
    uint32_t entry = walker->entry;

    while (taken[entry]) {
        entry += walker->step;
        entry -= entry >= HASH_TABLE_SIZE ? HASH_TABLE_SIZE : 0;
    }
    taken[entry] = true;
    table[entry] = (uint8_t)walker->position;
    walker->entry = entry;
}

/* In each round a die earns its quota and pays `rounds` for an entry, so all finish together. */
static void take_turns(uint8_t *table, struct walker *walkers, size_t count, uint32_t rounds)
{
    bool taken[HASH_TABLE_SIZE] = {false};

    for (uint32_t round = 0; round < rounds; round++) {
        for (struct walker *walker = walkers; walker < walkers + count; walker++) {
            walker->credit += walker->quota;
            for (; walker->credit >= rounds; walker->credit -= rounds)
                claim(table, taken, walker);
        }
    }
}

bool maglev_fill(uint8_t table[HASH_TABLE_SIZE], const struct maglev_die *dies, size_t count)
{
    struct walker walkers[MAX_DIES_PER_SERVICE];
    size_t walker_count = 0;
    uint64_t total_weight = 0;

    assert(count <= MAX_DIES_PER_SERVICE);
    for (size_t i = 0; i < count; i++) {
        uint64_t hash = hash_name(dies[i].name);

        if (!dies[i].weight)
            continue;
        total_weight += dies[i].weight;
        walkers[walker_count++] = (struct walker){
            .name = dies[i].name,
            .hash = hash,
            .weight = dies[i].weight,
            .position = (uint32_t)i,
            .entry = (uint32_t)hash % HASH_TABLE_SIZE,
            .step = (uint32_t)(hash >> 32) % (HASH_TABLE_SIZE - 1) + 1,
        };
    }
    if (walker_count < 2) {
        memset(table, walker_count ? (int)walkers[0].position : 0, HASH_TABLE_SIZE);
        return walker_count;
    }
    qsort(walkers, walker_count, sizeof(*walkers), compare_walkers);

    /* A round an entry for the heaviest die, unless that keeps many light ones waiting. */
    uint32_t largest_quota = set_quotas(walkers, walker_count, total_weight);
    take_turns(table, walkers, walker_count,
               MIN(largest_quota, (uint32_t)(MOST_TURNS / walker_count)));
    return true;
}

#include "base/table.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

struct entry {
    struct entry *next;
    void *value;
    uint64_t hash;
    size_t size;
    unsigned char key[];
};

struct table {
    struct entry **chains;
    size_t chain_count, count;
};

static uint64_t mix(uint64_t value)
{
    value = (value ^ value >> 32) * 0x9e3779b97f4a7c15ULL;
    return value ^ value >> 29;
}

uint64_t table_hash(const void *bytes, size_t size, uint64_t seed)
{
    uint64_t hash = mix(seed + size + 1);

    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t word = 0;

        memcpy(&word, (const char *)bytes + done,
               size - done < sizeof(word) ? size - done : sizeof(word));
        hash = mix(mix(hash) + word);
    }
    return mix(hash);
}

struct table *table_new(void)
{
    struct table *table = NEW(struct table);

    table->chain_count = 16;
    table->chains = NEW_ARRAY(struct entry *, table->chain_count);
    return table;
}

void table_free(struct table *table)
{
    if (!table)
        return;
    for (size_t i = 0; i < table->chain_count; i++) {
        for (struct entry *entry = table->chains[i], *next; entry; entry = next) {
            next = entry->next;
            free(entry);
        }
    }
    free(table->chains);
    free(table);
}

/* The table's address differs from run to run, so no file can be written to fill one chain. */
static uint64_t hash_key(const struct table *table, const void *key, size_t size)
{
    return table_hash(key, size, (uintptr_t)table);
}

static struct entry **find(const struct table *table, const void *key, size_t size, uint64_t hash)
{
    struct entry **link = &table->chains[hash & (table->chain_count - 1)];

    while (*link &&
           ((*link)->hash != hash || (*link)->size != size || memcmp((*link)->key, key, size) != 0))
        link = &(*link)->next;
    return link;
}

void *table_get(const struct table *table, const void *key, size_t size)
{
    const struct entry *entry = *find(table, key, size, hash_key(table, key, size));

    return entry ? entry->value : NULL;
}

static void grow(struct table *table)
{
    size_t count = 4 * table->chain_count;
    struct entry **chains = NEW_ARRAY(struct entry *, count);

    for (size_t i = 0; i < table->chain_count; i++) {
        for (struct entry *entry = table->chains[i], *next; entry; entry = next) {
            next = entry->next;
            entry->next = chains[entry->hash & (count - 1)];
            chains[entry->hash & (count - 1)] = entry;
        }
    }
    free(table->chains);
    table->chains = chains;
    table->chain_count = count;
}

void table_put(struct table *table, const void *key, size_t size, void *value)
{
    if (table->count == table->chain_count)
        grow(table);
    uint64_t hash = hash_key(table, key, size);
    struct entry **link = find(table, key, size, hash);

    if (!*link) {
        *link = memory_array(1, sizeof(struct entry) + size);
        (*link)->hash = hash;
        (*link)->size = size;
        memcpy((*link)->key, key, size);
        table->count++;
    }
    (*link)->value = value;
}

void table_remove(struct table *table, const void *key, size_t size)
{
    struct entry **link = find(table, key, size, hash_key(table, key, size));
    struct entry *entry = *link;

    if (!entry)
        return;
    *link = entry->next;
    free(entry);
    table->count--;
}

size_t table_count(const struct table *table)
{
    return table->count;
}

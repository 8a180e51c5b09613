/* A hash table from bytes to pointers. Keys are copied; values are the caller's. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct table;

struct table *table_new(void);
void table_free(struct table *table);
/* NULL if the key is absent. */
void *table_get(const struct table *table, const void *key, size_t size);
void table_put(struct table *table, const void *key, size_t size, void *value);
void table_remove(struct table *table, const void *key, size_t size);
size_t table_count(const struct table *table);

/* Not for keys that an enemy chooses. Stored hashes rely on it staying as it is. */
uint64_t table_hash(const void *bytes, size_t size, uint64_t seed);

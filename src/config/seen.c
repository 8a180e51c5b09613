#include "config/seen.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

struct member {
    const void *key, *value;
    size_t size;
};

static int compare(const void *left, const void *right)
{
    const struct member *a = left;
    const struct member *b = right;

    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return memcmp(a->key, b->key, a->size);
}

const void **seen_slot(struct seen *seen, const void *key, size_t size)
{
    struct member wanted = {.key = key, .size = size};
    struct member **found = tsearch(&wanted, &seen->root, compare);

    if (!found)
        abort(); /* out of memory */
    if (*found == &wanted) {
        struct member *entry = memory_array(1, sizeof(*entry) + size);

        *entry = (struct member){.key = memcpy(entry + 1, key, size), .size = size};
        *found = entry;
        seen->count++;
    }
    return &(*found)->value;
}

const void *seen_add(struct seen *seen, const void *key, size_t size, const void *value)
{
    const void **slot = seen_slot(seen, key, size);
    const void *earlier = *slot;

    if (!earlier)
        *slot = value;
    return earlier;
}

const void *seen_find(const struct seen *seen, const void *key, size_t size)
{
    struct member **found = tfind(&(struct member){.key = key, .size = size}, &seen->root, compare);

    return found ? (*found)->value : NULL;
}

void seen_free(struct seen *seen)
{
    tdestroy(seen->root, free);
    *seen = (struct seen){0};
}

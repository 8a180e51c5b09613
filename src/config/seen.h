/* Sets of byte strings that remember something about each. Look-ups take logarithmic time. */
#pragma once

#include <stddef.h>

struct seen {
    void *root;
    size_t count;
};

/* The place of `key`'s value. A key that is new is copied, and its value is NULL. */
const void **seen_slot(struct seen *seen, const void *key, size_t size);
/* Gives what `key` already stands for; or NULL, and from then on it stands for `value`. */
const void *seen_add(struct seen *seen, const void *key, size_t size, const void *value);
const void *seen_find(const struct seen *seen, const void *key, size_t size);
void seen_free(struct seen *seen);

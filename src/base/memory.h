/* Allocation that ends the process when memory runs out; forwarding outlives the daemon. */
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Zeroed, and never NULL, even for a count of 0. */
void *memory_array(size_t count, size_t size) __attribute__((returns_nonnull));
char *memory_string(const char *text) __attribute__((returns_nonnull));
/* Makes room for a zeroed element at index `count` of an array that only this function grew. */
void *memory_grow(void *array, size_t count, size_t size) __attribute__((returns_nonnull));

#define NEW(type) ((type *)memory_array(1, sizeof(type)))
#define NEW_ARRAY(type, count) ((type *)memory_array(count, sizeof(type)))
/* Adds a zeroed element to `array` and gives a pointer to it. Earlier elements may move. */
#define APPEND(array, count) \
    ((array) = memory_grow(array, count, sizeof(*(array))), &(array)[(count)++])

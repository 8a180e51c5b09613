/* Text that grows. A report has up to a million numbers, too many for a printf each. */
#pragma once

#include <stdint.h>
#include <string.h>

/* Starts zeroed. The bytes do not end in NUL. */
struct buffer {
    char *bytes;
    size_t size, capacity;
};

void buffer_grow(struct buffer *buffer, size_t more);
void buffer_free(struct buffer *buffer);

/* Adds `size` bytes for the caller to fill. */
static inline char *buffer_extend(struct buffer *buffer, size_t size)
{
    if (buffer->capacity - buffer->size <= size)
        buffer_grow(buffer, size);
    buffer->size += size;
    return buffer->bytes + buffer->size - size;
}

static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
    memcpy(buffer_extend(buffer, size), bytes, size);
}

static inline void buffer_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

static inline void buffer_spaces(struct buffer *buffer, size_t count)
{
    memset(buffer_extend(buffer, count), ' ', count);
}

void buffer_number(struct buffer *buffer, uint64_t value);
/* `value` over ten to the power of `places`, exactly, and without trailing zeros. */
void buffer_decimal(struct buffer *buffer, uint64_t value, unsigned places);

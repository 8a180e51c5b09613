#include "report/buffer.h"

#include <stdio.h>
#include <stdlib.h>

void buffer_grow(struct buffer *buffer, size_t more)
{
    buffer->capacity = 2 * (buffer->size + more) + 256;
    buffer->bytes = realloc(buffer->bytes, buffer->capacity);
    if (!buffer->bytes) {
        fputs("out of memory for a report\n", stderr);
        abort();
    }
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}

static unsigned count_digits(uint64_t value)
{
    unsigned digits = 1;

    for (uint64_t limit = 10; digits < 20 && value >= limit; limit *= 10)
        digits++;
    return digits;
}

static inline void add_digits(struct buffer *buffer, uint64_t value, unsigned count)
{
    char *digits = buffer_extend(buffer, count);

    /* Two at a time halves the divisions that must wait for each other. */
    for (; count >= 2; value /= 100) {
        unsigned pair = value % 100;

        digits[--count] = (char)('0' + pair % 10);
        digits[--count] = (char)('0' + pair / 10);
    }
    if (count)
        digits[0] = (char)('0' + value % 10);
}

void buffer_number(struct buffer *buffer, uint64_t value)
{
    add_digits(buffer, value, count_digits(value));
}

void buffer_decimal(struct buffer *buffer, uint64_t value, unsigned places)
{
    uint64_t unit = 1;

    for (; places > 0 && value % 10 == 0; places--)
        value /= 10;
    for (unsigned i = 0; i < places; i++)
        unit *= 10;
    buffer_number(buffer, value / unit);
    if (places > 0) {
        buffer_text(buffer, ".");
        add_digits(buffer, value % unit, places);
    }
}

#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *required(void *memory)
{
    if (!memory) {
        fputs("out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *memory_array(size_t count, size_t size)
{
    return required(calloc(count ? count : 1, size));
}

char *memory_string(const char *text)
{
    return required(strdup(text));
}

void *memory_grow(void *array, size_t count, size_t size)
{
    /* The capacity is the next power of two, so it need not be stored. */
    if ((count & (count - 1)) == 0)
        array = required(reallocarray(array, count ? 2 * count : 1, size));
    memset((char *)array + count * size, 0, size);
    return array;
}

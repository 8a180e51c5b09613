/* Looking at what a report wrote, and at the files that describe it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "report/buffer.h"
#include "report_sample.h"

/* Ends the text, and empties the buffer for the next. */
static inline const char *take(struct buffer *buffer)
{
    buffer_add(buffer, "", 1);
    buffer->size = 0;
    return buffer->bytes;
}

static inline void assert_has(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("'%s' is missing from: %.2000s", part, text);
}

/* Looks for `word` between two others. */
static inline void assert_mentions(const char *text, const char *before, const char *word,
                                   const char *after)
{
    char part[256];

    snprintf(part, sizeof(part), "%s%s%s", before, word, after);
    assert_has(text, part);
}

/* The caller frees it. */
static inline char *read_text(const char *path)
{
    FILE *file = fopen(path, "re");
    char *text = NULL;
    size_t size = 0;

    assert_non_null(file);
    assert_true(getdelim(&text, &size, '\0', file) > 0);
    fclose(file);
    return text;
}

static inline size_t longest_line(const char *text)
{
    size_t longest = 0;

    for (size_t length; *text; text += length + (text[length] == '\n')) {
        length = strcspn(text, "\n");
        longest = length > longest ? length : longest;
    }
    return longest;
}

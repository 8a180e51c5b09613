/* The wording that the reader's errors share. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct reader {
    const char *file_name;
    struct error *error;
};

/* Sets "FILE:LINE: ..." and gives -EINVAL. */
int message_at(const struct reader *reader, unsigned line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

struct message_text {
    char text[256];
};

/* A user's text in quotes, shortened, with control characters escaped. */
struct message_text message_quote(const char *text);
/* Adds a word to a list with commas. */
void message_list(struct message_text *list, const char *word);
bool message_has_control(const char *text);

/*
 * Text from users and servers, made safe for each kind of output. The result is valid UTF-8
 * whatever the input: a reason may quote a server's bytes, or be cut in the middle of a character.
 */
#pragma once

#include "report/buffer.h"

/* Both add the quotes. */
void escape_json(struct buffer *out, const char *text);
void escape_label(struct buffer *out, const char *text);
/* What a terminal would not just print becomes \xNN. Returns the width in columns. */
size_t escape_terminal(struct buffer *out, const char *text, size_t size);

static inline size_t escape_text(struct buffer *out, const char *text)
{
    return escape_terminal(out, text, strlen(text));
}

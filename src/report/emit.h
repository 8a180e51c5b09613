/* JSON, written straight into a buffer. Keys are our own and need no escaping. */
#pragma once

#include <stdbool.h>

#include "base/address.h"
#include "report/escape.h"

/* Every value ends in a comma, which the end of its object or array takes back. */
static inline void emit_close(struct buffer *out, const char *ending)
{
    out->size -= out->bytes[out->size - 1] == ',';
    buffer_text(out, ending);
}

/* A NULL key stands for an element of an array. */
static inline void emit_key(struct buffer *out, const char *key)
{
    if (key) {
        buffer_text(out, "\"");
        buffer_text(out, key);
        buffer_text(out, "\":");
    }
}

static inline void emit_open(struct buffer *out, const char *key, const char *bracket)
{
    emit_key(out, key);
    buffer_text(out, bracket);
}

static inline void emit_string(struct buffer *out, const char *key, const char *text)
{
    emit_key(out, key);
    escape_json(out, text);
    buffer_text(out, ",");
}

static inline void emit_number(struct buffer *out, const char *key, uint64_t value)
{
    emit_key(out, key);
    buffer_number(out, value);
    buffer_text(out, ",");
}

static inline void emit_decimal(struct buffer *out, const char *key, uint64_t value,
                                unsigned places)
{
    emit_key(out, key);
    buffer_decimal(out, value, places);
    buffer_text(out, ",");
}

static inline void emit_flag(struct buffer *out, const char *key, bool value)
{
    emit_key(out, key);
    buffer_text(out, value ? "true," : "false,");
}

static inline void emit_endpoint(struct buffer *out, const char *key,
                                 const struct endpoint *endpoint)
{
    emit_string(out, key, endpoint->address.family ? endpoint_text(endpoint).text : "");
}

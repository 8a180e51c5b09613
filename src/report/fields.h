/* Every number of a snapshot, defined once. JSON and metrics both follow from these tables. */
#pragma once

#include "report/buffer.h"
#include "report/snapshot.h"

enum field_unit {
    FIELD_FLAG,
    FIELD_COUNT,
    FIELD_THOUSANDTHS,
};

/* A reading that does not apply, or that this machine does not give. */
#define FIELD_ABSENT UINT64_MAX

struct field {
    const char *key; /* in JSON */
    size_t key_size;
    const char *metric; /* a counter if it ends in _total, else a gauge */
    enum field_unit unit;
    const char *help;
};

enum {
    FIELDS_MAX = 24
};

struct fields {
    const struct field *items;
    size_t count;
    /* Reads a value per field from the struct that the table is named after. */
    void (*read)(const void *object, uint64_t *values);
};

extern const struct fields fields_snapshot, fields_port, fields_service, fields_die, fields_target;

/* The words of counters.h. */
struct field_reasons {
    const char *const *names, *const *meanings;
    size_t count;
};

extern const struct field_reasons fields_drops, fields_fallbacks, fields_events;

/* A flag comes out as 0 or 1. */
void fields_add_value(struct buffer *out, const struct field *field, uint64_t value);
const char *fields_state_name(enum die_state state);
const char *fields_protocol_name(int protocol);

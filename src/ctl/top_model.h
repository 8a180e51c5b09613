/* What `top` knows: the last status, and what follows from the ones before. No I/O and no clock. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "dielb/counters.h"

enum {
    TOP_HISTORY = 30
};

/* The first ones have a history. A value is NAN where it is not known. */
enum top_measure {
    TOP_REQUEST_RATE,
    TOP_CONNECTION_RATE,
    TOP_PENDING,
    TOP_CPU_USE,
    TOP_P99,
    TOP_CHARTED,
    TOP_P50 = TOP_CHARTED,
    TOP_WEIGHT,
    TOP_CONNECTIONS,
    TOP_BIT_RATE_IN,
    TOP_BIT_RATE_OUT,
    TOP_MEASURES
};

struct top_die {
    const json_t *status;
    double now[TOP_MEASURES];
    float history[TOP_CHARTED][TOP_HISTORY]; /* the newest first */
    double responses[RESPONSE_BUCKETS];      /* recent ones; older ones fade */
};

struct top_service {
    const json_t *status;
    double fallback_rate;
    struct top_die *dies;
    size_t die_count;
};

/* Starts zeroed. */
struct top_model {
    json_t *status;
    uint64_t time_ms;
    double drop_rate;
    struct top_service *services;
    size_t service_count;
};

/* Takes over `status`, a reply to `status --json`. */
void top_model_update(struct top_model *model, json_t *status, uint64_t time_ms);
void top_model_free(struct top_model *model);

/* "" if there is no such key. */
const char *top_model_text(const json_t *object, const char *key);

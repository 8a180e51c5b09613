/* One service's readings in; each die's weight, share cap and reason out. No I/O and no clock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "dielb/counters.h"

enum {
    WEIGHTS_TICK_MS = 100,
    WEIGHTS_KERNEL_SCALE = 64,   /* kernel weight per unit of shown weight */
    WEIGHTS_WHOLE_SHARE = 65536, /* as a cap: none */
};

/* Each is cumulative. One that goes backwards counts as unchanged for that tick. */
struct weights_totals {
    uint64_t responses[RESPONSE_BUCKETS]; /* answers, by the time they took */
    uint64_t response_ns, requests, connections, resets, failed_checks;
    uint64_t busy_ns;                   /* local mode: summed over the die's CPUs; else 0 */
    uint64_t local_pages, remote_pages; /* local mode; else 0 */
};

struct weights_input {
    int weight;             /* as configured or set by hand; negative for automatic */
    uint32_t cpu_count;     /* 0: unknown */
    uint32_t agent_percent; /* 100 without an agent */
    bool available;         /* healthy and not draining */
    uint32_t pending;
    uint32_t accept_queue; /* local mode; else 0 */
    struct weights_totals totals;
};

/* Starts as zeros. Plain data with a fixed layout, so that it can outlive the daemon in a map. */
struct weights_state {
    struct weights_totals totals; /* at the last tick */
    uint64_t updated_ms;
    uint64_t available_since_ms; /* 0: not available */
    uint64_t active_ms;          /* the last tick with traffic or a failure; 0: long ago */
    uint64_t silent_since_ms;    /* since when it owes an ordinary answer; 0: it owes none */
    uint32_t retry_after_ms;     /* for how long from then that silence is held against it */
    /* Fading sums. */
    float responses[RESPONSE_BUCKETS];
    float answers, waited_ms, connections, resets, failed_checks;
    float crowd;           /* for each answer, the requests pending at the time */
    float newcomers;       /* new connections that asked */
    float unanswered;      /* requests in the present silence */
    float last_latency_ms; /* of the last tick with answers */
    float best_latency_ms; /* the response time without a queue; 0: unknown */
    float in_service, cpu_use, accept_queue, remote_share; /* moving means */
    uint8_t slow_starting, cap_lifted;
    uint8_t padding[2];
};
_Static_assert(sizeof(struct weights_state) == 352, "the layout is shared with later daemons");

/* Ordinary answers are those that are not far slower than the service's own slow ones. */
struct weights_times {
    float answers, variance;   /* of ordinary answers; the variance is of their logarithms */
    float ordinary_ms, all_ms; /* geometric means, with each answer at its bucket's upper edge */
    float typical_ms;          /* the mean, but at most `ordinary_ms` */
    float crowd;               /* pending requests, on average over the answers */
};

struct weights_output {
    uint32_t kernel; /* 0 to 65535; 0 only for a die that takes no new connection */
    uint32_t cap;    /* greatest share of new connections, of WEIGHTS_WHOLE_SHARE */
    /* Nothing learned and no slow start, so the same on every box. On the scale of `kernel`. */
    uint32_t hash;
    uint32_t shown; /* for people; follows the agent and slow start, but not availability */
    /* The rest is for the next tick, and for weights_reason(). */
    struct weights_times times;
    float usual_latency_ms, speed, ramp;
    uint8_t outlier_buckets; /* how many of the last hold no ordinary answers */
    bool too_fast, stalled;
};

struct weights_die {
    struct weights_input input;
    struct weights_state *state;
    struct weights_output output; /* starts as zeros; keep it between ticks */
};

/*
 * Call it every WEIGHTS_TICK_MS, and at any moment when an input changes. `count` is at most
 * MAX_DIES_PER_SERVICE; `now_ms` is since boot. True if any `kernel`, `cap` or `hash` changed.
 */
bool weights_update(struct weights_die *dies, size_t count, uint32_t slow_start_ms,
                    uint64_t now_ms);

/* Why the die had its weight at the last update, such as "answers in 8.1 ms, usual is 4.0 ms". */
void weights_reason(const struct weights_die *die, char *text, size_t size);

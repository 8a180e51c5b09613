/* One service's readings in; each die's weight, share cap and reason out. No I/O and no clock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    WEIGHTS_TICK_MS = 100,
    WEIGHTS_KERNEL_SCALE = 64,   /* kernel weight per unit of shown weight */
    WEIGHTS_WHOLE_SHARE = 65536, /* as a cap: none */
};

/* Each is cumulative. One that goes backwards counts as unchanged for that tick. */
struct weights_totals {
    uint64_t answers, response_ns, connections, resets, failed_checks;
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
    float answers, waited_ms, connections, resets, failed_checks; /* fading sums */
    float stalled_ms;      /* part of `waited_ms` that no answer has reported yet */
    float last_latency_ms; /* of the last tick with answers */
    float best_latency_ms; /* the response time without a queue; 0: unknown */
    float in_service, cpu_use, accept_queue, remote_share; /* moving means */
    uint32_t pending;                                      /* at the last tick */
    uint8_t slow_starting, cap_lifted;
    uint8_t padding[2];
};
_Static_assert(sizeof(struct weights_state) == 144, "the layout is shared with later daemons");

struct weights_output {
    uint32_t kernel; /* 0 to 65535; 0 only for a die that takes no new connection */
    uint32_t cap;    /* greatest share of new connections, of WEIGHTS_WHOLE_SHARE */
    /* Nothing learned and no slow start, so the same on every box. On the scale of `kernel`. */
    uint32_t hash;
    uint32_t shown; /* for people; follows the agent and slow start, but not availability */
    /* The rest is for weights_reason(). */
    float latency_ms, usual_latency_ms, speed, ramp;
    bool too_fast;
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

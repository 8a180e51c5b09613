/* A die's recent past: fading sums of its readings, kept in its struct weights_state. */
#pragma once

#include "policy/weights.h"

enum {
    EVIDENCE_LEAST_STALL_MS = 400 /* longer than a SYN or a handshake is pending */
};

/* Takes in what happened to a service's dies since the last call. */
void evidence_gather(struct weights_die *dies, size_t count, uint64_t now_ms);
void evidence_forget(struct weights_state *state);

/* The part of its connections that the die resets, 0 to 1. */
float evidence_reset_share(const struct weights_state *state);

/* The factors, up to 1, by which something other than response time lowers a weight. */
struct penalties {
    float resets, failed_checks, cpu_use, accept_queue, remote_memory;
};

struct penalties evidence_penalties(const struct weights_state *state, uint32_t cpu_count);

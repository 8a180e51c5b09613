/* Asking the daemon again until it says yes. */
#pragma once

#include "ctl/command.h"

#define WAIT_FOREVER UINT32_MAX

struct wait_limits {
    uint32_t total_ms; /* for "not yet" to turn into yes */
    uint32_t grace_ms; /* for a daemon that has gone to come back */
};

/* Returns the last result of control_ask. */
int wait_until(const struct invocation *invocation, const struct control_request *question,
               struct wait_limits limits, struct error *error);

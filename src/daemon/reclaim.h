/* Frees the ids of what has left the config, once a pass over the table finds no flow with them. */
#pragma once

#include "daemon/roster.h"

struct reclaim {
    uint64_t cursor;
    uint64_t started_ms; /* of the pass under way, or of the last */
    bool running;
    bool account_used[ACCOUNT_SLOTS];
    uint8_t roles_used[ENDPOINT_SLOTS];
};

/* Does a bounded share of the work. True if it freed something, which the plan should follow. */
bool reclaim_step(struct reclaim *reclaim, struct roster *roster, uint64_t now_ms);

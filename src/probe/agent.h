/* HAProxy's agent-check protocol: connect, read one line of words, close. */
#pragma once

#include "probe/check.h"

enum {
    AGENT_LINE_BYTES = 512,
    AGENT_MAX_PERCENT = 25600
};

enum agent_admin {
    AGENT_ADMIN_UNCHANGED,
    AGENT_READY,
    AGENT_DRAIN,
    AGENT_MAINT
};

enum agent_health {
    AGENT_HEALTH_UNCHANGED,
    AGENT_UP,
    AGENT_DOWN /* "down", "fail" or "stopped" */
};

/* What a reply does not mention stays as an earlier reply left it. */
struct agent_reply {
    int percent; /* of the die's weight, up to AGENT_MAX_PERCENT; -1: unchanged */
    enum agent_admin admin;
    enum agent_health health;
    char comment[80]; /* what follows '#', in printable ASCII; or "" */
};

/* Reads up to the first line end. False if that holds no word of the protocol. */
bool agent_parse(const char *bytes, size_t size, struct agent_reply *reply);

/* Called for understood replies only: an unreachable or garbled agent changes nothing. */
typedef void agent_reply_fn(void *context, const struct agent_reply *reply);

/* Polls at the interval and timeout of `config`, whatever its type. End it with check_stop. */
struct check *agent_start(struct checker *checker, const struct endpoint *agent,
                          const struct config_check *config, agent_reply_fn *reply, void *context);

#include "probe/agent.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "probe/attempt.h"

struct line {
    char bytes[AGENT_LINE_BYTES + 1];
    size_t size;
};

static void agent_connected(struct attempt *attempt)
{
    attempt->state = NEW(struct line);
    attempt_watch(attempt, EV_READ);
}

static void agent_ready(struct attempt *attempt, int events)
{
    const struct check *check = attempt->check;
    struct line *line = attempt->state;
    ssize_t size = recv(attempt->fd, line->bytes + line->size, AGENT_LINE_BYTES - line->size, 0);
    struct agent_reply reply;

    (void)events;
    if (size < 0) {
        if (errno != EAGAIN)
            attempt_drop(attempt);
        return;
    }
    line->size += (size_t)size;
    if (size && line->size < AGENT_LINE_BYTES && !strpbrk(line->bytes, "\r\n"))
        return;

    bool understood = agent_parse(line->bytes, line->size, &reply);
    if (attempt_linger(attempt) && understood)
        check->agent_reply(check->options.context, &reply);
}

static void agent_discard(struct attempt *attempt)
{
    free(attempt->state);
}

static const struct check_kind agent_kind = {
    .socket_type = SOCK_STREAM,
    .descriptors = 1,
    .connected = agent_connected,
    .ready = agent_ready,
    .discard = agent_discard,
};

struct check *agent_start(struct checker *checker, const struct endpoint *agent,
                          const struct config_check *config, agent_reply_fn *reply, void *context)
{
    struct config_check timing = *config;
    struct check_options options = {.config = &timing, .target = *agent, .context = context};

    timing.port = 0;

    struct check *check = check_start_kind(checker, &options, &agent_kind);
    check->agent_reply = reply;
    return check;
}

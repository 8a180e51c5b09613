/* Asking the daemon, with blocking calls. */
#pragma once

#include <jansson.h>

#include "control/protocol.h"

struct control_client {
    const char *path;
    uint32_t timeout_ms; /* the longest silence to bear; 0 for any */
};

/* Takes a piece of output or a notice. False, with errno set, ends the call. May be NULL. */
typedef bool control_sink_fn(void *context, enum control_frame_type type, const char *bytes,
                             size_t size);
/* A sink that adds the output to a `struct buffer`. */
control_sink_fn control_collect;

/*
 * Both return 0, or: -ENOTCONN if no daemon is there or it went away; -ETIMEDOUT if it is silent;
 * -EACCES without permission; -EINVAL for a wrong request; -EAGAIN for "not yet"; -EREMOTEIO if the
 * command failed.
 */
int control_ask(const struct control_client *client, const struct control_request *request,
                control_sink_fn *sink, void *context, struct error *error);
/* Asks for JSON. The caller gives `*reply`, which is NULL after a failure, to json_decref. */
int control_ask_json(const struct control_client *client, struct control_request request,
                     json_t **reply, struct error *error);

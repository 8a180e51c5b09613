/* The daemon's end of the control socket. No client can make it wait, or keep another out. */
#pragma once

#include <ev.h>

#include "control/protocol.h"
#include "report/buffer.h"

enum {
    CONTROL_MAX_CLIENTS = 64
};

struct control_server;
struct control_reply;

/* Returns 0, or a failure for the client: -EINVAL for a wrong request, -EAGAIN for "not yet". */
typedef int control_handler_fn(void *context, const struct control_request *request,
                               struct control_reply *reply, struct error *error);

/* `fd` is a listening socket that does not block, and stays the caller's. */
struct control_server *control_server_open(struct ev_loop *loop, int fd,
                                           control_handler_fn *handler, void *context);
void control_server_close(struct control_server *server);

/* What is added here, before the loop runs again, goes to the client's standard output. */
struct buffer *control_reply_output(struct control_reply *reply);
void control_reply_notice(struct control_reply *reply, const char *text);
/* Bytes held for the client. Falls to 0 when all of them have been sent. */
size_t control_reply_backlog(const struct control_reply *reply);

enum control_progress {
    CONTROL_MORE,    /* call again on the loop's next turn */
    CONTROL_WAITING, /* call again after the next output has been sent */
    CONTROL_FINISHED,
};

struct control_stream {
    /* Called from the loop whenever everything has been sent, so the reader sets the pace. */
    enum control_progress (*next)(void *state, struct control_reply *reply);
    /* Called once, from the loop, however the reply ends. */
    void (*close)(void *state);
    void *state;
};

/* Keeps the reply open after the handler has returned 0. */
void control_reply_stream(struct control_reply *reply, struct control_stream stream);

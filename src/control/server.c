#include "control/server.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/memory.h"

/* The reader of a reply may be a pager. */
static const ev_tstamp request_seconds = 5, reply_seconds = 600, accept_pause_seconds = 0.1;

enum stage {
    READING,
    STREAMING,
    ENDING
};

enum {
    LARGE_REPLY_BYTES = 2 << 20
};

#define NO_FRAME SIZE_MAX

/* A connection carries one request, so it is its reply. */
struct control_reply {
    struct control_server *server;
    size_t slot;
    ev_io io;
    ev_timer deadline; /* not for streams, which hold little */
    uint64_t last_active;
    enum stage stage;
    struct control_stream stream;
    struct buffer out;
    size_t sent, open_frame;
    size_t request_size;
    char request[CONTROL_REQUEST_BYTES];
};

struct control_server {
    struct ev_loop *loop;
    ev_io io;
    ev_timer pause;
    control_handler_fn *handler;
    void *context;
    uint64_t activity; /* orders the clients by when they last made progress */
    struct control_reply *clients[CONTROL_MAX_CLIENTS];
};

static void watch(struct control_reply *reply, int events)
{
    if (ev_is_active(&reply->io) && (reply->io.events & events))
        return;
    ev_io_stop(reply->server->loop, &reply->io);
    ev_io_set(&reply->io, reply->io.fd, events);
    ev_io_start(reply->server->loop, &reply->io);
}

static void close_frame(struct control_reply *reply)
{
    uint32_t size;

    if (reply->open_frame == NO_FRAME)
        return;
    size = reply->out.size - reply->open_frame - sizeof(struct control_frame);
    memcpy(reply->out.bytes + reply->open_frame + offsetof(struct control_frame, size), &size,
           sizeof(size));
    reply->open_frame = NO_FRAME;
}

static void add_frame(struct control_reply *reply, enum control_frame_type type, const char *text)
{
    struct control_frame frame = {type, strlen(text)};

    close_frame(reply);
    buffer_add(&reply->out, &frame, sizeof(frame));
    buffer_add(&reply->out, text, frame.size);
    watch(reply, EV_WRITE);
}

struct buffer *control_reply_output(struct control_reply *reply)
{
    if (reply->open_frame == NO_FRAME) {
        add_frame(reply, CONTROL_OUTPUT, "");
        reply->open_frame = reply->out.size - sizeof(struct control_frame);
    }
    return &reply->out;
}

void control_reply_notice(struct control_reply *reply, const char *text)
{
    add_frame(reply, CONTROL_NOTICE, text);
}

size_t control_reply_backlog(const struct control_reply *reply)
{
    return reply->out.size;
}

void control_reply_stream(struct control_reply *reply, struct control_stream stream)
{
    reply->stream = stream;
    reply->stage = STREAMING;
    ev_timer_stop(reply->server->loop, &reply->deadline);
    watch(reply, EV_WRITE);
}

static void end(struct control_reply *reply, int result, const struct error *error)
{
    if (result == 0)
        add_frame(reply, CONTROL_DONE, "");
    else if (result == -EINVAL)
        add_frame(reply, CONTROL_INVALID, error->text);
    else
        add_frame(reply, result == -EAGAIN ? CONTROL_NOT_YET : CONTROL_FAILED, error->text);
    if (reply->stage == READING) {
        reply->deadline.repeat = reply_seconds;
        ev_timer_again(reply->server->loop, &reply->deadline);
    }
    reply->stage = ENDING;
}

static void hang_up(struct control_reply *reply)
{
    if (reply->stream.close)
        reply->stream.close(reply->stream.state);
    ev_io_stop(reply->server->loop, &reply->io);
    ev_timer_stop(reply->server->loop, &reply->deadline);
    close(reply->io.fd);
    reply->server->clients[reply->slot] = NULL;
    buffer_free(&reply->out);
    free(reply);
}

/* False if the client has gone. */
static bool send_some(struct control_reply *reply)
{
    ssize_t count;

    close_frame(reply);
    if (reply->out.size == 0)
        return true;
    count = send(reply->io.fd, reply->out.bytes + reply->sent, reply->out.size - reply->sent,
                 MSG_NOSIGNAL);
    if (count < 0)
        return errno == EAGAIN || errno == EINTR;
    reply->last_active = ++reply->server->activity;
    reply->sent += count;
    if (reply->sent == reply->out.size)
        reply->sent = reply->out.size = 0;
    return true;
}

static void continue_stream(struct control_reply *reply)
{
    enum control_progress progress = reply->stream.next(reply->stream.state, reply);

    if (progress == CONTROL_FINISHED)
        end(reply, 0, NULL);
    else if (progress == CONTROL_WAITING && reply->out.size == 0)
        watch(reply, EV_READ);
}

static void on_writable(struct control_reply *reply)
{
    if (reply->stage == STREAMING && reply->out.size == 0)
        continue_stream(reply);
    if (!send_some(reply) || (reply->stage == ENDING && reply->out.size == 0))
        hang_up(reply);
}

static void answer(struct control_reply *reply, size_t size)
{
    struct control_server *server = reply->server;
    struct control_request request;
    struct error error = {0};
    json_t *owner;
    int result = control_request_decode(reply->request, size, &request, &owner, &error);

    if (result == 0)
        result = server->handler(server->context, &request, reply, &error);
    json_decref(owner);
    if (result < 0 || reply->stage != STREAMING)
        end(reply, result, &error);
    /* On a busy machine each refill waits for a CPU. Without CAP_NET_ADMIN there are just more. */
    if (reply->out.size > LARGE_REPLY_BYTES)
        setsockopt(reply->io.fd, SOL_SOCKET, SO_SNDBUFFORCE, &(int){LARGE_REPLY_BYTES},
                   sizeof(int));
}

static void read_request(struct control_reply *reply)
{
    char *next = reply->request + reply->request_size, *newline;
    ssize_t count = recv(reply->io.fd, next, sizeof(reply->request) - reply->request_size, 0);
    struct error error;

    if (count <= 0) {
        if (count == 0 || (errno != EAGAIN && errno != EINTR))
            hang_up(reply);
        return;
    }
    reply->request_size += count;
    newline = memchr(next, '\n', count);
    if (newline)
        answer(reply, newline - reply->request);
    else if (reply->request_size == sizeof(reply->request))
        end(reply,
            error_set(&error, -EINVAL, "a request has at most %d bytes", CONTROL_REQUEST_BYTES),
            &error);
}

static void on_client(struct ev_loop *loop, ev_io *io, int events)
{
    struct control_reply *reply = io->data;

    (void)loop;
    if (events & EV_WRITE)
        on_writable(reply);
    else if (reply->stage == READING)
        read_request(reply);
    else
        hang_up(reply); /* a waiting stream's reader has left */
}

static void on_deadline(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    hang_up(timer->data);
}

/* Silent clients go first, but the newest few are spared: their request may be on its way. */
static struct control_reply *choose_victim(const struct control_server *server)
{
    struct control_reply *idlest = server->clients[0], *silent = NULL;
    size_t silent_count = 0;

    for (size_t i = 0; i < CONTROL_MAX_CLIENTS; i++) {
        struct control_reply *client = server->clients[i];

        if (client->last_active < idlest->last_active)
            idlest = client;
        if (client->stage == READING &&
            (++silent_count == 1 || client->last_active < silent->last_active))
            silent = client;
    }
    return silent_count > CONTROL_MAX_CLIENTS / 4 ? silent : idlest;
}

static size_t make_room(struct control_server *server)
{
    struct control_reply *victim;
    size_t slot;

    for (slot = 0; slot < CONTROL_MAX_CLIENTS; slot++)
        if (!server->clients[slot])
            return slot;
    victim = choose_victim(server);
    slot = victim->slot;
    add_frame(victim, CONTROL_FAILED, "dielbd has too many clients, and this was the idlest");
    send_some(victim);
    hang_up(victim);
    return slot;
}

static void welcome(struct control_server *server, int fd)
{
    struct control_reply *reply = NEW(struct control_reply);

    reply->server = server;
    reply->slot = make_room(server);
    reply->open_frame = NO_FRAME;
    reply->last_active = ++server->activity;
    server->clients[reply->slot] = reply;
    ev_io_init(&reply->io, on_client, fd, EV_READ);
    ev_timer_init(&reply->deadline, on_deadline, request_seconds, 0);
    reply->io.data = reply->deadline.data = reply;
    ev_io_start(server->loop, &reply->io);
    ev_timer_start(server->loop, &reply->deadline);
}

/* One client a turn, so that a crowd cannot starve the rest of the loop. */
static void on_listener(struct ev_loop *loop, ev_io *io, int events)
{
    struct control_server *server = io->data;
    int fd = accept4(io->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    (void)events;
    if (fd >= 0) {
        welcome(server, fd);
    } else if (errno != EAGAIN) {
        /* Out of descriptors, the socket stays readable and the loop would spin. */
        ev_io_stop(loop, io);
        ev_timer_set(&server->pause, accept_pause_seconds, 0);
        ev_timer_start(loop, &server->pause);
    }
}

static void on_pause_over(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct control_server *server = timer->data;

    (void)events;
    ev_io_start(loop, &server->io);
}

struct control_server *control_server_open(struct ev_loop *loop, int fd,
                                           control_handler_fn *handler, void *context)
{
    struct control_server *server = NEW(struct control_server);

    *server = (struct control_server){.loop = loop, .handler = handler, .context = context};
    ev_io_init(&server->io, on_listener, fd, EV_READ);
    ev_init(&server->pause, on_pause_over);
    server->io.data = server->pause.data = server;
    ev_io_start(loop, &server->io);
    return server;
}

void control_server_close(struct control_server *server)
{
    for (size_t i = 0; i < CONTROL_MAX_CLIENTS; i++)
        if (server->clients[i])
            hang_up(server->clients[i]);
    ev_io_stop(server->loop, &server->io);
    ev_timer_stop(server->loop, &server->pause);
    free(server);
}

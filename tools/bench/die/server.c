#include "server.h"

#include "base/clock.h"
#include "base/memory.h"
#include "bench.h"
#include "draw.h"

#include <err.h>
#include <errno.h>
#include <math.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BACKLOG 4096

struct connection {
    struct server *server;
    struct ev_loop *loop;
    ev_io io;
    ev_timer work;
    struct address_text client;
    bool answering;
    bool last; /* the client asked to close */
    size_t received;
    char request[2048];
    size_t sent, text_size, padding_size;
    char text[512];
};

static void hang_up(struct connection *connection)
{
    ev_io_stop(connection->loop, &connection->io);
    ev_timer_stop(connection->loop, &connection->work);
    close(connection->io.fd);
    free(connection);
}

static void await(struct connection *connection, int events)
{
    ev_io_stop(connection->loop, &connection->io);
    ev_io_modify(&connection->io, events);
    ev_io_start(connection->loop, &connection->io);
}

static void send_answer(struct connection *connection)
{
    size_t in_text =
        connection->sent < connection->text_size ? connection->sent : connection->text_size;
    struct iovec parts[] = {
        {connection->text + in_text, connection->text_size - in_text},
        {connection->server->padding, connection->padding_size - (connection->sent - in_text)},
    };
    ssize_t size = sendmsg(connection->io.fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
                           MSG_NOSIGNAL);

    if (size < 0 && errno != EAGAIN) {
        hang_up(connection);
        return;
    }
    connection->sent += size > 0 ? (size_t)size : 0;
    connection->answering = connection->sent < connection->text_size + connection->padding_size;
    if (!connection->answering && connection->last) {
        hang_up(connection);
        return;
    }
    await(connection, connection->answering ? EV_WRITE : EV_READ);
    if (!connection->answering && connection->received)
        ev_feed_event(connection->loop, &connection->io, EV_READ);
}

static void on_work_done(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    send_answer(timer->data);
}

static void compose_answer(struct connection *connection, double work_s)
{
    const struct server *server = connection->server;
    const char *client = connection->client.text;
    size_t line_size = strlen(server->name) + strlen(client) + 2;

    connection->answering = true;
    connection->sent = 0;
    connection->padding_size = server->body_size > line_size ? server->body_size - line_size : 0;
    connection->text_size = (size_t)snprintf(
        connection->text, sizeof(connection->text),
        "HTTP/1.1 %s\r\nContent-Length: %zu\r\nX-Die: %s\r\nX-Client: %s\r\nX-Work: %.6f\r\n\r\n"
        "%s %s\n",
        server->fault == SERVER_ANSWERS_503 ? "503 Service Unavailable" : "200 OK",
        line_size + connection->padding_size, server->name, client, work_s, server->name, client);
}

/* A request that brings its own seed costs the same on whichever die it lands. */
static double work_for(struct server *server, const char *head)
{
    const char *text = bench_header(head, "\nX-Seed:");
    uint64_t seed = text ? strtoull(text, NULL, 16) : draw_bits(&server->random);

    if (server->fault != SERVER_WELL || strstr(head, " /now HTTP/"))
        return 0;
    return draw_log_normal(&seed, server->work_s, server->sigma) / server->speed;
}

static void burn(double work_s)
{
    uint64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + (uint64_t)(work_s * 1e9);

    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
        continue;
}

/* Books the worker that is free first. Late timers delay answers, but cost no capacity. */
static double book_worker(struct server *server, double now, double work_s)
{
    double *free_at = server->worker_free_at;

    for (unsigned i = 1; i < server->worker_count; i++)
        if (server->worker_free_at[i] < *free_at)
            free_at = &server->worker_free_at[i];
    *free_at = fmax(*free_at, now) + work_s;
    return *free_at - now;
}

static void serve(struct connection *connection, char *head_end)
{
    struct server *server = connection->server;

    head_end[3] = '\0';
    bool hold = strstr(connection->request, " /hold HTTP/");
    double work_s = work_for(server, connection->request);

    connection->last = strcasestr(connection->request, "\nConnection: close") ||
                       strstr(connection->request, " HTTP/1.0\r");
    connection->received -= (size_t)(head_end + 4 - connection->request);
    memmove(connection->request, head_end + 4, connection->received + 1);
    if (hold)
        return;
    compose_answer(connection, work_s);
    if (work_s > 0 && !server->burn) {
        ev_timer_set(&connection->work, book_worker(server, ev_now(connection->loop), work_s), 0);
        ev_timer_start(connection->loop, &connection->work);
        return;
    }
    if (work_s > 0)
        burn(work_s);
    send_answer(connection);
}

static void receive(struct connection *connection)
{
    char *head_end = strstr(connection->request, "\r\n\r\n");

    if (!head_end) {
        ssize_t size = read(connection->io.fd, connection->request + connection->received,
                            sizeof(connection->request) - 1 - connection->received);

        if (size <= 0) {
            if (size == 0 || errno != EAGAIN)
                hang_up(connection);
            return;
        }
        connection->received += (size_t)size;
        connection->request[connection->received] = '\0';
        head_end = strstr(connection->request, "\r\n\r\n");
    }
    if (connection->server->fault == SERVER_RESETS) {
        setsockopt(connection->io.fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
        hang_up(connection);
    } else if (head_end) {
        serve(connection, head_end);
    }
}

static void on_ready(struct ev_loop *loop, ev_io *io, int events)
{
    struct connection *connection = io->data;

    if (events & EV_WRITE)
        send_answer(connection);
    else if (connection->answering) /* a FIN or the next request: either can wait */
        ev_io_stop(loop, io);
    else
        receive(connection);
}

static void on_connection(struct ev_loop *loop, ev_io *listener, int events)
{
    struct sockaddr_storage storage = {0};
    struct sockaddr *peer = (struct sockaddr *)&storage;
    int fd;

    (void)events;
    while ((fd = accept4(listener->fd, peer, &(socklen_t){sizeof(storage)}, SOCK_NONBLOCK)) >= 0) {
        struct connection *connection = NEW(struct connection);
        struct endpoint client = endpoint_from_sockaddr(peer);

        connection->server = listener->data;
        connection->loop = loop;
        connection->client = address_text(&client.address);
        ev_io_init(&connection->io, on_ready, fd, EV_READ);
        ev_init(&connection->work, on_work_done);
        connection->io.data = connection->work.data = connection;
        ev_io_start(loop, &connection->io);
    }
    if (errno == EMFILE)
        err(EXIT_FAILURE, "cannot accept");
}

int server_listen(struct server *server, const struct endpoint *endpoint)
{
    struct sockaddr_storage storage;
    socklen_t size = endpoint_to_sockaddr(endpoint, &storage);
    int fd = bench_socket(endpoint);

    if (fd < 0)
        return -errno;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){server->reuseport}, sizeof(int));
    if (endpoint->address.family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){1}, sizeof(int));
    if (bind(fd, (struct sockaddr *)&storage, size) || listen(fd, BACKLOG)) {
        int code = -errno;

        close(fd);
        return code;
    }
    ev_io *listener = NEW(ev_io);

    ev_io_init(listener, on_connection, fd, EV_READ);
    listener->data = server;
    ev_io_start(EV_DEFAULT, listener);
    return 0;
}

#include "daemon/exporter.h"

#include <errno.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "report/metrics.h"

enum {
    MAX_CLIENTS = 16,
    CLIENT_SECONDS = 30, /* in all, so that a trickle holds no place */
    /* Bounds a request's headers, and sets how much of the reply one turn of the loop sends. */
    CLIENT_BYTES = 256 * 1024,
};

struct client {
    struct MHD_Connection *connection; /* NULL: the place is free */
    ev_timer deadline;
    bool scraping;
};

struct exporter {
    struct ev_loop *loop;
    struct balancer *balancer;
    struct MHD_Daemon *http;
    int fd;
    ev_io io;
    ev_timer timer;
    struct client clients[MAX_CLIENTS];
};

struct scrape {
    struct metrics *metrics;
    struct buffer piece;
    size_t taken;
    bool more;
};

static ssize_t read_scrape(void *context, uint64_t position, char *bytes, size_t size)
{
    struct scrape *scrape = context;

    (void)position;
    if (scrape->taken == scrape->piece.size) {
        scrape->taken = scrape->piece.size = 0;
        scrape->more = scrape->more && metrics_next(scrape->metrics, &scrape->piece);
        if (scrape->piece.size == 0)
            return MHD_CONTENT_READER_END_OF_STREAM;
    }
    if (size > scrape->piece.size - scrape->taken)
        size = scrape->piece.size - scrape->taken;
    memcpy(bytes, scrape->piece.bytes + scrape->taken, size);
    scrape->taken += size;
    return (ssize_t)size;
}

static void free_scrape(void *context)
{
    struct scrape *scrape = context;

    metrics_close(scrape->metrics);
    buffer_free(&scrape->piece);
    free(scrape);
}

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status,
                               struct MHD_Response *response, const char *type)
{
    enum MHD_Result result;

    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result respond_text(struct MHD_Connection *connection, unsigned status,
                                    const char *text)
{
    return respond(
        connection, status,
        MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY),
        "text/plain; charset=utf-8");
}

static enum MHD_Result respond_metrics(struct exporter *exporter, struct MHD_Connection *connection)
{
    struct MHD_Response *response;
    struct snapshot snapshot;
    struct scrape *scrape;
    struct error error;

    if (balancer_snapshot(exporter->balancer, NULL, &snapshot, &error) < 0)
        return respond_text(connection, MHD_HTTP_INTERNAL_SERVER_ERROR, error.text);
    scrape = NEW(struct scrape);
    *scrape = (struct scrape){.metrics = metrics_open(&snapshot), .more = true};
    balancer_snapshot_free(&snapshot);
    response = MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, CLIENT_BYTES / 2, read_scrape,
                                                 scrape, free_scrape);
    if (!response)
        free_scrape(scrape);
    return respond(connection, MHD_HTTP_OK, response, "text/plain; version=0.0.4; charset=utf-8");
}

static struct client *find_client(struct exporter *exporter,
                                  const struct MHD_Connection *connection)
{
    for (size_t i = 0; i < MAX_CLIENTS; i++)
        if (exporter->clients[i].connection == connection)
            return &exporter->clients[i];
    return NULL;
}

/* NOLINTBEGIN(readability-non-const-parameter): the library sets the signature */
static enum MHD_Result on_request(void *exporter, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *body, size_t *body_size, void **state)
/* NOLINTEND(readability-non-const-parameter) */
{
    struct client *client = find_client(exporter, connection);

    (void)version, (void)body, (void)body_size, (void)state;
    if (!client)
        return MHD_NO;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return respond_text(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "use GET /metrics\n");
    if (strcmp(path, "/metrics") != 0)
        return respond_text(connection, MHD_HTTP_NOT_FOUND, "dielb serves only /metrics\n");
    client->scraping = true;
    return respond_metrics(exporter, connection);
}

static void release(struct ev_loop *loop, struct client *client)
{
    ev_timer_stop(loop, &client->deadline);
    client->connection = NULL;
}

/* The library sees the connection end, and frees it. */
static void cut_off(struct ev_loop *loop, struct client *client)
{
    shutdown(
        MHD_get_connection_info(client->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
        SHUT_RDWR);
    release(loop, client);
}

static void on_deadline(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)events;
    cut_off(loop, timer->data);
}

/* Lower gives way first: silent clients before scrapes, and the old before the new. */
static double standing(struct ev_loop *loop, struct client *client)
{
    return ev_timer_remaining(loop, &client->deadline) + (client->scraping ? CLIENT_SECONDS : 0);
}

static struct client *make_room(struct exporter *exporter)
{
    struct client *client = find_client(exporter, NULL);

    if (client)
        return client;
    client = &exporter->clients[0];
    for (size_t i = 1; i < MAX_CLIENTS; i++)
        if (standing(exporter->loop, &exporter->clients[i]) < standing(exporter->loop, client))
            client = &exporter->clients[i];
    cut_off(exporter->loop, client);
    return client;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode code)
{
    struct exporter *exporter = context;
    struct client *client;

    (void)state;
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        client = find_client(exporter, connection);
        if (client)
            release(exporter->loop, client);
        return;
    }
    client = make_room(exporter);
    *client = (struct client){.connection = connection};
    ev_timer_init(&client->deadline, on_deadline, CLIENT_SECONDS, 0);
    client->deadline.data = client;
    /* Clients that are accepted in one turn must still differ in age. */
    ev_now_update(exporter->loop);
    ev_timer_start(exporter->loop, &client->deadline);
}

static void run(struct exporter *exporter)
{
    MHD_UNSIGNED_LONG_LONG wait_ms;

    MHD_run(exporter->http);
    ev_timer_stop(exporter->loop, &exporter->timer);
    if (MHD_get_timeout(exporter->http, &wait_ms) == MHD_YES) {
        ev_timer_set(&exporter->timer, (double)wait_ms / 1000, 0);
        ev_timer_start(exporter->loop, &exporter->timer);
    }
}

static void on_io(struct ev_loop *loop, ev_io *io, int events)
{
    (void)loop, (void)events;
    run(io->data);
}

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    run(timer->data);
}

static int set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof(value));
}

/* Only for the moment of a move, or a second daemon would silently take half of the scrapes. */
static void share_port(int fd, const struct exporter *previous, bool share)
{
    if (previous) {
        set_option(previous->fd, SOL_SOCKET, SO_REUSEPORT, share);
        set_option(fd, SOL_SOCKET, SO_REUSEPORT, share);
    }
}

static int listen_on(const struct endpoint *endpoint, const struct exporter *previous,
                     struct error *error)
{
    struct sockaddr_storage address;
    socklen_t size = endpoint_to_sockaddr(endpoint, &address);
    int fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int result = fd;

    if (fd < 0)
        return error_system(error, -errno, "metrics: cannot open a socket");
    share_port(fd, previous, true);
    if (set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) < 0 || bind(fd, (void *)&address, size) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        result = error_system(error, -errno, "metrics: cannot listen on %s",
                              endpoint_text(endpoint).text);
    share_port(fd, previous, false);
    if (result < 0)
        close(fd);
    return result;
}

/* The library's own limit leaves room for clients that were cut off and are not yet freed. */
static struct MHD_Daemon *start_http(struct exporter *exporter)
{
    return MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, on_request, exporter,
                            MHD_OPTION_LISTEN_SOCKET, exporter->fd, MHD_OPTION_CONNECTION_LIMIT,
                            (unsigned)(2 * MAX_CLIENTS), MHD_OPTION_CONNECTION_MEMORY_LIMIT,
                            (size_t)CLIENT_BYTES, MHD_OPTION_NOTIFY_CONNECTION, on_connection,
                            exporter, MHD_OPTION_END);
}

int exporter_open(struct ev_loop *loop, struct balancer *balancer, const struct endpoint *endpoint,
                  const struct exporter *previous, struct exporter **exporter, struct error *error)
{
    int fd = endpoint->port ? listen_on(endpoint, previous, error) : 0;
    struct exporter *opened;

    *exporter = NULL;
    if (!endpoint->port || fd < 0)
        return fd;
    opened = NEW(struct exporter);
    *opened = (struct exporter){.loop = loop, .balancer = balancer, .fd = fd};
    opened->http = start_http(opened);
    if (!opened->http) {
        close(fd);
        free(opened);
        return error_set(error, -EIO, "metrics: cannot start the HTTP server");
    }
    ev_io_init(&opened->io, on_io,
               MHD_get_daemon_info(opened->http, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, EV_READ);
    ev_init(&opened->timer, on_timer);
    opened->io.data = opened->timer.data = opened;
    ev_io_start(loop, &opened->io);
    *exporter = opened;
    return 0;
}

void exporter_close(struct exporter *exporter)
{
    if (!exporter)
        return;
    ev_io_stop(exporter->loop, &exporter->io);
    ev_timer_stop(exporter->loop, &exporter->timer);
    MHD_stop_daemon(exporter->http);
    free(exporter);
}

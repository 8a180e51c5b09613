#include "client.h"

#include "base/memory.h"
#include "draw.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NO_DIE SIZE_MAX
/* Keeps a closed loop from spinning on a service that refuses. */
#define PAUSE_AFTER_FAILURE_S 0.01

enum phase {
    THINKING,
    CONNECTING,
    AWAITING_HEAD,
    AWAITING_BODY,
    LINGERING
};

struct client {
    LIST_ENTRY(client) link;
    struct crowd *crowd;
    const struct endpoint *target, *source;
    uint64_t random;
    enum phase phase;
    ev_io io; /* active while there is a connection */
    ev_timer timer;
    double due; /* when the present or next page should start */
    unsigned pages_done, assets_left;
    size_t die;
    bool server_closes;
    size_t head_size, body_left;
    char head[1024];
};

static bool in_page(const struct client *client)
{
    return client->phase != THINKING && client->phase != LINGERING;
}

static bool counted(const struct client *client)
{
    return client->due >= client->crowd->count_from;
}

static void wake_at(struct client *client, double time)
{
    struct ev_loop *loop = client->crowd->loop;

    ev_timer_stop(loop, &client->timer);
    ev_timer_set(&client->timer, time - ev_now(loop), 0);
    ev_timer_start(loop, &client->timer);
}

static void disconnect(struct client *client)
{
    if (ev_is_active(&client->io)) {
        ev_io_stop(client->crowd->loop, &client->io);
        close(client->io.fd);
    }
}

static void leave(struct client *client)
{
    disconnect(client);
    ev_timer_stop(client->crowd->loop, &client->timer);
    LIST_REMOVE(client, link);
    free(client);
}

static void think(struct client *client, double least_s)
{
    client->phase = THINKING;
    client->due =
        ev_time() + fmax(least_s, draw_exponential(&client->random, client->crowd->plan.think));
    wake_at(client, client->due);
}

static void end_visit(struct client *client, double pause_s)
{
    if (client->crowd->stopping || client->crowd->plan.rate > 0) {
        leave(client);
        return;
    }
    disconnect(client);
    client->pages_done = 0;
    think(client, pause_s);
}

/* A failed page is given the whole timeout, so that failing fast never improves a percentile. */
static void fail(struct client *client, enum failure failure)
{
    if (counted(client))
        tally_page(&client->crowd->tally, client->crowd->plan.timeout, failure);
    end_visit(client, PAUSE_AFTER_FAILURE_S);
}

static void end_page(struct client *client)
{
    struct crowd *crowd = client->crowd;

    if (counted(client))
        tally_page(&crowd->tally, ev_time() - client->due, FAILURE_NONE);
    if (crowd->stopping) {
        leave(client);
    } else if (++client->pages_done != (unsigned)crowd->plan.pages) {
        think(client, 0);
    } else {
        client->phase = LINGERING;
        wake_at(client, ev_now(crowd->loop) + crowd->plan.linger);
    }
}

static int bind_source(int fd, const struct endpoint *source)
{
    struct sockaddr_storage storage;
    socklen_t size = endpoint_to_sockaddr(source, &storage);

    setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int));
    return bind(fd, (struct sockaddr *)&storage, size);
}

static void start_connecting(struct client *client)
{
    struct sockaddr_storage storage;
    socklen_t size = endpoint_to_sockaddr(client->target, &storage);
    int fd = bench_socket(client->target);

    if (fd < 0) {
        fail(client, FAILURE_LOCAL);
        return;
    }
    client->phase = CONNECTING;
    client->die = NO_DIE;
    client->crowd->tally.connections += counted(client);
    ev_io_set(&client->io, fd, EV_WRITE);
    ev_io_start(client->crowd->loop, &client->io);
    if (client->source && bind_source(fd, client->source))
        fail(client, FAILURE_LOCAL);
    else if (connect(fd, (struct sockaddr *)&storage, size) && errno != EINPROGRESS)
        fail(client, errno == EADDRNOTAVAIL ? FAILURE_LOCAL : FAILURE_REFUSED);
}

static void ask(struct client *client)
{
    const struct plan *plan = &client->crowd->plan;
    bool is_asset = client->assets_left < (unsigned)plan->assets;
    char number[16] = "";
    char request[3 * PLAN_TEXT_LIMIT];

    if (!ev_is_active(&client->io)) {
        start_connecting(client);
        return;
    }
    if (is_asset)
        snprintf(number, sizeof(number), "%u",
                 draw_zipf(&client->random, (unsigned)plan->asset_choices));
    int size = snprintf(
        request, sizeof(request),
        "GET %s%s HTTP/1.1\r\nHost: lab.test\r\n%s\r\nX-Seed: %016" PRIx64 "\r\n\r\n",
        is_asset ? "/files/" : plan->path, number, plan->header, draw_bits(&client->random));

    if (send(client->io.fd, request, (size_t)size, MSG_NOSIGNAL) != size) {
        fail(client, client->phase == CONNECTING ? FAILURE_REFUSED : FAILURE_RESET);
        return;
    }
    client->phase = AWAITING_HEAD;
    client->head_size = 0;
}

static void note_die(struct client *client)
{
    struct tally *tally = &client->crowd->tally;
    const char *name = bench_header(client->head, "\nX-Die:");
    const char *work = bench_header(client->head, "\nX-Work:");

    if (!name)
        return;
    size_t die = tally_die(tally, name);

    if (counted(client)) {
        tally->moves += client->die != NO_DIE && client->die != die;
        tally->dies[die].connections += client->die == NO_DIE;
        tally->dies[die].requests++;
        tally->dies[die].work_s += work ? strtod(work, NULL) : 0;
    }
    client->die = die;
}

/* Collects the head. Once it is whole, lowers `*size` to the bytes that belong to the body. */
static enum failure take_head(struct client *client, const char *bytes, size_t *size)
{
    size_t before = client->head_size;
    size_t room = sizeof(client->head) - 1 - before;
    size_t taken = *size < room ? *size : room;

    memcpy(client->head + before, bytes, taken);
    client->head_size += taken;
    client->head[client->head_size] = '\0';
    char *end = strstr(client->head, "\r\n\r\n");

    if (!end)
        return taken == room ? FAILURE_PROTOCOL : FAILURE_NONE;
    *end = '\0';
    *size -= (size_t)(end + 4 - client->head) - before;
    const char *length = bench_header(client->head, "\nContent-Length:");

    note_die(client);
    if (end - client->head < 12 || strncmp(client->head, "HTTP/1.", 7) != 0)
        return FAILURE_PROTOCOL;
    if (client->head[9] != '2')
        return FAILURE_STATUS;
    if (!length)
        return FAILURE_PROTOCOL;
    client->body_left = strtoull(length, NULL, 10);
    client->server_closes = strcasestr(client->head, "\nConnection: close");
    client->phase = AWAITING_BODY;
    return FAILURE_NONE;
}

static void end_request(struct client *client)
{
    client->crowd->tally.requests += counted(client);
    if (client->server_closes)
        disconnect(client);
    if (client->assets_left) {
        client->assets_left--;
        ask(client);
    } else {
        end_page(client);
    }
}

static void take_answer(struct client *client, const char *bytes, size_t size)
{
    enum failure failure = FAILURE_NONE;

    client->crowd->tally.bytes += counted(client) ? size : 0;
    if (client->phase == AWAITING_HEAD)
        failure = take_head(client, bytes, &size);
    if (failure)
        fail(client, failure);
    else if (client->phase == AWAITING_HEAD)
        return;
    else if (client->phase != AWAITING_BODY || size > client->body_left)
        fail(client, FAILURE_PROTOCOL);
    else if (!(client->body_left -= size))
        end_request(client);
}

static void on_ready(struct ev_loop *loop, ev_io *io, int events)
{
    struct client *client = io->data;
    char bytes[65536];

    (void)events;
    if (client->phase == CONNECTING) {
        ev_io_stop(loop, io);
        ev_io_modify(io, EV_READ);
        ev_io_start(loop, io);
        ask(client);
        return;
    }
    ssize_t size = read(io->fd, bytes, sizeof(bytes));

    if (size < 0 && errno == EAGAIN)
        return;
    if (client->phase == LINGERING)
        end_visit(client, 0);
    else if (size <= 0)
        fail(client, size ? FAILURE_RESET : FAILURE_CLOSED);
    else
        take_answer(client, bytes, (size_t)size);
}

static void start_page(struct client *client)
{
    struct crowd *crowd = client->crowd;

    if (counted(client))
        crowd->tally.worst_lag_s = fmax(crowd->tally.worst_lag_s, ev_time() - client->due);
    client->assets_left = (unsigned)crowd->plan.assets;
    wake_at(client, client->due + crowd->plan.timeout);
    ask(client);
}

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct client *client = timer->data;

    (void)loop, (void)events;
    if (in_page(client))
        fail(client, FAILURE_TIMEOUT);
    else if (client->phase == LINGERING)
        end_visit(client, 0);
    else
        start_page(client);
}

void client_add(struct crowd *crowd, double due, uint64_t seed)
{
    const struct plan *plan = &crowd->plan;
    struct client *client = NEW(struct client);
    size_t number = crowd->added++;

    client->crowd = crowd;
    client->random = seed;
    client->due = due;
    client->target = &plan->targets.items[number % plan->targets.count];
    if (plan->sources.count)
        client->source = &plan->sources.items[number % plan->sources.count];
    ev_init(&client->io, on_ready);
    ev_init(&client->timer, on_timer);
    client->io.data = client->timer.data = client;
    LIST_INSERT_HEAD(&crowd->clients, client, link);
    wake_at(client, due);
}

void client_dismiss_all(struct crowd *crowd)
{
    struct client *next;

    crowd->stopping = true;
    for (struct client *client = LIST_FIRST(&crowd->clients); client; client = next) {
        next = LIST_NEXT(client, link);
        if (!in_page(client))
            leave(client);
    }
}

#include "probe/attempt.h"

#include <ctype.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"

enum {
    LINGER_MS = 200,
    LINGER_BYTES = 16384,
    WARNING_GAP_SECONDS = 60
};

void attempt_warn(struct checker *checker, int code)
{
    if (ev_now(checker->loop) < checker->next_warning)
        return;
    checker->next_warning = ev_now(checker->loop) + WARNING_GAP_SECONDS;
    log_warning("health checks are delayed by this machine, not by their targets: %s",
                strerror(-code));
}

void attempt_watch(struct attempt *attempt, int events)
{
    struct ev_loop *loop = attempt->check->checker->loop;

    ev_io_stop(loop, &attempt->io);
    ev_io_set(&attempt->io, attempt->fd, events);
    if (events)
        ev_io_start(loop, &attempt->io);
}

void attempt_set_deadline(struct attempt *attempt, ev_tstamp seconds)
{
    struct ev_loop *loop = attempt->check->checker->loop;

    ev_timer_stop(loop, &attempt->deadline);
    ev_timer_set(&attempt->deadline, seconds, 0);
    ev_timer_start(loop, &attempt->deadline);
}

static void discard_state(struct attempt *attempt)
{
    if (attempt->state)
        attempt->check->kind->discard(attempt);
    attempt->state = NULL;
}

static void destroy(struct attempt *attempt)
{
    struct check *check = attempt->check;
    struct checker *checker = check->checker;

    ev_io_stop(checker->loop, &attempt->io);
    ev_timer_stop(checker->loop, &attempt->deadline);
    if (attempt->prepared && check->options.release)
        check->options.release(check->options.context, attempt->fd);
    if (attempt->fd >= 0)
        close(attempt->fd);
    LIST_REMOVE(attempt, link);
    check->attempt_count--;
    checker->descriptors -= check->kind->descriptors;
    free(attempt);
}

void attempt_drop(struct attempt *attempt)
{
    discard_state(attempt);
    /* A reset leaves no TIME_WAIT. Unlike one sent by close, it precedes `release`. */
    if (attempt->fd >= 0 && attempt->check->kind->socket_type == SOCK_STREAM)
        (void)connect(attempt->fd, &(struct sockaddr){.sa_family = AF_UNSPEC},
                      sizeof(struct sockaddr));
    destroy(attempt);
}

static bool claim_result(const struct attempt *attempt)
{
    if (attempt->serial < attempt->check->last_reported)
        return false;
    attempt->check->last_reported = attempt->serial;
    return true;
}

bool attempt_linger(struct attempt *attempt)
{
    discard_state(attempt);
    attempt->stage = ATTEMPT_LINGERING;
    attempt_watch(attempt, EV_READ);
    attempt_set_deadline(attempt, LINGER_MS / 1e3);
    return claim_result(attempt);
}

void attempt_finish(struct attempt *attempt, bool passed, const char *detail)
{
    struct check *check = attempt->check;
    bool newest = check->options.result && claim_result(attempt);

    attempt_drop(attempt);
    if (newest)
        check->options.result(check->options.context, passed, detail);
}

void attempt_finish_politely(struct attempt *attempt, bool passed, const char *detail)
{
    const struct check_options *options = &attempt->check->options;

    if (attempt_linger(attempt))
        options->result(options->context, passed, detail);
}

static void fail_in_words(struct attempt *attempt, int code)
{
    char detail[80];

    snprintf(detail, sizeof(detail), "%s", strerror(-code));
    detail[0] = (char)tolower((unsigned char)detail[0]);
    attempt_finish(attempt, false, detail);
}

static bool is_shortage(int code)
{
    return code == -EMFILE || code == -ENFILE || code == -ENOMEM || code == -ENOBUFS ||
           code == -EADDRINUSE || code == -EADDRNOTAVAIL || code == -EAGAIN;
}

void attempt_fail(struct attempt *attempt, int code)
{
    if (!is_shortage(code)) {
        fail_in_words(attempt, code);
        return;
    }
    attempt_warn(attempt->check->checker, code);
    attempt_drop(attempt);
}

static void begin_talking(struct attempt *attempt)
{
    attempt->stage = ATTEMPT_TALKING;
    attempt->check->kind->connected(attempt);
}

static void finish_connecting(struct attempt *attempt)
{
    int failure = 0;

    getsockopt(attempt->fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof(failure)});
    if (failure)
        attempt_fail(attempt, -failure);
    else
        begin_talking(attempt);
}

static void drain(struct attempt *attempt)
{
    char bytes[LINGER_BYTES];
    ssize_t size = recv(attempt->fd, bytes, sizeof(bytes), 0);

    if (size < 0 && errno == EAGAIN)
        return;
    if (size <= 0 || (attempt->drained_bytes += (size_t)size) >= LINGER_BYTES)
        attempt_drop(attempt);
}

static void on_ready(struct ev_loop *loop, ev_io *io, int events)
{
    struct attempt *attempt = io->data;

    (void)loop;
    if (attempt->stage == ATTEMPT_CONNECTING)
        finish_connecting(attempt);
    else if (attempt->stage == ATTEMPT_TALKING)
        attempt->check->kind->ready(attempt, events);
    else
        drain(attempt);
}

static bool is_ready(const struct attempt *attempt)
{
    struct pollfd wanted = {attempt->fd, attempt->io.events & EV_WRITE ? POLLOUT : POLLIN, 0};

    return poll(&wanted, 1, 0) > 0;
}

static void time_out(struct attempt *attempt)
{
    uint32_t ms = attempt->check->config.timeout_ms;
    char detail[40];

    snprintf(detail, sizeof(detail), "timed out after %u%s", ms % 1000 ? ms : ms / 1000,
             ms % 1000 ? "ms" : "s");
    attempt_finish(attempt, false, detail);
}

static void on_deadline(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct attempt *attempt = timer->data;
    const struct check_kind *kind = attempt->check->kind;

    (void)loop;
    (void)events;
    if (!attempt->extended && is_ready(attempt)) {
        /* The target has answered and it is this process that is late. */
        attempt->extended = true;
        attempt_set_deadline(attempt, attempt->check->config.timeout_ms / 1e3);
    } else if (attempt->stage == ATTEMPT_LINGERING) {
        /* The server is still reading, and would log a reset as an error. */
        shutdown(attempt->fd, SHUT_WR);
        destroy(attempt);
    } else if (attempt->stage == ATTEMPT_CONNECTING || !kind->expired || !kind->expired(attempt)) {
        time_out(attempt);
    }
}

static struct attempt *attempt_new(struct check *check)
{
    struct attempt *attempt = NEW(struct attempt);

    attempt->check = check;
    attempt->serial = ++check->last_started;
    ev_init(&attempt->io, on_ready);
    ev_init(&attempt->deadline, on_deadline);
    /* Ahead of `io`, so that it sees what arrived during a stall before that is consumed. */
    ev_set_priority(&attempt->deadline, 1);
    attempt->io.data = attempt->deadline.data = attempt;
    LIST_INSERT_HEAD(&check->attempts, attempt, link);
    check->attempt_count++;
    check->checker->descriptors += check->kind->descriptors;
    return attempt;
}

static void start_connecting(struct attempt *attempt)
{
    struct check *check = attempt->check;
    struct sockaddr_storage address;
    socklen_t size = endpoint_to_sockaddr(&check->options.target, &address);

    if (check->kind->configure)
        check->kind->configure(attempt);
    attempt_set_deadline(attempt, check->config.timeout_ms / 1e3);
    if (connect(attempt->fd, (struct sockaddr *)&address, size) == 0)
        begin_talking(attempt);
    else if (errno == EINPROGRESS)
        attempt_watch(attempt, EV_WRITE);
    else
        attempt_fail(attempt, -errno);
}

void attempt_start(struct check *check)
{
    const struct check_options *options = &check->options;
    struct attempt *attempt = attempt_new(check);

    attempt->fd = socket(options->target.address.family,
                         check->kind->socket_type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (attempt->fd < 0) {
        attempt_fail(attempt, -errno);
        return;
    }

    int code = options->prepare ? options->prepare(options->context, attempt->fd) : 0;
    attempt->prepared = code >= 0;
    if (attempt->prepared)
        start_connecting(attempt);
    else if (code == -EADDRNOTAVAIL) /* from bind it means a wrong address, not a lack of ports */
        fail_in_words(attempt, code);
    else
        attempt_fail(attempt, code);
}

/* When attempts start. */
#include "probe/check.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/memory.h"
#include "probe/attempt.h"

enum {
    MAX_ATTEMPTS = 8,        /* of one check at a time */
    CHECKS_PER_PHASE = 64,   /* share a wake-up */
    PHASE_GRID_MS = 10,      /* bounds the wake-ups however many checks there are */
    LAUNCHES_PER_TURN = 128, /* then the rest of the loop runs */
    LAUNCHES_PER_TLS = 32    /* what a handshake counts as, since it takes milliseconds */
};

static void leave_queue(struct check *check)
{
    if (check->is_due)
        TAILQ_REMOVE(&check->checker->due, check, due_link);
    check->is_due = false;
}

static void launch_after(struct checker *checker, ev_tstamp seconds)
{
    if (ev_is_active(&checker->launcher))
        return;
    ev_timer_set(&checker->launcher, seconds, 0);
    ev_timer_start(checker->loop, &checker->launcher);
}

/* First come, first served: under overload every check slows down and none starves. */
static void on_launch(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct checker *checker = timer->data;

    (void)events;
    ev_now_update(loop); /* or a stall earlier in this turn would shorten the timeouts */
    for (int launches = 0; launches < LAUNCHES_PER_TURN && !TAILQ_EMPTY(&checker->due);) {
        struct check *check = TAILQ_FIRST(&checker->due);

        if (checker->descriptors >= checker->descriptor_limit) {
            attempt_warn(checker, -EMFILE);
            launch_after(checker, PHASE_GRID_MS / 1e3);
            return;
        }
        launches +=
            check->kind == &http_kind && check->config.type == CHECK_HTTPS ? LAUNCHES_PER_TLS : 1;
        leave_queue(check);
        attempt_start(check);
    }
    if (!TAILQ_EMPTY(&checker->due))
        launch_after(checker, 0);
}

static void join_queue(struct check *check)
{
    if (check->is_due || check->attempt_count >= MAX_ATTEMPTS)
        return;
    check->is_due = true;
    TAILQ_INSERT_TAIL(&check->checker->due, check, due_link);
}

static void on_period(struct ev_loop *loop, ev_periodic *period, int events)
{
    struct check *check = period->data;

    (void)events;
    join_queue(check);
    ev_feed_event(loop, &check->checker->launcher, EV_TIMER);
}

int checker_new(struct ev_loop *loop, struct checker **checker, struct error *error)
{
    struct http_client *http;
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return error_system(error, -errno, "cannot read the limit on open files");

    int code = http_client_new(loop, &http, error);
    if (code < 0)
        return code;

    struct checker *made = *checker = NEW(struct checker);
    made->loop = loop;
    made->http = http;
    made->descriptor_limit = files.rlim_cur / 4 * 3;
    TAILQ_INIT(&made->due);
    ev_init(&made->launcher, on_launch);
    ev_set_priority(&made->launcher, -1); /* after everything that is due has joined the queue */
    made->launcher.data = made;
    return 0;
}

void checker_free(struct checker *checker)
{
    if (!checker)
        return;
    ev_timer_stop(checker->loop, &checker->launcher);
    http_client_free(checker->http);
    free(checker);
}

/* Steps of the golden ratio spread any number of groups evenly over the interval. */
static ev_tstamp next_phase(struct checker *checker, uint32_t interval_ms)
{
    uint32_t fraction = checker->checks_started++ / CHECKS_PER_PHASE * 0x9e3779b9U;
    uint64_t ms = (uint64_t)fraction * interval_ms >> 32;

    return (double)(ms - ms % PHASE_GRID_MS) / 1e3;
}

struct check *check_start_kind(struct checker *checker, const struct check_options *options,
                               const struct check_kind *kind)
{
    struct check *check = NEW(struct check);
    struct config_check *config = &check->config;

    *check = (struct check){
        .checker = checker, .kind = kind, .options = *options, .config = *options->config};
    config->path = memory_string(config->path);
    config->host = memory_string(config->host);
    config->send = memory_string(config->send);
    check->options.config = config;
    if (!options->authority.address.family)
        check->options.authority = options->target;
    if (config->port)
        check->options.target.port = check->options.authority.port = config->port;

    ev_periodic_init(&check->period, on_period, next_phase(checker, config->interval_ms),
                     config->interval_ms / 1e3, NULL);
    check->period.data = check;
    ev_periodic_start(checker->loop, &check->period);
    join_queue(check);
    launch_after(checker, 0);
    return check;
}

struct check *check_start(struct checker *checker, const struct check_options *options)
{
    static const struct check_kind *const kinds[] = {
        [CHECK_TCP] = &tcp_kind,
        [CHECK_HTTP] = &http_kind,
        [CHECK_HTTPS] = &http_kind,
        [CHECK_UDP] = &udp_kind,
    };
    const struct check_kind *kind = kinds[options->config->type];

    return kind ? check_start_kind(checker, options, kind) : NULL;
}

void check_stop(struct check *check)
{
    if (!check)
        return;
    ev_periodic_stop(check->checker->loop, &check->period);
    leave_queue(check);
    while (!LIST_EMPTY(&check->attempts))
        attempt_drop(LIST_FIRST(&check->attempts));
    free(check->config.path);
    free(check->config.host);
    free(check->config.send);
    free(check);
}

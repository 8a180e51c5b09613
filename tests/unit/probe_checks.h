/* A loop with one checker, and a record of the results that it gives. */
#pragma once

#include "probe/agent.h"
#include "probe_support.h"

#define SERVER "127.0.0.1:8000"
#define CHECK_TEST(test) cmocka_unit_test_teardown(test, end_checks)
#define RUN_UNTIL(condition)                                         \
    for (uint64_t limit = clock_ms() + PATIENCE_MS; !(condition);) { \
        assert_true(clock_ms() < limit);                             \
        run_for(2);                                                  \
    }

static struct {
    struct ev_loop *loop;
    struct checker *checker;
    struct check *check;
    struct config_check config;
    struct check_options options;
    unsigned passes, failures;
    char detail[100];
} bench;

static inline void record_result(void *context, bool passed, const char *detail)
{
    (void)context;
    bench.passes += passed;
    bench.failures += !passed;
    snprintf(bench.detail, sizeof(bench.detail), "%s", detail);
}

static inline void begin_checks(enum check_type type)
{
    struct error error;

    enter_network();
    bench.loop = ev_loop_new(0);
    assert_int_equal(checker_new(bench.loop, &bench.checker, &error), 0);
    bench.config = (struct config_check){type, 50, 5000, 3, 2, 0, 200, 399, "/", "", ""};
    bench.options = (struct check_options){
        .config = &bench.config, .target = at(SERVER), .result = record_result};
}

static inline int end_checks(void **state)
{
    (void)state;
    check_stop(bench.check);
    checker_free(bench.checker);
    if (bench.loop)
        ev_loop_destroy(bench.loop);
    end_children();
    memset(&bench, 0, sizeof(bench));
    return 0;
}

static inline void break_loop(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)timer;
    (void)events;
    ev_break(loop, EVBREAK_ONE);
}

static inline void run_for(unsigned ms)
{
    ev_timer timer;

    ev_now_update(bench.loop);
    ev_timer_init(&timer, break_loop, ms / 1e3, 0);
    ev_timer_start(bench.loop, &timer);
    ev_run(bench.loop, 0);
}

static inline void restart_check(void)
{
    check_stop(bench.check);
    bench.passes = bench.failures = 0;
    bench.check = check_start(bench.checker, &bench.options);
}

static inline void expect_result(bool passed, const char *detail)
{
    restart_check();
    RUN_UNTIL(bench.passes + bench.failures);
    assert_string_equal(bench.detail, detail);
    assert_int_equal(passed ? bench.failures : bench.passes, 0);
}

/* The next client of a listener that does not block. */
static inline int await_client(int listener)
{
    int client;

    RUN_UNTIL((client = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0);
    return client;
}

static inline void say(int fd, const char *text)
{
    assert_int_equal(send(fd, text, strlen(text), MSG_NOSIGNAL), strlen(text));
}

static inline unsigned count_time_wait(void)
{
    FILE *file = fopen("/proc/self/net/tcp", "r");
    char line[256];
    unsigned count = 0;

    assert_non_null(file);
    while (fgets(line, sizeof(line), file))
        count += strncmp(line + 33, " 06 ", 4) == 0;
    fclose(file);
    return count;
}

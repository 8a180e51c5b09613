/* Scans on a clock that runs fast, and workers to find. */
#pragma once

#include <sys/epoll.h>

#include "probe/listeners.h"
#include "probe_support.h"

#define SERVER "127.0.0.1:8000"
#define SCAN_TEST(test) cmocka_unit_test_teardown(test, end_scans)
#define SCAN_UNTIL(condition)                                              \
    for (uint64_t limit = clock_ms() + PATIENCE_MS; scan(), !(condition);) \
    assert_true(clock_ms() < limit)

static struct listeners *listeners;
static struct listener_list found;
static uint64_t now_ms;

static inline void begin_scans(void)
{
    enter_network();
    now_ms = 1000000;
    listeners = listeners_new();
}

static inline int end_scans(void **state)
{
    (void)state;
    listeners_free(listeners);
    listeners = NULL;
    end_children();
    return 0;
}

static inline void scan(void)
{
    struct error error;

    usleep(5000);
    now_ms += 250;
    assert_int_equal(listeners_scan(listeners, (uint16_t[]){8000}, 1, now_ms, &found, &error), 0);
}

static inline uint64_t cookie_of(int fd)
{
    uint64_t cookie = 0;

    getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &(socklen_t){sizeof(cookie)});
    return cookie;
}

static inline const struct listener *listener_of(int fd)
{
    for (size_t i = 0; i < found.count; i++)
        if (found.items[i].cookie == cookie_of(fd))
            return &found.items[i];
    fail_msg("descriptor %d was not found", fd);
    abort();
}

static inline bool served_by(int fd, pid_t pid)
{
    return listener_of(fd)->worker_count == 1 && listener_of(fd)->workers[0].pid == pid;
}

static inline _Noreturn void serve(int fd)
{
    struct epoll_event event = {.events = EPOLLIN};
    int epoll = epoll_create1(0);

    epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event);
    for (;;)
        if (epoll_wait(epoll, &event, 1, -1) > 0)
            close(accept(fd, NULL, NULL));
}

static inline pid_t start_worker(int fd)
{
    pid_t pid = start_child();

    if (!pid)
        serve(fd);
    return pid;
}

static inline pid_t start_sleeper(void)
{
    pid_t pid = start_child();

    if (!pid)
        for (;;)
            pause();
    return pid;
}

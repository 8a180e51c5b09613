/* Runs each test in a network namespace of its own, and skips it where none can be made. */
#pragma once

#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/address.h"
#include "host/host.h"

#define assert_contains(text, part)                      \
    do {                                                 \
        if (!strstr(text, part))                         \
            fail_msg("\"%s\" lacks \"%s\"", text, part); \
    } while (0)

#define lab_test(test) cmocka_unit_test_teardown(test, lab_leave)

static inline bool lab_try(const char *commands)
{
    return system(commands) == 0; /* NOLINT(cert-env33-c): fixed text that builds the lab */
}

static inline void lab_run(const char *commands)
{
    if (!lab_try(commands))
        fail_msg("failed: %s", commands);
}

/* A veth pair from `near` here to `far` in the namespace "far", which only this process sees. */
static inline struct host *lab_enter(void **state)
{
    struct error error;
    struct host *host;

    if (unshare(CLONE_NEWNET | CLONE_NEWNS) < 0)
        skip();
    assert_int_equal(mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
    assert_int_equal(mount("none", "/run", "tmpfs", 0, NULL), 0);
    lab_run("set -e; ip netns add far; ip link set lo up;"
            "ip link add near type veth peer name far netns far;"
            "ip addr add 192.0.2.1/24 dev near; ip addr add 2001:db8::1/64 dev near nodad;"
            "ip -n far addr add 192.0.2.2/24 dev far;"
            "ip -n far addr add 2001:db8::2/64 dev far nodad;"
            "ip link set near up; ip -n far link set far up");
    assert_int_equal(host_open(&host, &error), 0);
    *state = host;
    return host;
}

static inline int lab_leave(void **state)
{
    host_close(*state);
    *state = NULL;
    return 0;
}

static inline struct address lab_address(const char *text)
{
    struct address address;

    assert_true(address_parse(text, &address));
    return address;
}

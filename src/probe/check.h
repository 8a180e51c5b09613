/* Periodic health checks. Every attempt gives a result; `fall` and `rise` are the caller's. */
#pragma once

#include <ev.h>

#include "base/error.h"
#include "config/config.h"

/*
 * What the checks and agents of one loop share. Stop all of them before freeing it. They keep to
 * three quarters of RLIMIT_NOFILE as it is at checker_new, and past that they wait their turn.
 */
struct checker;
struct check;

int checker_new(struct ev_loop *loop, struct checker **checker, struct error *error);
void checker_free(struct checker *checker);

/* The whole `detail` of a udp check that passed only because nothing came back. */
#define CHECK_SILENCE "no ICMP error"

struct check_options {
    const struct config_check *config; /* copied; its port, if set, replaces those below */
    struct endpoint target;            /* connected to */
    struct endpoint authority;         /* the Host when the config has none; family 0: `target` */
    void *context;
    /*
     * Never called from inside check_start or check_stop; it may start and stop any check.
     * `detail` lasts for the call. An attempt that this machine had no descriptor, port or memory
     * for is logged and gives no result, nor does one that a newer attempt has overtaken.
     */
    void (*result)(void *context, bool passed, const char *detail);
    /* Optional; before each socket connects. A negative errno fails the attempt in its words. */
    int (*prepare)(void *context, int fd);
    /* Optional; before a socket that `prepare` accepted is closed, also from check_stop. */
    void (*release)(void *context, int fd);
};

/*
 * Gives NULL for CHECK_NONE, which check_stop accepts. A tcp check resets the connection in place
 * of the handshake's last ACK, so the server's kernel answers it and the server sees nothing.
 */
struct check *check_start(struct checker *checker, const struct check_options *options);
void check_stop(struct check *check);

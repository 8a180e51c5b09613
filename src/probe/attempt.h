/* Inside a check: one attempt on one socket, and the kinds of conversation that it can hold. */
#pragma once

#include <sys/queue.h>

#include "probe/agent.h"

struct attempt;
struct http_client;

struct check_kind {
    int socket_type;
    unsigned descriptors; /* that one attempt holds */
    /* Each may be NULL where the kind never gets that far. */
    void (*configure)(struct attempt *attempt); /* before connecting */
    void (*connected)(struct attempt *attempt);
    void (*ready)(struct attempt *attempt, int events);
    bool (*expired)(struct attempt *attempt); /* false: it is a plain timeout */
    void (*discard)(struct attempt *attempt); /* frees `state` */
};

extern const struct check_kind tcp_kind, udp_kind, http_kind;

struct checker {
    struct ev_loop *loop;
    struct http_client *http;
    TAILQ_HEAD(, check) due;
    ev_timer launcher;
    size_t descriptors, descriptor_limit;
    unsigned checks_started;
    ev_tstamp next_warning;
};

struct check {
    struct checker *checker;
    const struct check_kind *kind;
    struct check_options options;
    struct config_check config;
    agent_reply_fn *agent_reply;
    ev_periodic period;
    bool is_due;
    TAILQ_ENTRY(check) due_link;
    LIST_HEAD(, attempt) attempts;
    unsigned attempt_count;
    uint64_t last_started, last_reported;
};

enum attempt_stage {
    ATTEMPT_CONNECTING,
    ATTEMPT_TALKING,
    ATTEMPT_LINGERING
};

struct attempt {
    struct check *check;
    LIST_ENTRY(attempt) link;
    uint64_t serial;
    int fd;
    enum attempt_stage stage;
    bool prepared, extended;
    size_t drained_bytes;
    ev_io io;
    ev_timer deadline;
    void *state; /* the kind's own */
};

struct check *check_start_kind(struct checker *checker, const struct check_options *options,
                               const struct check_kind *kind);

void attempt_start(struct check *check);
void attempt_watch(struct attempt *attempt, int events);
void attempt_set_deadline(struct attempt *attempt, ev_tstamp seconds);
/* Ends it at once, without a result. */
void attempt_drop(struct attempt *attempt);
/* Lets the server hang up first, then ends it. False if a newer attempt has overtaken it. */
bool attempt_linger(struct attempt *attempt);

/* These give the result, whose receiver may stop the check: touch neither afterwards. */
void attempt_finish(struct attempt *attempt, bool passed, const char *detail);
void attempt_finish_politely(struct attempt *attempt, bool passed, const char *detail);
void attempt_fail(struct attempt *attempt, int code);

/* Logs, now and then, that checks are held up by this machine. */
void attempt_warn(struct checker *checker, int code);

int http_client_new(struct ev_loop *loop, struct http_client **client, struct error *error);
void http_client_free(struct http_client *client);

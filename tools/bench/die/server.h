/* An HTTP/1.1 server that queues requests, first come first served, for a few workers. */
#pragma once

#include "base/address.h"

#include <ev.h>

enum server_fault {
    SERVER_WELL,
    SERVER_RESETS,
    SERVER_ANSWERS_503
};

struct server {
    const char *name;
    double work_s; /* the mean, at speed 1 */
    double sigma;
    double speed;
    bool burn;
    bool reuseport;
    enum server_fault fault;
    uint64_t random;
    size_t body_size;
    char *padding; /* body_size bytes */
    unsigned worker_count;
    double *worker_free_at;
};

/* Serves from the default loop. Returns 0 or a negative errno. */
int server_listen(struct server *server, const struct endpoint *endpoint);

/* What happened, and the JSON report of it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum failure {
    FAILURE_NONE,
    FAILURE_REFUSED, /* no connection was made */
    FAILURE_RESET,
    FAILURE_CLOSED, /* by the server, before the visit was over */
    FAILURE_TIMEOUT,
    FAILURE_STATUS,   /* not 2xx */
    FAILURE_PROTOCOL, /* not HTTP with a Content-Length */
    FAILURE_LOCAL,    /* out of descriptors or ports here */
    FAILURE_COUNT,
};

struct tally_die {
    char *name;
    uint64_t connections, requests;
    double work_s;
};

struct tally {
    uint64_t connections, requests, bytes;
    uint64_t moves; /* answers from another die than the connection's previous one */
    uint64_t failures[FAILURE_COUNT];
    double worst_lag_s; /* how late this program was for a page: a sign of an overloaded machine */
    float *page_s;
    size_t page_count;
    struct tally_die *dies;
    size_t die_count;
};

/* The index in `dies` of the die whose name runs to the end of the line. */
size_t tally_die(struct tally *tally, const char *line);
void tally_page(struct tally *tally, double seconds, enum failure failure);
void tally_print(struct tally *tally, double seconds);
void tally_free(struct tally *tally);

/* What the model die and the load generator share. */
#pragma once

#include "base/address.h"

#include <stddef.h>

#define BENCH_USAGE_STATUS 2

struct bench_endpoints {
    struct endpoint *items;
    size_t count;
};

/* These two end the program with a message if `text` will not do as the option's value. */
double bench_number(const char *option, const char *text, double least, double most);
void bench_add_endpoint(struct bench_endpoints *list, const char *option, const char *text,
                        bool needs_port);

/* A non-blocking TCP socket without Nagle's delay, or -1. */
int bench_socket(const struct endpoint *endpoint);
/* Where the value of a header starts in a terminated HTTP head, or NULL. `name` is "\nName:". */
const char *bench_header(const char *head, const char *name);

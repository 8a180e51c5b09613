/* The load to make, from the command line. Times are in seconds. */
#pragma once

#include "bench.h"

#define PLAN_TEXT_LIMIT 256

struct plan {
    struct bench_endpoints targets, sources;
    const char *path, *header;
    double rate, clients, pages, think, linger;
    double assets, asset_choices;
    double warmup, duration, timeout, seed;
};

/* Ends the program on wrong usage. */
struct plan plan_parse(int argc, char **argv);

/* What each function cost in a recording made by `perf record`. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/error.h"

/* Starts zeroed, but for `bytes`. Goes to recording_free, also after a failure. */
struct recording {
    char *event;   /* what a cost counts, such as "cycles" or "cpu-clock" */
    json_t *costs; /* "FUNCTION (FILE)" to an integer */
    double total;
    double bytes; /* served while it was made */
};

/* Runs perf, which knows the format and finds the symbols. Its complaints go to standard error. */
int recording_load(const char *path, struct recording *recording, struct error *error);
/* Reads the output of `perf script --hide-call-graph --fields period,event,ip,sym,dso`. */
int recording_parse(const char *name, FILE *samples, struct recording *recording,
                    struct error *error);
void recording_free(struct recording *recording);

struct recording_gain {
    const char *function;       /* belongs to the recording on many dies */
    double one_cost, many_cost; /* per byte */
    double share;               /* of all cost on many dies */
    double gain;                /* the share saved if it cost per byte what it does on one die */
};

/* Every function of `many`, the greatest gain first. The caller frees `*gains`. */
int recording_compare(const struct recording *one, const struct recording *many,
                      struct recording_gain **gains, size_t *count, struct error *error);

/* Sets up a compiled Katran balancer object, which the user supplies, to serve a scenario. */
#pragma once

#include "scenario.h"

struct katran {
    struct bpf_object *object;
    int program; /* -1 if it was compiled for fewer services */
};

/* It lasts as long as the process. */
struct katran katran_open(const char *path, const struct scenario *scenario);
/* Past 125,000 new flows in a second it stops recording them. This starts a new second. */
void katran_end_flood(const struct katran *katran);

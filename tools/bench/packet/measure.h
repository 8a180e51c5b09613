/* Each of these makes a rig of its own, so call it in a process of its own. */
#pragma once

#include "scenario.h"

struct measure_options {
    const char *katran; /* NULL: not compared */
    unsigned rounds;
};

/* Medians, in nanoseconds a packet and net of the feeder. 0 for one that was not measured. */
struct cost {
    double own, peer;
};

struct cost measure_cost(const struct scenario *scenario, const struct measure_options *options);
/* The tc program that sees a reply in local mode, with the test run's own cost left in. */
struct cost measure_egress(const struct scenario *scenario, const struct measure_options *options);
/* Passing a packet from one veth to another, less sending it: dielb, then nftables. */
struct cost measure_forwarding(const struct scenario *scenario,
                               const struct measure_options *options);

void measure_pin(unsigned nth_cpu);
enum {
    MOST_ROUNDS = 101
};

/* The kernel's counters of CPU time and page allocations. They need no privilege. */
#pragma once

#include <stdint.h>

#include "base/cpus.h"

struct load;

/* Both only grow; use over a period is the ratio of their differences. */
struct load_time {
    uint64_t busy_ms, total_ms;
};

/* Pages that the nodes have handed to their own CPUs, and to other nodes' CPUs. */
struct load_pages {
    uint64_t local, remote;
};

/* `root` is the folder that holds proc and sys: "" for this machine's. */
struct load *load_new(const char *root);
void load_free(struct load *load);

/* Starts a tick. Within one, each file is read once at most. */
void load_read(struct load *load);
/* False if none of the CPUs is reported. One that goes offline keeps its last reading. */
bool load_time(const struct load *load, const cpu_set_t *cpus, struct load_time *time);
/* `nodes` holds node numbers. False if it is empty or any of them is not reported. */
bool load_pages(struct load *load, const cpu_set_t *nodes, struct load_pages *pages);

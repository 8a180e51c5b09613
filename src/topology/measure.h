/* A short measurement of memory, from one CPU of each die to each node. */
#pragma once

#include "topology/topology.h"

/* Both are 0 where the caller may not use the die or the node, or the node has too little free. */
struct measurement {
    double latency_ns, bytes_per_second;
};

/* Returns a row of node_count results for each die, which the caller frees. */
struct measurement *measure_memory(const struct topology *topology);

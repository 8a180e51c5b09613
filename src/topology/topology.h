/* A machine's dies and NUMA nodes as plain data. */
#pragma once

#include "config/config.h"

enum {
    TOPOLOGY_LOCAL_DISTANCE = 10
};

struct topology_die {
    unsigned index;
    cpu_set_t cpus;
    cpu_set_t nodes; /* a set of NUMA node numbers: one, unless the unit is the package */
};

struct topology_node {
    unsigned number;       /* as the kernel numbers it */
    cpu_set_t cpus;        /* empty for a node of memory alone */
    uint64_t memory_bytes; /* 0 for a node of CPUs alone */
    unsigned *distances;   /* to each of topology.nodes */
};

struct topology_nic {
    char name[IF_NAMESIZE];
    cpu_set_t nodes; /* those it is attached to; empty where the machine does not say */
};

struct topology {
    struct topology_die *dies; /* ordered by their lowest CPU; at least one */
    size_t die_count;
    struct topology_node *nodes; /* ordered by number; at least one */
    size_t node_count;
    bool distances_known;      /* if not, every other node is taken to be at 20 */
    struct topology_nic *nics; /* those of the input, or see topology_find_nics() */
    size_t nic_count;
};

/*
 * `input` is the path of an hwloc XML file, or else an hwloc synthetic description. NULL is this
 * machine's online CPUs, whatever cpuset or affinity the caller has; reading them from sysfs takes
 * milliseconds. The caller frees `*topology`.
 */
int topology_load(const char *input, enum die_unit unit, struct topology **topology,
                  struct error *error);
void topology_free(struct topology *topology);

/* The die that holds all of `cpus`, or NULL if there are none or they span dies. */
const struct topology_die *topology_die_of(const struct topology *topology, const cpu_set_t *cpus);
/* The least distance between two sets of nodes. An empty set is local to everything. */
unsigned topology_distance(const struct topology *topology, const cpu_set_t *from,
                           const cpu_set_t *to);
/* The die's own nodes that have memory, or failing those the nearest that do. */
cpu_set_t topology_memory_nodes(const struct topology *topology, const struct topology_die *die);

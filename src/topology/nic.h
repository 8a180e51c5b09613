/* Where NICs sit, and their queues. `root` holds proc and sys: "" for this machine's. */
#pragma once

#include "topology/topology.h"

struct nic_irq {
    unsigned number, queue;
};

struct nic {
    struct topology_nic place;
    unsigned queues; /* of the direction that has more */
    unsigned tx_queues;
    struct nic_irq *irqs; /* those that serve a queue; the caller frees it */
    size_t irq_count;
};

/* Adds every network device that has hardware behind it, by name. */
void topology_find_nics(struct topology *topology, const char *root);
int nic_read(const char *root, const char *name, struct nic *nic, struct error *error);
/* The queue that an interrupt of this name serves, or -1. */
int nic_queue_of_irq(const char *name);

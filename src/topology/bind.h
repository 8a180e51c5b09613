/* Keeping the calling thread, and what it starts, on a die. */
#pragma once

#include "topology/topology.h"

/* `granted` is the part of the die that the caller's cpuset allows. Fails if that is none. */
int bind_cpus(const struct topology_die *die, cpu_set_t *granted, struct error *error);
/* With `spill`, memory comes from other nodes once the die's own is full. */
int bind_memory(const struct topology *topology, const struct topology_die *die, bool spill,
                struct error *error);

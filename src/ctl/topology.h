/* How the commands that work on this machine's dies agree with the daemon on what a die is. */
#pragma once

#include "ctl/command.h"
#include "topology/topology.h"

/* clang-format off */
#define TOPOLOGY_OPTIONS \
    {"unit", "UNIT", "what a die is: cache, node or package (the file's die-unit)"}, \
    {"config", "FILE", "the configuration (" CONFIG_DEFAULT_PATH ")"}
/* clang-format on */

/* Both print what went wrong, and return an exit status. `input` is NULL for this machine. */
int topology_for_command(const struct invocation *invocation, const char *input,
                         struct topology **topology);
int topology_config(const struct invocation *invocation, struct config **config);

/* The width of the widest list of a die's CPUs, and at least `least`. */
int topology_cpus_width(const struct topology *topology, int least);

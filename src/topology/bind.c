#include "topology/bind.h"

#include <errno.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind_cpus(const struct topology_die *die, cpu_set_t *granted, struct error *error)
{
    if (!sched_setaffinity(0, sizeof(die->cpus), &die->cpus) &&
        !sched_getaffinity(0, sizeof(*granted), granted))
        return 0;
    if (errno == EINVAL)
        return error_set(error, -EINVAL, "this process's cpuset has none of die %u's CPUs (%s)",
                         die->index, cpus_text(&die->cpus).text);
    return error_system(error, -errno, "cannot move to die %u", die->index);
}

int bind_memory(const struct topology *topology, const struct topology_die *die, bool spill,
                struct error *error)
{
    cpu_set_t nodes = topology_memory_nodes(topology, die);
    int mode = spill ? MPOL_PREFERRED_MANY : MPOL_BIND;

    /* With one node a refusal changes nothing; containers and kernels without NUMA do refuse. */
    if (!syscall(SYS_set_mempolicy, mode, &nodes, CPU_SETSIZE + 1) || topology->node_count == 1)
        return 0;
    if (errno == EINVAL)
        return error_set(error, -EINVAL,
                         "this process's cpuset has none of die %u's memory (node %s)", die->index,
                         cpus_text(&nodes).text);
    return error_system(error, -errno, "cannot use the memory of node %s", cpus_text(&nodes).text);
}

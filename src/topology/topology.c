#include "topology/topology.h"

#include <limits.h>
#include <stdlib.h>

void topology_free(struct topology *topology)
{
    if (!topology)
        return;
    for (size_t i = 0; i < topology->node_count; i++)
        free(topology->nodes[i].distances);
    free(topology->nodes);
    free(topology->dies);
    free(topology->nics);
    free(topology);
}

const struct topology_die *topology_die_of(const struct topology *topology, const cpu_set_t *cpus)
{
    for (size_t i = 0; i < topology->die_count; i++) {
        if (cpus_within(cpus, &topology->dies[i].cpus))
            return CPU_COUNT(cpus) ? &topology->dies[i] : NULL;
    }
    return NULL;
}

unsigned topology_distance(const struct topology *topology, const cpu_set_t *from,
                           const cpu_set_t *to)
{
    const struct topology_node *nodes = topology->nodes;
    unsigned least = UINT_MAX;

    for (size_t i = 0; i < topology->node_count; i++) {
        if (!CPU_ISSET(nodes[i].number, from))
            continue;
        for (size_t j = 0; j < topology->node_count; j++) {
            if (CPU_ISSET(nodes[j].number, to) && nodes[i].distances[j] < least)
                least = nodes[i].distances[j];
        }
    }
    return least == UINT_MAX ? TOPOLOGY_LOCAL_DISTANCE : least;
}

cpu_set_t topology_memory_nodes(const struct topology *topology, const struct topology_die *die)
{
    cpu_set_t nearest = die->nodes;
    unsigned least = UINT_MAX;

    for (size_t i = 0; i < topology->node_count; i++) {
        const struct topology_node *node = &topology->nodes[i];
        cpu_set_t one = {0};

        if (!node->memory_bytes)
            continue;
        CPU_SET(node->number, &one);
        unsigned distance =
            cpus_within(&one, &die->nodes) ? 0 : topology_distance(topology, &die->nodes, &one);
        if (distance < least) {
            least = distance;
            CPU_ZERO(&nearest);
        }
        if (distance == least)
            CPU_SET(node->number, &nearest);
    }
    return nearest;
}

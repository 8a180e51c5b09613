/* From hwloc's tree to struct topology. */
#include <ctype.h>
#include <errno.h>
#include <hwloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "topology/topology.h"

/* Where several nodes are local to a CPU, as HBM and CXL can be, its DRAM comes first. */
static hwloc_obj_t home_node(hwloc_topology_t tree, hwloc_obj_t cpu)
{
    hwloc_obj_t above = cpu;

    while (above->parent && !above->memory_arity)
        above = above->parent;
    hwloc_obj_t node = above->memory_first_child;
    while (node && node->type != HWLOC_OBJ_NUMANODE)
        node = node->memory_first_child;
    return node ? node : hwloc_get_obj_by_type(tree, HWLOC_OBJ_NUMANODE, 0);
}

static hwloc_obj_t last_level_cache(hwloc_obj_t cpu)
{
    hwloc_obj_t cache = NULL;

    for (hwloc_obj_t above = cpu; above; above = above->parent) {
        if (hwloc_obj_type_is_dcache(above->type))
            cache = above;
    }
    return cache;
}

static hwloc_obj_t next_cpu(hwloc_topology_t tree, hwloc_obj_t cpu)
{
    return hwloc_get_next_obj_by_type(tree, HWLOC_OBJ_PU, cpu);
}

static bool a_cache_spans_cores(hwloc_topology_t tree)
{
    for (hwloc_obj_t cpu = next_cpu(tree, NULL); cpu; cpu = next_cpu(tree, cpu)) {
        hwloc_obj_t cache = last_level_cache(cpu);
        hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(tree, HWLOC_OBJ_CORE, cpu);

        if (cache && !hwloc_bitmap_isincluded(cache->cpuset, (core ? core : cpu)->cpuset))
            return true;
    }
    return false;
}

/* CPUs with equal keys form a die. */
struct die_key {
    hwloc_obj_t node, container;
};

static struct die_key key_of(hwloc_topology_t tree, hwloc_obj_t cpu, enum die_unit unit)
{
    if (unit == DIE_UNIT_PACKAGE)
        return (struct die_key){NULL, hwloc_get_ancestor_obj_by_type(tree, HWLOC_OBJ_PACKAGE, cpu)};
    return (struct die_key){home_node(tree, cpu),
                            unit == DIE_UNIT_CACHE ? last_level_cache(cpu) : NULL};
}

static void add_dies(struct topology *topology, hwloc_topology_t tree, enum die_unit unit)
{
    hwloc_const_cpuset_t online = hwloc_topology_get_topology_cpuset(tree);
    struct die_key *keys = NEW_ARRAY(struct die_key, hwloc_bitmap_weight(online));

    if (unit == DIE_UNIT_CACHE && !a_cache_spans_cores(tree))
        unit = DIE_UNIT_NODE;
    for (int number = 0; number <= hwloc_bitmap_last(online); number++) {
        hwloc_obj_t cpu = hwloc_get_pu_obj_by_os_index(tree, number);
        size_t i = 0;

        if (!cpu)
            continue;
        struct die_key key = key_of(tree, cpu, unit);
        while (i < topology->die_count &&
               (keys[i].node != key.node || keys[i].container != key.container))
            i++;
        if (i == topology->die_count) {
            keys[i] = key;
            APPEND(topology->dies, topology->die_count)->index = i;
        }
        CPU_SET(number, &topology->dies[i].cpus);
        CPU_SET(home_node(tree, cpu)->os_index, &topology->dies[i].nodes);
    }
    free(keys);
}

static void add_nodes(struct topology *topology, hwloc_topology_t tree)
{
    int last = hwloc_bitmap_last(hwloc_topology_get_topology_nodeset(tree));

    for (int number = 0; number <= last; number++) {
        hwloc_obj_t object = hwloc_get_numanode_obj_by_os_index(tree, number);

        if (!object)
            continue;
        struct topology_node *node = APPEND(topology->nodes, topology->node_count);
        node->number = number;
        node->memory_bytes = object->attr->numanode.local_memory;
        for (hwloc_obj_t cpu = next_cpu(tree, NULL); cpu; cpu = next_cpu(tree, cpu)) {
            if (home_node(tree, cpu) == object)
                CPU_SET(cpu->os_index, &node->cpus);
        }
    }
}

static void add_distances(struct topology *topology, hwloc_topology_t tree)
{
    struct hwloc_distances_s *matrix = NULL;
    unsigned count = 1;

    hwloc_distances_get_by_type(tree, HWLOC_OBJ_NUMANODE, &count, &matrix,
                                HWLOC_DISTANCES_KIND_MEANS_LATENCY, 0);
    topology->distances_known = matrix || topology->node_count == 1;
    for (size_t i = 0; i < topology->node_count; i++) {
        struct topology_node *node = &topology->nodes[i];
        hwloc_obj_t from = hwloc_get_numanode_obj_by_os_index(tree, node->number);

        node->distances = NEW_ARRAY(unsigned, topology->node_count);
        for (size_t j = 0; j < topology->node_count; j++) {
            hwloc_obj_t to = hwloc_get_numanode_obj_by_os_index(tree, topology->nodes[j].number);
            hwloc_uint64_t there = i == j ? TOPOLOGY_LOCAL_DISTANCE : 2 * TOPOLOGY_LOCAL_DISTANCE;
            hwloc_uint64_t back;

            if (matrix)
                hwloc_distances_obj_pair_values(matrix, from, to, &there, &back);
            node->distances[j] = there;
        }
    }
    if (matrix)
        hwloc_distances_release(tree, matrix);
}

static void add_nics(struct topology *topology, hwloc_topology_t tree)
{
    for (hwloc_obj_t device = NULL; (device = hwloc_get_next_osdev(tree, device));) {
        if (device->attr->osdev.type != HWLOC_OBJ_OSDEV_NETWORK || !device->name)
            continue;
        struct topology_nic *nic = APPEND(topology->nics, topology->nic_count);
        hwloc_obj_t above = hwloc_get_non_io_ancestor_obj(tree, device);

        snprintf(nic->name, sizeof(nic->name), "%s", device->name);
        for (hwloc_obj_t cpu = next_cpu(tree, NULL); cpu; cpu = next_cpu(tree, cpu)) {
            if (hwloc_bitmap_isset(above->cpuset, cpu->os_index))
                CPU_SET(home_node(tree, cpu)->os_index, &nic->nodes);
        }
    }
}

static int build(hwloc_topology_t tree, const char *source, enum die_unit unit,
                 struct topology **topology, struct error *error)
{
    /* Both flags keep the numbering the same inside a cpuset as outside. */
    hwloc_topology_set_flags(tree, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED |
                                       HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    if (hwloc_topology_load(tree))
        return error_set(error, -EINVAL, "%s: hwloc cannot read a topology from it", source);
    if (hwloc_bitmap_last(hwloc_topology_get_topology_cpuset(tree)) >= CPU_SETSIZE ||
        hwloc_bitmap_last(hwloc_topology_get_topology_nodeset(tree)) >= CPU_SETSIZE)
        return error_set(error, -E2BIG, "%s: CPU and node numbers must be below %d", source,
                         CPU_SETSIZE);
    *topology = NEW(struct topology);
    add_dies(*topology, tree, unit);
    add_nodes(*topology, tree);
    add_distances(*topology, tree);
    add_nics(*topology, tree);
    return 0;
}

/* The product of the levels' sizes. hwloc would work for many minutes on a very large one. */
static double synthetic_cpu_count(const char *description)
{
    double product = 1;
    int depth = 0;

    for (const char *c = description; *c; c++) {
        depth += (*c == '(' || *c == '[') - (*c == ')' || *c == ']');
        if (!depth && isdigit((unsigned char)*c) && (c == description || strchr(": +)]", c[-1])))
            product *= (double)strtoul(c, NULL, 0);
    }
    return product;
}

static int set_input(hwloc_topology_t tree, const char *input, struct error *error)
{
    hwloc_topology_set_io_types_filter(tree, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    if (!access(input, F_OK)) {
        if (access(input, R_OK))
            return error_system(error, -errno, "%s", input);
        if (hwloc_topology_set_xml(tree, input))
            return error_set(error, -EINVAL, "%s: not hwloc XML, as `lstopo FILE.xml` writes",
                             input);
    } else if (synthetic_cpu_count(input) > CPU_SETSIZE) {
        return error_set(error, -E2BIG, "'%s' is no file, and describes more than %d CPUs", input,
                         CPU_SETSIZE);
    } else if (hwloc_topology_set_synthetic(tree, input)) {
        return error_set(error, -EINVAL,
                         "'%s' is neither a file nor a synthetic description such as "
                         "'package:2 numa:1 l3:4 core:8 pu:2'",
                         input);
    }
    return 0;
}

int topology_load(const char *input, enum die_unit unit, struct topology **topology,
                  struct error *error)
{
    hwloc_topology_t tree;

    if (hwloc_topology_init(&tree))
        return error_system(error, -errno, "cannot start hwloc");
    int result = input ? set_input(tree, input, error) : 0;
    if (!result)
        result = build(tree, input ? input : "this machine", unit, topology, error);
    hwloc_topology_destroy(tree);
    return result;
}

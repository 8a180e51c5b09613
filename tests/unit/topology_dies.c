#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "topology/topology.h"

static struct topology *load(const char *input, enum die_unit unit)
{
    struct topology *topology;
    struct error error;

    assert_int_equal(topology_load(input, unit, &topology, &error), 0);
    return topology;
}

static void dies_follow_nodes_and_shared_caches(void **state)
{
    static const struct {
        const char *input;
        enum die_unit unit;
        size_t count;
        const char *last_cpus, *last_nodes;
    } cases[] = {
        {"package:2 numa:1 l3:4 core:8 pu:2", DIE_UNIT_CACHE, 8, "112-127", "1"},
        {"package:2 numa:1 l3:4 core:8 pu:2", DIE_UNIT_NODE, 2, "64-127", "1"},
        /* Nodes that divide one cache. */
        {"package:1 l3:1 numa:2 core:2 pu:1", DIE_UNIT_CACHE, 2, "2-3", "1"},
        {"package:1 l3:1 numa:2 core:2 pu:1", DIE_UNIT_PACKAGE, 1, "0-3", "0-1"},
        /* Caches that only the threads of one core share. */
        {"numa:2 l2:4 core:1 pu:2", DIE_UNIT_CACHE, 2, "8-15", "1"},
        /* No nodes, caches or packages at all. */
        {"pu:3", DIE_UNIT_CACHE, 1, "0-2", "0"},
        {"pu:3", DIE_UNIT_PACKAGE, 1, "0-2", "0"},
        /* Sparse numbers, in another order than the tree's. */
        {"numa:2(indexes=5,2) pu:2(indexes=1,9,4,1023)", DIE_UNIT_CACHE, 2, "4,1023", "2"},
        {"l3:2 core:2 pu:1(indexes=3,1,0,2)", DIE_UNIT_CACHE, 2, "1,3", "0"},
        /* A second kind of memory beside each package's own. */
        {"package:2 [numa] [numa] core:2 pu:1", DIE_UNIT_CACHE, 2, "2-3", "2"},
    };

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        struct topology *topology = load(cases[i].input, cases[i].unit);
        const struct topology_die *last = &topology->dies[topology->die_count - 1];

        assert_int_equal(topology->die_count, cases[i].count);
        assert_string_equal(cpus_text(&last->cpus).text, cases[i].last_cpus);
        assert_string_equal(cpus_text(&last->nodes).text, cases[i].last_nodes);
        topology_free(topology);
    }
}

static void cpus_belong_to_a_die_only_if_all_do(void **state)
{
    struct topology *topology = load("numa:2 pu:2", DIE_UNIT_CACHE);
    cpu_set_t cpus = {0};

    (void)state;
    assert_null(topology_die_of(topology, &cpus));
    CPU_SET(2, &cpus);
    assert_ptr_equal(topology_die_of(topology, &cpus), &topology->dies[1]);
    CPU_SET(1, &cpus);
    assert_null(topology_die_of(topology, &cpus));
    topology_free(topology);
}

static void a_die_without_memory_takes_the_nearest(void **state)
{
    struct topology *topology = load("numa:3 pu:2", DIE_UNIT_CACHE);
    cpu_set_t nodes = topology_memory_nodes(topology, &topology->dies[1]);

    (void)state;
    assert_string_equal(cpus_text(&nodes).text, "1");
    topology->nodes[1].memory_bytes = 0;
    topology->nodes[1].distances[2] = 12;
    nodes = topology_memory_nodes(topology, &topology->dies[1]);
    assert_string_equal(cpus_text(&nodes).text, "2");
    topology_free(topology);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dies_follow_nodes_and_shared_caches),
        cmocka_unit_test(cpus_belong_to_a_die_only_if_all_do),
        cmocka_unit_test(a_die_without_memory_takes_the_nearest),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

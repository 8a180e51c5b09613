#include "ctl/topology.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "topology/measure.h"
#include "topology/nic.h"

int topology_config(const struct invocation *invocation, struct config **config)
{
    const char *path = command_option(invocation, "config");
    struct error error;

    if (config_load(path ? path : CONFIG_DEFAULT_PATH, config, &error))
        return command_fail("%s", error.text);
    return EXIT_DONE;
}

static int choose_unit(const struct invocation *invocation, enum die_unit *unit)
{
    const char *name = command_option(invocation, "unit");
    struct config *config;
    struct error error;

    *unit = DIE_UNIT_CACHE;
    if (name && config_parse_die_unit(name, unit, &error))
        return command_misuse(invocation, "%s", error.text);
    if (name || (!command_option(invocation, "config") && access(CONFIG_DEFAULT_PATH, F_OK)))
        return EXIT_DONE;
    if (topology_config(invocation, &config))
        return command_fail("the file says what a die is; give --unit cache to do without it");
    *unit = config->die_unit;
    config_free(config);
    return EXIT_DONE;
}

int topology_for_command(const struct invocation *invocation, const char *input,
                         struct topology **topology)
{
    enum die_unit unit;
    struct error error;
    int status = choose_unit(invocation, &unit);

    if (status)
        return status;
    if (topology_load(input, unit, topology, &error))
        return command_fail("%s", error.text);
    return EXIT_DONE;
}

int topology_cpus_width(const struct topology *topology, int least)
{
    for (size_t i = 0; i < topology->die_count; i++) {
        int width = (int)strlen(cpus_text(&topology->dies[i].cpus).text);

        least = width > least ? width : least;
    }
    return least;
}

/* A NIC on a node without CPUs is near the dies that are least far from it. */
static json_t *nearby_nics(const struct topology *topology, const struct topology_die *die)
{
    json_t *names = json_array();

    for (size_t i = 0; i < topology->nic_count; i++) {
        const struct topology_nic *nic = &topology->nics[i];
        unsigned distance = topology_distance(topology, &die->nodes, &nic->nodes);
        bool nearest = true;

        for (size_t j = 0; j < topology->die_count && nearest; j++)
            nearest =
                topology_distance(topology, &topology->dies[j].nodes, &nic->nodes) >= distance;
        if (nearest)
            json_array_append_new(names, json_string(nic->name));
    }
    return names;
}

static json_t *real_or_null(double value)
{
    return value > 0 ? json_real(value) : json_null();
}

static json_t *die_json(const struct topology *topology, const struct topology_die *die,
                        const struct measurement *results)
{
    json_t *nodes = json_array(), *memory = results ? json_array() : NULL;

    for (size_t i = 0; i < topology->node_count; i++) {
        unsigned number = topology->nodes[i].number;

        if (CPU_ISSET(number, &die->nodes))
            json_array_append_new(nodes, json_integer(number));
        if (!results)
            continue;
        const struct measurement *result = &results[die->index * topology->node_count + i];
        json_array_append_new(memory,
                              json_pack("{s:i, s:o, s:o}", "node", number, "latency_ns",
                                        real_or_null(result->latency_ns), "bytes_per_second",
                                        real_or_null(result->bytes_per_second)));
    }
    return json_pack("{s:i, s:s, s:o, s:o, s:o*}", "index", die->index, "cpus",
                     cpus_text(&die->cpus).text, "nodes", nodes, "nics", nearby_nics(topology, die),
                     "memory", memory);
}

static json_t *node_json(const struct topology *topology, const struct topology_node *node)
{
    json_t *distances = topology->distances_known ? json_array() : NULL;

    for (size_t i = 0; distances && i < topology->node_count; i++)
        json_array_append_new(distances, json_integer(node->distances[i]));
    return json_pack("{s:i, s:s, s:I, s:o?}", "node", node->number, "cpus",
                     cpus_text(&node->cpus).text, "memory_bytes", (json_int_t)node->memory_bytes,
                     "distances", distances);
}

static void print_json(const struct topology *topology, const struct measurement *results)
{
    json_t *dies = json_array(), *nodes = json_array();

    for (size_t i = 0; i < topology->die_count; i++)
        json_array_append_new(dies, die_json(topology, &topology->dies[i], results));
    for (size_t i = 0; i < topology->node_count; i++)
        json_array_append_new(nodes, node_json(topology, &topology->nodes[i]));
    command_print_json(json_pack("{s:i, s:o, s:o}", "version", 1, "dies", dies, "nodes", nodes));
}

static void print_dies(const struct topology *topology)
{
    int width = topology_cpus_width(topology, 4);

    printf("DIE  %-*s  NODES  NICS\n", width, "CPUS");
    for (size_t i = 0; i < topology->die_count; i++) {
        const struct topology_die *die = &topology->dies[i];
        json_t *names = nearby_nics(topology, die), *name;
        size_t j;

        printf("%-3u  %-*s  %-5s ", die->index, width, cpus_text(&die->cpus).text,
               cpus_text(&die->nodes).text);
        json_array_foreach(names, j, name)
            printf(" %s", json_string_value(name));
        puts(json_array_size(names) ? "" : " -");
        json_decref(names);
    }
}

static void print_nodes(const struct topology *topology)
{
    printf("\nNODE      MEMORY");
    for (size_t i = 0; i < topology->node_count; i++)
        printf("  TO %-3u", topology->nodes[i].number);
    for (size_t i = 0; i < topology->node_count; i++) {
        const struct topology_node *node = &topology->nodes[i];

        printf("\n%-4u  %6.1f GiB", node->number, (double)node->memory_bytes / (1 << 30));
        for (size_t j = 0; j < topology->node_count; j++) {
            if (topology->distances_known)
                printf("  %-6u", node->distances[j]);
            else
                printf("  %-6s", "-");
        }
    }
    putchar('\n');
}

static void print_measurements(const struct topology *topology, const struct measurement *result)
{
    printf("\nDIE  NODE     LATENCY  READ BY ONE CPU\n");
    for (size_t die = 0; die < topology->die_count; die++) {
        for (size_t node = 0; node < topology->node_count; node++, result++) {
            printf("%-3zu  %-4u  ", die, topology->nodes[node].number);
            if (result->latency_ns > 0)
                printf("%7.0f ns  %10.1f GB/s\n", result->latency_ns,
                       result->bytes_per_second / 1e9);
            else
                printf("%10s  %15s\n", "-", "-");
        }
    }
}

static int run(const struct invocation *invocation)
{
    const char *input = command_option(invocation, "input");
    bool measure = command_option(invocation, "measure");
    struct topology *topology;

    if (input && measure)
        return command_misuse(invocation, "--measure is for this machine, not for an --input");
    int status = topology_for_command(invocation, input, &topology);
    if (status)
        return status;
    if (!input)
        topology_find_nics(topology, "");

    struct measurement *results = measure ? measure_memory(topology) : NULL;
    if (invocation->json) {
        print_json(topology, results);
    } else {
        print_dies(topology);
        print_nodes(topology);
        if (results)
            print_measurements(topology, results);
    }
    free(results);
    topology_free(topology);
    return EXIT_DONE;
}

const struct command command_topology = {
    .name = "topology",
    .usage = "[--input XML-OR-SYNTHETIC | --measure] [--unit UNIT]",
    .summary = "show the dies, their CPUs, memory nodes, distances and NICs",
    .details = "A die is the CPUs that share a NUMA node and a last-level cache. No daemon is\n"
               "needed. Distances are the firmware's, with 10 for a node's own memory.\n",
    .examples = "dielbctl topology --measure\n"
                "dielbctl topology --input 'package:2 numa:1 l3:4 core:8 pu:2'\n",
    .options = {{"input", "SOURCE", "another machine: hwloc XML, or a synthetic description"},
                {"measure", NULL, "time each die's access to each node's memory"},
                TOPOLOGY_OPTIONS},
    .json = true,
    .run = run,
};

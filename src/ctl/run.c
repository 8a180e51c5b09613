#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ctl/topology.h"
#include "topology/bind.h"

static void export_number(const char *name, unsigned number)
{
    char text[16];

    snprintf(text, sizeof(text), "%u", number);
    setenv(name, text, 1);
}

static int enter_die(const struct invocation *invocation, const struct topology *topology,
                     const char *name)
{
    unsigned long index = strtoul(name, NULL, 10);
    struct error error;
    cpu_set_t cpus;

    if (!*name || name[strspn(name, "0123456789")])
        return command_misuse(invocation, "--die takes a die's number, not '%s'", name);
    if (index >= topology->die_count)
        return command_fail("there is no die %s: this machine's are 0 to %zu", name,
                            topology->die_count - 1);

    const struct topology_die *die = &topology->dies[index];
    if (bind_cpus(die, &cpus, &error) ||
        bind_memory(topology, die, command_option(invocation, "spill"), &error))
        return command_fail("%s", error.text);

    cpu_set_t nodes = topology_memory_nodes(topology, die);
    export_number("DIELB_DIE", die->index);
    export_number("DIELB_CPU_COUNT", CPU_COUNT(&cpus));
    setenv("DIELB_CPUS", cpus_text(&cpus).text, 1);
    setenv("DIELB_NODES", cpus_text(&nodes).text, 1);
    return EXIT_DONE;
}

static int run(const struct invocation *invocation)
{
    const char *name = command_option(invocation, "die");
    struct topology *topology;

    if (!name)
        return command_misuse(invocation, "--die N is required; 'dielbctl topology' lists them");
    int status = topology_for_command(invocation, NULL, &topology);
    if (status)
        return status;
    status = enter_die(invocation, topology, name);
    topology_free(topology);
    if (status)
        return status;
    execvp(invocation->operands[0], invocation->operands);
    return command_fail("cannot run %s: %s", invocation->operands[0], strerror(errno));
}

const struct command command_run = {
    .name = "run",
    .usage = "--die N [--spill] [--unit UNIT] -- COMMAND...",
    .summary = "start a program on a die's CPUs and memory",
    .details = "Sets DIELB_DIE, DIELB_CPUS, DIELB_CPU_COUNT and DIELB_NODES. No daemon is\n"
               "needed. A program that sets its own affinity can leave the die; the cpuset of\n"
               "dielb-die@.service holds it.\n",
    .examples = "dielbctl run --die 1 -- nginx -c /etc/nginx/die1.conf\n",
    .options = {{"die", "N", "the die, as 'dielbctl topology' numbers it"},
                {"spill", NULL, "use other nodes' memory when the die's own is full"},
                TOPOLOGY_OPTIONS},
    .min_operands = 1,
    .runs_program = true,
    .run = run,
};

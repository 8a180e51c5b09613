#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "ctl/topology.h"
#include "host/link.h"
#include "topology/tuning.h"

struct nics {
    struct nic *items;
    size_t count;
};

static int add_nic(struct nics *nics, const char *name, struct error *error)
{
    for (size_t i = 0; i < nics->count; i++) {
        if (!strcmp(nics->items[i].place.name, name))
            return 0;
    }
    return nic_read("", name, APPEND(nics->items, nics->count), error);
}

/* Bonds and VLAN devices have no queues of their own that matter: their ports do. */
static int add_interface(struct nics *nics, const char *interface)
{
    struct host_port *ports = NULL;
    struct host *host = NULL;
    struct error error;
    size_t count = 0;
    int result = host_open(&host, &error);

    if (!result)
        result = host_ports(host, interface, &ports, &count, &error);
    for (size_t i = 0; i < count && !result; i++)
        result = add_nic(nics, ports[i].link.name, &error);
    free(ports);
    host_close(host);
    return result ? command_fail("%s", error.text) : EXIT_DONE;
}

static int find_nics(const struct invocation *invocation, struct nics *nics)
{
    struct config *config;
    int status = EXIT_DONE;

    for (int i = 0; i < invocation->operand_count && !status; i++)
        status = add_interface(nics, invocation->operands[i]);
    if (invocation->operand_count)
        return status;
    if (topology_config(invocation, &config))
        return command_fail("name the interfaces, or list them in that file");
    for (size_t i = 0; i < config->interface_count && !status; i++)
        status = add_interface(nics, config->interfaces[i]);
    config_free(config);
    return status;
}

static json_t *setting_json(const struct plan_setting *setting, const cpu_set_t *now)
{
    bool irq = setting->kind == PLAN_IRQ;

    return json_pack("{s:s, s:i, s:i, s:s, s:o*, s:s, s:s}", "nic", setting->nic->place.name,
                     "queue", setting->queue, "die", setting->die, "kind", irq ? "irq" : "xps",
                     "irq", irq ? json_integer(setting->irq) : NULL, "cpus",
                     cpus_text(&setting->cpus).text, "current", cpus_text(now).text);
}

static void print_setting(const struct plan_setting *setting, const cpu_set_t *now, int width)
{
    printf("%-15s  %-5u  %-3u  ", setting->nic->place.name, setting->queue, setting->die);
    if (setting->kind == PLAN_IRQ)
        printf("irq %-5u", setting->irq);
    else
        printf("%-9s", "xps");
    printf("  %-*s  %s\n", width, cpus_text(&setting->cpus).text,
           CPU_COUNT(now) ? cpus_text(now).text : "-");
}

static int show(const struct invocation *invocation, const struct topology *topology,
                const struct plan *plan)
{
    int width = topology_cpus_width(topology, 7);
    json_t *settings = json_array();
    unsigned differing = 0;

    if (!invocation->json && plan->count)
        printf("%-15s  QUEUE  DIE  SETTING    %-*s  CURRENT\n", "NIC", width, "PLANNED");
    for (size_t i = 0; i < plan->count; i++) {
        const struct plan_setting *setting = &plan->settings[i];
        struct error error;
        cpu_set_t now;

        if (tuning_read("", setting, &now, &error)) {
            json_decref(settings);
            return command_fail("%s", error.text);
        }
        differing += !CPU_EQUAL(&now, &setting->cpus);
        json_array_append_new(settings, setting_json(setting, &now));
        if (!invocation->json)
            print_setting(setting, &now, width);
    }
    if (invocation->json)
        return command_print_json(json_pack("{s:i, s:i, s:o}", "version", 1, "differing", differing,
                                            "settings", settings));
    json_decref(settings);
    printf("%u of %zu settings differ from the plan%s.\n", differing, plan->count,
           differing ? "; --apply sets them" : "");
    return EXIT_DONE;
}

static int report(const struct invocation *invocation, const char *verb, unsigned changed,
                  const struct error *failure)
{
    if (invocation->json)
        command_print_json(json_pack("{s:i, s:i}", "version", 1, "changed", changed));
    else
        printf("%s %u setting%s.\n", verb, changed, changed == 1 ? "" : "s");
    return failure ? command_fail("%s", failure->text) : EXIT_DONE;
}

/* Says on standard error where the plan falls short. */
static void advise(const struct topology *topology, const struct nics *nics)
{
    unsigned queues = 0;

    for (size_t i = 0; i < nics->count; i++) {
        queues += nics->items[i].queues;
        if (!nics->items[i].irq_count)
            command_fail("%s has no interrupts that are named for its queues; none is placed",
                         nics->items[i].place.name);
    }
    if (queues < topology->die_count)
        command_fail("%zu dies need as many queues, and there are %u; 'ethtool -L' may add some",
                     topology->die_count, queues);
}

static int tune(const struct invocation *invocation, const struct nics *nics)
{
    struct topology *topology;
    int status = topology_for_command(invocation, NULL, &topology);

    if (status)
        return status;
    struct plan plan = plan_make(topology, nics->items, nics->count);
    advise(topology, nics);
    if (command_option(invocation, "apply")) {
        struct error error;
        unsigned changed;
        int result = tuning_apply("", &plan, &changed, &error);

        status = report(invocation, "Changed", changed, result ? &error : NULL);
    } else {
        status = show(invocation, topology, &plan);
    }
    free(plan.settings);
    topology_free(topology);
    return status;
}

static int revert(const struct invocation *invocation)
{
    struct error error;
    unsigned changed;

    if (command_option(invocation, "apply"))
        return command_misuse(invocation, "give --apply or --revert, not both");
    if (invocation->operand_count)
        return command_misuse(invocation, "--revert restores every interface, and takes no names");
    int result = tuning_revert("", &changed, &error);
    return report(invocation, "Restored", changed, result ? &error : NULL);
}

static int run(const struct invocation *invocation)
{
    struct nics nics = {0};

    if (command_option(invocation, "revert"))
        return revert(invocation);
    int status = find_nics(invocation, &nics);
    if (!status)
        status = tune(invocation, &nics);
    for (size_t i = 0; i < nics.count; i++)
        free(nics.items[i].irqs);
    free(nics.items);
    return status;
}

const struct command command_tune = {
    .name = "tune",
    .usage = "[INTERFACE...] [--apply | --revert] [--unit UNIT]",
    .summary = "show or set each die's NIC queues, interrupts and XPS",
    .details = "Gives each die its own NICs or queues, nearest first. Without names it takes the\n"
               "interfaces of the configuration. Nothing changes without --apply. Stop\n"
               "irqbalance first, or it moves the interrupts again.\n",
    .examples = "dielbctl tune eth0 eth1\n"
                "dielbctl tune --apply\n",
    .options = {{"apply", NULL, "make the changes, and remember the earlier values"},
                {"revert", NULL, "restore the values from before the first --apply"},
                TOPOLOGY_OPTIONS},
    .max_operands = INT_MAX,
    .json = true,
    .run = run,
};

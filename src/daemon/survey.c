#include "daemon/survey.h"

#include <errno.h>
#include <stdlib.h>

#include "base/memory.h"
#include "host/privilege.h"

enum {
    FIRST_OPEN_PORT = 1024
};

static bool uses_mode(const struct config *config, enum mode mode)
{
    for (size_t i = 0; i < config->service_count; i++) {
        if (config->services[i].mode == mode)
            return true;
    }
    return false;
}

uint64_t survey_capabilities(const struct config *config)
{
    /* A reload or a resize loads programs, so these stay. */
    uint64_t set = HOST_TO_LOAD;

    if (uses_mode(config, MODE_LOCAL))
        set |= HOST_TO_FIND_LISTENERS;
    if (config->metrics.port && config->metrics.port < FIRST_OPEN_PORT)
        set |= HOST_CAPABILITY(CAP_NET_BIND_SERVICE);
    return set;
}

static void free_devices(struct survey *survey)
{
    free(survey->ports);
    free((void *)survey->port_interfaces);
    free((void *)survey->missing);
    free(survey->addresses);
    *survey = (struct survey){.topology = survey->topology};
}

void survey_free(struct survey *survey)
{
    topology_free(survey->topology);
    survey->topology = NULL;
    free_devices(survey);
}

static int find_devices(struct survey *survey, const struct config *config, struct host *host,
                        bool may_be_missing, struct error *error)
{
    size_t named = 0;
    int code = host_addresses(host, &survey->addresses, &survey->address_count, error);

    for (size_t i = 0; i < config->interface_count && code == 0; i++) {
        const char *name = config->interfaces[i];

        code = host_ports(host, name, &survey->ports, &survey->port_count, error);
        if (may_be_missing && (code == -ENODEV || code == -EMEDIUMTYPE)) {
            *APPEND(survey->missing, survey->missing_count) = name;
            code = 0;
        }
        while (named < survey->port_count)
            *APPEND(survey->port_interfaces, named) = name;
    }
    return code;
}

int survey_refresh(struct survey *survey, const struct config *config, struct host *host,
                   struct error *error)
{
    struct survey fresh = {.topology = survey->topology};
    int code = find_devices(&fresh, config, host, true, error);

    free_devices(code < 0 ? &fresh : survey);
    if (code == 0)
        *survey = fresh;
    return code;
}

static int check_forwarding(const struct survey *survey, const struct config *config,
                            struct host *host, int family, struct error *error)
{
    const struct config_service *service = config->services;

    while (service < config->services + config->service_count &&
           !config_forwards_family(service, family))
        service++;
    for (size_t i = 0; service < config->services + config->service_count && i < survey->port_count;
         i++) {
        const char *name = survey->port_interfaces[i];

        if (!host_forwards(host, family, survey->ports[i].interface_index))
            return error_set(error, -EPERM,
                             "service '%s' needs IPv%d forwarding, which is off on %s; turn it on "
                             "with: sysctl -w %s=1",
                             service->name, family == AF_INET ? 4 : 6, name,
                             host_forwarding_sysctl(family, name).text);
    }
    return 0;
}

static int check_die(const struct config_die *die, const struct topology *topology,
                     const char *path, struct error *error)
{
    cpu_set_t online;

    CPU_ZERO(&online);
    for (size_t i = 0; i < topology->die_count; i++)
        CPU_OR(&online, &online, &topology->dies[i].cpus);
    if (die->cpus && !cpus_within(die->cpus, &online))
        return error_set(error, -EINVAL, "%s:%u: die '%s' has CPUs %s, but only %s are online",
                         path, die->line, die->name, cpus_text(die->cpus).text,
                         cpus_text(&online).text);
    if (!die->cpus && die->index >= (int)topology->die_count)
        return error_set(error, -EINVAL,
                         "%s:%u: this machine has no die %d; use 0 to %zu, or give its cpus", path,
                         die->line, die->index, topology->die_count - 1);
    return 0;
}

static int find_dies(struct survey *survey, const struct config *config, const char *path,
                     struct error *error)
{
    int code = topology_load(NULL, config->die_unit, &survey->topology, error);

    for (size_t i = 0; i < config->service_count && code == 0; i++) {
        const struct config_service *service = &config->services[i];

        for (size_t j = 0; service->mode == MODE_LOCAL && j < service->die_count && code == 0; j++)
            code = check_die(&service->dies[j], survey->topology, path, error);
    }
    return code;
}

int survey_take(struct survey *survey, const struct config *config, const char *path,
                struct host *host, struct error *error)
{
    *survey = (struct survey){0};
    int code = find_devices(survey, config, host, false, error);

    if (code == 0)
        code = check_forwarding(survey, config, host, AF_INET, error);
    if (code == 0)
        code = check_forwarding(survey, config, host, AF_INET6, error);
    if (code == 0 && uses_mode(config, MODE_LOCAL))
        code = find_dies(survey, config, path, error);
    if (code < 0)
        survey_free(survey);
    return code;
}

bool survey_is_public(const struct host_address *address, int family)
{
    return address->prefix.address.family == family && address->scope == HOST_SCOPE_GLOBAL &&
           !address_is_loopback(&address->prefix.address);
}

bool survey_has_interface(const struct survey *survey, int ifindex)
{
    for (size_t i = 0; i < survey->port_count; i++) {
        if (survey->ports[i].interface_index == ifindex)
            return true;
    }
    return false;
}

struct dataplane_needs survey_needs(const struct survey *survey, const struct config *config)
{
    struct dataplane_needs needs = {
        .max_flows = config->max_flows,
        .xdp_mode = config->xdp_mode,
        .ports = survey->ports,
        .port_count = survey->port_count,
        .delivers = uses_mode(config, MODE_LOCAL),
        .one_way = uses_mode(config, MODE_DIRECT) || uses_mode(config, MODE_TUNNEL),
    };

    for (size_t i = 0; i < config->service_count; i++) {
        /* A wildcard's addresses have the same dies, and so share a hash table. */
        needs.frontends += config->services[i].listen_count;
        needs.unwraps |= config->services[i].tunnel_from.count > 0;
    }
    return needs;
}

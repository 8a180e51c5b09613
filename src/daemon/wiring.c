#include "daemon/wiring.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/table.h"
#include "dataplane/slots.h"

struct gate *wiring_add_gate(struct service *service, const struct endpoint *address)
{
    const struct config_service *config = service->config;
    struct model *model = service->model;
    uint16_t id = roster_take_endpoint(
        &model->roster, (struct endpoint_key){.endpoint = *address, .protocol = config->protocol});

    if (!id)
        return NULL;
    roster_endpoint(&model->roster, id)->service = service->id;
    slots_set_timeouts(model->dataplane, id, config->idle_timeout_ms, config->pending_timeout_ms);
    struct gate *gate = APPEND(service->gates, service->gate_count);
    /* Never NULL, so that a loop may take its end even with no targets. */
    *gate =
        (struct gate){.address = *address, .endpoint = id, .targets = NEW_ARRAY(struct target, 0)};
    return gate;
}

struct target *wiring_add_target(struct gate *gate, struct die *die, struct endpoint_key key)
{
    uint16_t id = roster_take_endpoint(&die->service->model->roster, key);

    if (!id)
        return NULL;
    struct target *target = APPEND(gate->targets, gate->target_count);
    *target = (struct target){.die = die, .endpoint = id, .address = key.endpoint};
    return target;
}

void wiring_finish(struct service *service)
{
    struct table *seen = table_new();

    for (struct gate *gate = service->gates; gate < service->gates + service->gate_count; gate++) {
        for (size_t i = 0; i < gate->target_count; i++) {
            struct target *target = &gate->targets[i];
            uintptr_t key[] = {target->die->id, target->endpoint, (uintptr_t)target->monitor};

            target->repeats = table_get(seen, key, sizeof(key)) != NULL;
            table_put(seen, key, sizeof(key), target);
            if (target->monitor) {
                target->passed_seen = target->monitor->passed;
                target->failed_seen = target->monitor->failed;
            }
        }
    }
    table_free(seen);
}

/* The way to one target, asked of the kernel once however many dies have it. */
struct way {
    bool known, exists;
    struct host_route route;
};

static const char *fault_of(const struct way *way, enum mode mode)
{
    if (!way->exists)
        return "there is no route to it";
    if (way->route.local)
        return "it is an address of this machine, which needs mode: local";
    if (mode == MODE_DIRECT && way->route.gateway.family)
        return "it is behind a gateway, which needs mode: tunnel or nat";
    if (mode == MODE_TUNNEL && !way->route.source.family)
        return "this machine has no address to send the tunnel from";
    return NULL;
}

static struct address own_address_beside(const struct survey *survey, const struct gate *gate,
                                         int ifindex)
{
    struct address found = {0};

    for (size_t i = 0; i < survey->address_count; i++) {
        const struct host_address *own = &survey->addresses[i];

        if (survey_is_public(own, gate->address.address.family) && !own->tentative &&
            !address_equal(&own->prefix.address, &gate->address.address) &&
            (!found.family || own->ifindex == ifindex))
            found = own->prefix.address;
    }
    return found;
}

/* Where it can, a check of a direct or tunnel target goes to the service's address there. */
static void find_check_path(struct monitor_path *path, const struct service *service,
                            const struct gate *gate, const struct target *target,
                            const struct way *way)
{
    const struct survey *survey = &service->model->survey;
    const struct config_service *config = service->config;
    int family = gate->address.address.family;
    bool crosses = target->address.address.family != family;

    memset(path, 0, sizeof(*path));
    path->peer = target->address;
    if (config->mode == MODE_NAT ||
        (config->check.port && config->check.port != gate->address.port) ||
        (config->check.type == CHECK_UDP) != (config->protocol == IPPROTO_UDP) ||
        !survey_has_interface(survey, way->route.ifindex))
        return;
    path->own = crosses ? own_address_beside(survey, gate, way->route.ifindex) : way->route.source;
    if (!path->own.family)
        return;
    if (crosses)
        path->peer.address = monitor_stand_in(family);
    path->by_stand_in = crosses;
    path->authority = gate->address;
    path->listen = gate->endpoint;
    path->target = target->endpoint;
    path->mode = config->mode;
    path->ifindex = way->route.ifindex;
}

static void add_remote_target(struct gate *gate, struct die *die, struct endpoint address,
                              struct way *ways)
{
    const struct config_service *config = die->service->config;
    struct model *model = die->service->model;
    struct endpoint_key key = {.endpoint = {address.address, 0}, .protocol = PROTOCOL_HOP};

    address.port = address.port ? address.port : gate->address.port;
    if (config->mode == MODE_NAT)
        key = (struct endpoint_key){.endpoint = address, .protocol = config->protocol};
    struct target *target = wiring_add_target(gate, die, key);
    if (!target)
        return;
    struct way *way = &ways[target->endpoint];
    struct monitor_path path;

    if (!way->known)
        way->exists = host_route(model->host, &address.address, &way->route) == 0;
    way->known = true;
    target->address = address;
    target->fault = fault_of(way, config->mode);
    if (config->mode == MODE_NAT)
        slots_set_timeouts(model->dataplane, target->endpoint, config->idle_timeout_ms,
                           config->pending_timeout_ms);
    if (target->fault)
        return;
    if (config->mode == MODE_TUNNEL)
        slots_set_tunnel_source(model->dataplane, target->endpoint, &way->route.source);
    find_check_path(&path, die->service, gate, target, way);
    target->monitor = monitors_get(&model->monitors, &config->check, &path);
}

static bool has_family(const struct config_die *die, int family)
{
    for (size_t i = 0; i < die->target_count; i++) {
        if (die->targets[i].address.family == family)
            return true;
    }
    return false;
}

static void wire_gate(struct service *service, struct gate *gate, struct way *ways)
{
    int family = gate->address.address.family;

    for (struct die *die = service->dies; die < service->dies + service->die_count; die++) {
        /* A tunnel crosses families only when it has to. */
        bool any = !has_family(die->config, family);

        for (size_t i = 0; i < die->config->target_count; i++) {
            if (any || die->config->targets[i].address.family == family)
                add_remote_target(gate, die, die->config->targets[i], ways);
        }
    }
}

void wiring_front(struct model *model)
{
    struct way *ways = NEW_ARRAY(struct way, ENDPOINT_SLOTS);

    for (size_t i = 0; i < model->service_count; i++) {
        struct service *service = &model->services[i];

        if (service->config->mode == MODE_LOCAL)
            continue;
        service_drop_gates(service);
        for (size_t j = 0; j < service->config->listen_count; j++) {
            struct gate *gate = wiring_add_gate(service, &service->config->listens[j]);

            if (gate)
                wire_gate(service, gate, ways);
        }
        wiring_finish(service);
    }
    free(ways);
}

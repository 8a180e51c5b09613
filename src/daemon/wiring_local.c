/* Local mode: which listener is which die's. */
#include "daemon/wiring.h"

#include <netinet/in.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/table.h"
#include "dataplane/slots.h"
#include "host/kernel.h"

/* The first thing to mend is the one that is shown. */
static void note(struct service *service, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
static void note(struct service *service, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (!service->note[0])
        vsnprintf(service->note, sizeof(service->note), format, arguments);
    va_end(arguments);
}

/* Before Linux 6.15 the hop loses GRO. On veth and in generic mode it loses checksum offload. */
static bool should_steer(const struct service *service)
{
    const struct model *model = service->model;

    if (service->config->steer != STEER_AUTO)
        return service->config->steer == STEER_ON;
    for (size_t i = 0; i < model->survey.port_count; i++) {
        const struct host_link *link = &model->survey.ports[i].link;

        if (strcmp(link->kind, "veth") == 0 ||
            dataplane_attachment(model->dataplane, link->ifindex) != HOST_XDP_NATIVE)
            return false;
    }
    return model->survey.topology->die_count > 1 && host_kernel_at_least(6, 15);
}

static struct listener_list listeners_at(const struct service *service,
                                         const struct endpoint *address)
{
    const struct model *model = service->model;
    bool one_way_in = model->config->interface_count == 1 && model->survey.port_count;

    return listeners_match(model->listeners, service->config->protocol, address,
                           one_way_in ? model->survey.ports[0].interface_index : 0);
}

static bool takes_family(const struct listener *listener, int family)
{
    if (family == AF_INET6)
        return listener->bound.address.family == AF_INET6;
    return listener->family == AF_INET || !listener->v6only;
}

static bool runs_on(const struct listener *listener, const struct die *die)
{
    return CPU_COUNT(&listener->cpus) && cpus_within(&listener->cpus, &die->cpus);
}

/* Gives the reason why the programs can't hand connections to it, or NULL. */
static const char *install(struct service *service, struct target *target,
                           const struct listener *listener, size_t group_size)
{
    struct dataplane *dataplane = service->model->dataplane;
    struct error error;

    if (listener->mptcp) {
        if (group_size > 1)
            return "MPTCP listeners that share a port can't be told apart; give each its own port, "
                   "or for Go set GODEBUG=multipathtcp=0";
        if (listener->reuseport && !host_kernel_at_least(6, 6))
            return "before Linux 6.6, an MPTCP listener must not have SO_REUSEPORT";
        slots_find_listener_by_address(dataplane, target->endpoint);
        target->by_lookup = true;
        return NULL;
    }
    if (slots_has_listener(dataplane, target->endpoint))
        return NULL;
    int fd = listener_duplicate(listener, &error);
    int code = fd < 0 ? fd : slots_set_listener(dataplane, target->endpoint, fd);

    if (fd >= 0)
        close(fd);
    if (code == 0)
        return NULL;
    service->model->wants_rewiring = true;
    return fd < 0 ? "its process can't be found or reached" : "the kernel won't map its socket";
}

/* A listener that is bound to a device can answer this machine only at that device's addresses. */
static bool find_check_address(const struct survey *survey, const struct listener *listener,
                               struct address *address)
{
    bool wildcard = address_is_wildcard(&listener->bound.address);

    *address = listener->bound.address;
    if (wildcard)
        address_parse(takes_family(listener, AF_INET) ? "127.0.0.1" : "::1", address);
    for (size_t i = 0; listener->device && i < survey->address_count; i++) {
        const struct host_address *own = &survey->addresses[i];

        if (own->ifindex != (int)listener->device || !survey_is_public(own, address->family))
            continue;
        if (wildcard || address_equal(&own->prefix.address, address)) {
            *address = own->prefix.address;
            return true;
        }
    }
    return !listener->device;
}

static struct monitor *monitor_for(struct service *service, const struct target *target,
                                   const struct listener *listener)
{
    const struct config_check *check = &service->config->check;
    struct monitor_path path;

    memset(&path, 0, sizeof(path));
    path.peer = listener->bound;
    if (!find_check_address(&service->model->survey, listener, &path.peer.address))
        return NULL;
    if (!target->by_lookup && (!check->port || check->port == path.peer.port) &&
        (check->type == CHECK_UDP) == (listener->protocol == IPPROTO_UDP)) {
        path.own = path.peer.address;
        path.target = target->endpoint;
        path.mode = MODE_LOCAL;
    }
    return monitors_get(&service->model->monitors, check, &path);
}

static void add_listener(struct gate *gate, struct die *die, const struct listener *listener,
                         size_t group_size)
{
    struct service *service = die->service;
    struct endpoint_key key = {listener->cookie, listener->bound, die->id, listener->protocol};
    struct error error;

    for (size_t i = gate->target_count; i-- > 0 && gate->targets[i].die == die;) {
        if (gate->targets[i].cookie == listener->cookie)
            return;
    }
    struct target *target = wiring_add_target(gate, die, key);
    if (!target)
        return;
    die->account->had_listener = true;
    target->cookie = listener->cookie;
    target->fault = install(service, target, listener, group_size);
    if (target->fault)
        return;
    target->monitor = monitor_for(service, target, listener);
    if (listener->stalled)
        target->fault = listener->stall_cause;
    if (slots_set_steering(service->model->dataplane, target->endpoint,
                           service->steering && die->has_cpus ? &die->cpus : NULL, &listener->cpus,
                           &error) < 0)
        note(service, "%s", error.text);
}

static struct endpoint target_at(const struct config_die *die, size_t index,
                                 const struct endpoint *listen)
{
    struct endpoint target = die->targets[index];

    target.port = target.port ? target.port : listen->port;
    return target;
}

static bool another_die_has(const struct die *die, const struct endpoint *target,
                            const struct endpoint *listen)
{
    const struct config_service *config = die->service->config;

    for (const struct config_die *other = config->dies; other < config->dies + config->die_count;
         other++) {
        for (size_t i = 0; other != die->config && i < other->target_count; i++) {
            struct endpoint theirs = target_at(other, i, listen);

            if (endpoint_equal(&theirs, target))
                return true;
        }
    }
    return false;
}

/* A group that several dies draw on is shared out by where its workers run. */
static void add_group(struct gate *gate, struct die *die, const struct endpoint *address,
                      bool shared)
{
    struct listener_list group = listeners_at(die->service, address);

    for (size_t i = 0; i < group.count; i++) {
        const struct listener *listener = &group.items[i];

        if (takes_family(listener, gate->address.address.family) &&
            (!shared || runs_on(listener, die)))
            add_listener(gate, die, listener, group.count);
    }
}

static void note_stray(struct service *service, const struct listener *listener)
{
    if (!listener->worker_count)
        note(service,
             "no process that dielbd can see holds a listener on %s; is it in another PID "
             "namespace?",
             endpoint_text(&listener->bound).text);
    else if (listener->worker_count > 1 && !listener->reuseport)
        note(service,
             "%zu workers share one listener on %s and span dies; pin each, and give it its own "
             "with SO_REUSEPORT (nginx: listen ... reuseport)",
             listener->worker_count, endpoint_text(&listener->bound).text);
    else
        note(service,
             "worker %d on %s is not pinned to one die (it may run on CPUs %.40s), so dielb "
             "gives it no connections",
             listener->workers[0].pid, endpoint_text(&listener->bound).text,
             cpus_text(&listener->cpus).text);
}

static void note_strays(struct service *service, const struct endpoint *address)
{
    struct listener_list group = listeners_at(service, address);

    if (!group.count)
        note(service, "nothing listens on %s", endpoint_text(address).text);
    for (size_t i = 0; i < group.count; i++) {
        const struct listener *listener = &group.items[i];
        size_t die = 0;

        while (die < service->die_count && !runs_on(listener, &service->dies[die]))
            die++;
        if (die == service->die_count && !listener->settling)
            note_stray(service, listener);
    }
}

/* `listen` is what the config says, and `address` one that it stands for. */
static void wire_gate(struct service *service, const struct endpoint *listen,
                      const struct endpoint *address)
{
    struct gate *gate = wiring_add_gate(service, address);
    bool goes_by_workers = false;

    if (!gate)
        return;
    gate->wildcard = address_is_wildcard(&listen->address);
    if (service->config->tunnel_from.count)
        gate->unwrap = roster_take_endpoint(
            &service->model->roster,
            (struct endpoint_key){.endpoint = {address->address, 0}, .protocol = PROTOCOL_UNWRAP});
    for (struct die *die = service->dies; die < service->dies + service->die_count; die++) {
        size_t count = die->config ? die->config->target_count : 0;

        goes_by_workers |= !count;
        if (!count)
            add_group(gate, die, listen, true);
        for (size_t i = 0; i < count; i++) {
            struct endpoint target = target_at(die->config, i, listen);
            bool shared = another_die_has(die, &target, listen);

            add_group(gate, die, &target, shared);
            if (shared && !service->note[0])
                note_strays(service, &target);
        }
    }
    if (goes_by_workers)
        note_strays(service, listen);
    if (!gate->target_count && !goes_by_workers)
        note(service, "no die has a listener that can take connections to %s",
             endpoint_text(listen).text);
}

struct claim {
    struct endpoint address;
    int protocol;
};

/* Gives true if nobody had claimed it before. */
static bool claim(struct table *claims, const struct endpoint *address, int protocol)
{
    struct claim key = {*address, protocol};
    bool free = !table_get(claims, &key, sizeof(key));

    table_put(claims, &key, sizeof(key), claims);
    return free;
}

static void wire_listen(struct service *service, const struct endpoint *listen,
                        struct table *claims)
{
    const struct survey *survey = &service->model->survey;

    if (!address_is_wildcard(&listen->address)) {
        wire_gate(service, listen, listen);
        return;
    }
    for (size_t i = 0; i < survey->address_count; i++) {
        struct endpoint address = {survey->addresses[i].prefix.address, listen->port};

        if (survey_is_public(&survey->addresses[i], listen->address.family) &&
            claim(claims, &address, service->config->protocol))
            wire_gate(service, listen, &address);
    }
}

static void wire_service(struct service *service, struct table *claims)
{
    char before[sizeof(service->note)];

    memcpy(before, service->note, sizeof(before));
    service->note[0] = '\0';
    service->steering = should_steer(service);
    service_drop_gates(service);
    for (size_t i = 0; i < service->config->listen_count; i++)
        wire_listen(service, &service->config->listens[i], claims);
    wiring_finish(service);
    if (service->note[0] && strcmp(before, service->note) != 0)
        log_warning("%s: %s", service->config->name, service->note);
}

void wiring_local(struct model *model)
{
    struct table *claims = table_new();

    model->wants_rewiring = false;
    for (size_t i = 0; i < model->service_count; i++) {
        const struct config_service *config = model->services[i].config;

        for (size_t j = 0; j < config->listen_count; j++)
            claim(claims, &config->listens[j], config->protocol);
    }
    for (size_t i = 0; i < model->service_count; i++) {
        if (model->services[i].config->mode == MODE_LOCAL)
            wire_service(&model->services[i], claims);
    }
    table_free(claims);
}

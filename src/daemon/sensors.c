#include "daemon/sensors.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/table.h"
#include "dataplane/slots.h"
#include "probe/load.h"

enum {
    CPU_USE_MS_PER_CPU = 1000 /* the kernel counts in ticks, so less would be coarse */
};

static size_t list_ports(const struct model *model, uint16_t **ports)
{
    size_t count = 0;

    for (size_t i = 0; i < model->service_count; i++) {
        const struct config_service *config = model->services[i].config;

        if (config->mode != MODE_LOCAL)
            continue;
        for (size_t j = 0; j < config->listen_count; j++)
            *APPEND(*ports, count) = config->listens[j].port;
        for (size_t index = 0; index < config->die_count; index++) {
            const struct config_die *die = &config->dies[index];

            for (size_t j = 0; j < die->target_count; j++) {
                if (die->targets[j].port)
                    *APPEND(*ports, count) = die->targets[j].port;
            }
        }
    }
    return count;
}

static uint64_t signature_of(const struct model *model)
{
    struct listener_list list = model->listeners;
    uint64_t signature = 0;

    /* `steer: auto` goes by these, and the first wiring comes before the programs are attached. */
    for (size_t i = 0; i < model->survey.port_count; i++) {
        enum host_xdp mode =
            dataplane_attachment(model->dataplane, model->survey.ports[i].link.ifindex);

        signature = table_hash(&mode, sizeof(mode), signature);
    }
    for (size_t i = 0; i < list.count; i++) {
        const struct listener *listener = &list.items[i];
        uint64_t facts[] = {listener->cookie, listener->stalled, listener->settling,
                            MIN(listener->worker_count, 2)};

        signature = table_hash(facts, sizeof(facts), signature);
        signature = table_hash(&listener->cpus, sizeof(listener->cpus), signature);
    }
    return signature;
}

bool sensors_scan(struct sensors *sensors, struct model *model, bool patient)
{
    uint16_t *ports = NULL;
    size_t count = list_ports(model, &ports);
    struct error error;

    if (!count)
        return false;
    if (!sensors->listeners)
        sensors->listeners = listeners_new();
    if (patient)
        listeners_be_patient(sensors->listeners);
    int code =
        listeners_scan(sensors->listeners, ports, count, clock_ms(), &model->listeners, &error);
    free(ports);
    if (code < 0) {
        log_warning("%s", error.text);
        return false;
    }
    uint64_t before = sensors->signature;
    sensors->signature = signature_of(model);
    return sensors->signature != before || model->wants_rewiring;
}

static void read_die(struct load *load, struct die *die)
{
    struct weights_totals *totals = &die->weights->input.totals;
    struct load_time time;
    struct load_pages pages;

    die->local.listeners = die->local.accept_queue = 0;
    if (load_time(load, &die->cpus, &time)) {
        uint64_t elapsed = time.total_ms - die->total_ms;

        totals->busy_ns = time.busy_ms * 1000000;
        if (elapsed >= (uint64_t)CPU_USE_MS_PER_CPU * CPU_COUNT(&die->cpus)) {
            if (die->total_ms)
                die->local.cpu_use = (double)(time.busy_ms - die->busy_ms) / (double)elapsed;
            die->busy_ms = time.busy_ms;
            die->total_ms = time.total_ms;
        }
    }
    if (load_pages(load, &die->nodes, &pages)) {
        die->local.local_pages_total = (int64_t)(totals->local_pages = pages.local);
        die->local.remote_pages_total = (int64_t)(totals->remote_pages = pages.remote);
    }
}

static void read_queues(const struct service *service, const struct table *by_cookie)
{
    for (struct gate *gate = service->gates; gate < service->gates + service->gate_count; gate++) {
        for (struct target *target = gate->targets; target < gate->targets + gate->target_count;
             target++) {
            const struct listener *listener =
                table_get(by_cookie, &target->cookie, sizeof(target->cookie));

            if (!listener || target->repeats)
                continue;
            target->die->local.listeners++;
            if (listener->protocol == IPPROTO_TCP)
                target->die->local.accept_queue += listener->queue;
            /* A socket leaves the map when it stops listening, however briefly. */
            if (!target->fault && !target->by_lookup &&
                !slots_has_listener(service->model->dataplane, target->endpoint))
                service->model->wants_rewiring = true;
        }
    }
}

void sensors_read(struct sensors *sensors, struct model *model)
{
    if (!model->survey.topology)
        return;
    struct table *by_cookie = table_new();

    if (!sensors->load)
        sensors->load = load_new("");
    load_read(sensors->load);
    for (size_t i = 0; i < model->listeners.count; i++) {
        const struct listener *listener = &model->listeners.items[i];

        table_put(by_cookie, &listener->cookie, sizeof(listener->cookie), (void *)listener);
    }
    for (size_t i = 0; i < model->service_count; i++) {
        struct service *service = &model->services[i];

        if (service->config->mode != MODE_LOCAL)
            continue;
        for (size_t j = 0; j < service->die_count; j++)
            read_die(sensors->load, &service->dies[j]);
        read_queues(service, by_cookie);
    }
    table_free(by_cookie);
}

void sensors_close(struct sensors *sensors)
{
    listeners_free(sensors->listeners);
    load_free(sensors->load);
}

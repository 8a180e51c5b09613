/* Made-up snapshots of any size, in which every reading is present. */
#pragma once

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "report/snapshot.h"

static inline const char *sample_name(const char *prefix, size_t index)
{
    char text[32];

    snprintf(text, sizeof(text), "%s%zu", prefix, index);
    return memory_string(text);
}

static inline void sample_die(struct snapshot_die *die, size_t index, const cpu_set_t *cpus)
{
    *die = (struct snapshot_die){
        .name = sample_name("", index),
        .healthy = true,
        .reason = "checks pass; weight learned",
        .weight = 100 - index % 50,
        .pending = 3,
        .connections = 120,
        .connections_total = 5021 + index,
        .requests_total = 20877,
        .packets_in_total = 61200,
        .bytes_in_total = 5312000000,
        .packets_out_total = 71200,
        .bytes_out_total = 95312000000,
        .checks_passed_total = 86400,
        .response_ns_total = 1500000001,
        .local = {cpus, 0.425, 2, 1, 9000, 100},
        .targets = NEW(struct snapshot_target),
        .target_count = 1,
    };
    for (size_t i = 0; i < RESPONSE_BUCKETS; i++)
        die->responses[i] = 100 * (i + 1);
    *die->targets = (struct snapshot_target){.healthy = true, .detail = "connected"};
    endpoint_parse("10.2.0.0:8080", &die->targets->endpoint);
    die->targets->endpoint.address.bytes[3] = (uint8_t)index;
}

static inline struct snapshot sample_snapshot(size_t service_count, size_t die_count,
                                              enum mode mode)
{
    static struct snapshot_port ports[] = {{"eth0", "eth0", true, true},
                                           {"eth1", "bond0", true, false}};
    static struct endpoint listen;
    static cpu_set_t cpus;
    struct snapshot snapshot = {.flows = 120,
                                .flows_limit = 1000000,
                                .last_reload_successful = true,
                                .ports = ports,
                                .port_count = COUNT_OF(ports),
                                .services = NEW_ARRAY(struct snapshot_service, service_count),
                                .service_count = service_count};

    endpoint_parse("192.0.2.10:80", &listen);
    cpus_parse("0-7,64-71", &cpus);
    for (size_t i = 0; i < service_count; i++) {
        snapshot.services[i] = (struct snapshot_service){
            .name = sample_name("web", i),
            .mode = mode,
            .protocol = IPPROTO_TCP,
            .ready = true,
            .note = "",
            .listens = &listen,
            .listen_count = 1,
            .dies = NEW_ARRAY(struct snapshot_die, die_count),
            .die_count = die_count,
        };
        for (size_t j = 0; j < die_count; j++)
            sample_die(&snapshot.services[i].dies[j], j, mode == MODE_LOCAL ? &cpus : NULL);
    }
    return snapshot;
}

static inline void sample_rename(const char **name, const char *text)
{
    free((void *)*name);
    *name = memory_string(text);
}

static inline void sample_free(struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->service_count; i++) {
        struct snapshot_service *service = &snapshot->services[i];

        for (size_t j = 0; j < service->die_count; j++) {
            free((void *)service->dies[j].name);
            free(service->dies[j].targets);
        }
        free((void *)service->name);
        free(service->dies);
    }
    free(snapshot->services);
}

#include "daemon/monitor.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/table.h"
#include "dataplane/slots.h"
#include "host/neighbour.h"

enum {
    CLOSING_MS = 1000,     /* the last packets of a check come after its socket is closed */
    TUNNEL_SEGMENT = 1180, /* fits the least IPv6 MTU with both headers */
    SILENCE_PROVES_MS = 5000,
};

/* IPv4's dummy address (RFC 7600), and a link-local one. Neither is ever put on the wire. */
struct address monitor_stand_in(int family)
{
    struct address address;

    address_parse(family == AF_INET ? "192.0.0.8" : "fe80::d1eb:0:0:1", &address);
    return address;
}

void monitors_remove_stand_ins(struct host *host)
{
    struct address stand_ins[] = {monitor_stand_in(AF_INET), monitor_stand_in(AF_INET6)};
    struct host_link *links = NULL;
    size_t count = 0;
    struct error ignored;

    host_links(host, &links, &count, &ignored);
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < COUNT_OF(stand_ins); j++)
            host_neighbour_delete(host, links[i].ifindex, &stand_ins[j]);
    }
    free(links);
}

static int register_socket(const struct monitor *monitor, int fd, uint32_t for_ms)
{
    const struct monitor_path *path = &monitor->path;
    struct sockaddr_storage own = {0};
    socklen_t size = sizeof(own);

    if (getsockname(fd, (struct sockaddr *)&own, &size) != 0)
        return -errno;
    struct slots_probe probe = {.own = endpoint_from_sockaddr((struct sockaddr *)&own),
                                .peer = path->peer,
                                .protocol = monitor->protocol,
                                .mode = path->mode,
                                .listen = path->listen,
                                .target = path->target,
                                .ifindex = path->ifindex};
    return slots_set_probe(monitor->owner->roster->dataplane, &probe, for_ms);
}

static int reach_stand_in(const struct monitor *monitor, int fd)
{
    const struct monitor_path *path = &monitor->path;

    monitor->owner->used_stand_ins = true;
    if (setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &path->ifindex, sizeof(path->ifindex)) != 0)
        return -errno;
    return host_neighbour_add(monitor->owner->host, path->ifindex, &path->peer.address);
}

static int prepare_socket(void *context, int fd)
{
    const struct monitor *monitor = context;
    struct sockaddr_storage own;
    socklen_t size = endpoint_to_sockaddr(&(struct endpoint){monitor->path.own, 0}, &own);
    int code = monitor->path.by_stand_in ? reach_stand_in(monitor, fd) : 0;

    if (code < 0)
        return code;
    if (monitor->path.mode == MODE_TUNNEL && monitor->protocol == IPPROTO_TCP)
        setsockopt(fd, IPPROTO_TCP, TCP_MAXSEG, &(int){TUNNEL_SEGMENT}, sizeof(int));
    if (bind(fd, (struct sockaddr *)&own, size) != 0)
        return -errno;
    return register_socket(monitor, fd, monitor->timeout_ms + CLOSING_MS);
}

static void release_socket(void *context, int fd)
{
    const struct monitor *monitor = context;

    register_socket(monitor, fd, monitor->path.mode == MODE_LOCAL ? 0 : CLOSING_MS);
}

/* Silence from a direct or tunnel target most often has one of these causes. */
static const char *hint_for(const struct monitor_path *path, const char *detail)
{
    if (!path->target || path->mode == MODE_LOCAL || !strstr(detail, "timed out"))
        return "";
    return path->mode == MODE_TUNNEL ? "; does it unwrap the tunnel and hold the service's address?"
                                     : "; does it hold the service's address?";
}

/*
 * A host sends a peer about one ICMP error a second, so a dead UDP port is silent to most checks.
 * Silence says nothing until it has lasted.
 */
static bool is_inconclusive(const struct monitor *monitor, const char *detail)
{
    return strcmp(detail, CHECK_SILENCE) == 0 && clock_ms() < monitor->doubt_until_ms;
}

static void doubt_silence(struct monitor *monitor)
{
    monitor->doubt_until_ms = clock_ms() + SILENCE_PROVES_MS;
}

static void take_result(void *context, bool passed, const char *detail)
{
    struct monitor *monitor = context;
    struct health *health = &monitor->record->health;

    if (is_inconclusive(monitor, detail))
        return;
    if (passed) {
        monitor->passed++;
    } else {
        monitor->failed++;
        doubt_silence(monitor);
    }
    bool changed = health_record(health, passed, monitor->fall, monitor->rise);
    /* While a die is still down, the failure is the reason, not the check that just passed. */
    if (!passed || health->state == HEALTH_UP)
        snprintf(monitor->detail, sizeof(monitor->detail), "%s%s", detail,
                 passed ? "" : hint_for(&monitor->path, detail));
    if (changed)
        monitor->owner->changed(monitor->owner->context);
}

int monitors_open(struct monitors *monitors, struct ev_loop *loop, struct error *error)
{
    struct check_record *records = monitors->roster->records->checks;

    monitors->by_key = table_new();
    monitors->records = table_new();
    for (uint32_t i = 0; i < CHECK_SLOTS; i++) {
        if (records[i].key) {
            table_put(monitors->records, &records[i].key, sizeof(records[i].key), &records[i]);
            monitors->record_end = i + 1;
        }
    }
    return checker_new(loop, &monitors->checker, error);
}

static void monitor_free(struct monitor *monitor)
{
    check_stop(monitor->check);
    table_remove(monitor->owner->by_key, &monitor->key, sizeof(monitor->key));
    free(monitor);
}

void monitors_close(struct monitors *monitors)
{
    for (struct monitor *monitor = monitors->first, *next; monitor; monitor = next) {
        next = monitor->next;
        monitor_free(monitor);
    }
    if (monitors->used_stand_ins)
        monitors_remove_stand_ins(monitors->host);
    checker_free(monitors->checker);
    table_free(monitors->by_key);
    table_free(monitors->records);
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return table_hash(text, strlen(text), seed);
}

static uint64_t subject_of(const struct config_check *config, const struct monitor_path *path)
{
    uint16_t what[] = {config->type,       config->port, config->status_min,
                       config->status_max, path->listen, path->target};
    uint64_t hash = table_hash(what, sizeof(what), table_hash(&path->peer, sizeof(path->peer), 0));

    return hash_text(config->path, hash_text(config->host, hash_text(config->send, hash))) | 1;
}

/* A check inherits the verdict of one that it replaces, or of the previous daemon's. */
static struct check_record *take_record(struct monitors *monitors, uint64_t subject)
{
    struct check_record *records = monitors->roster->records->checks;
    struct check_record *earlier = table_get(monitors->records, &subject, sizeof(subject));

    /* Two configs' worth of pairs fit; past that, the last record is shared. */
    while (monitors->next_record < CHECK_SLOTS - 1 && records[monitors->next_record].key)
        monitors->next_record++;
    struct check_record *record = &records[monitors->next_record];

    record->health = earlier ? earlier->health : (struct health){0};
    record->key = subject;
    table_put(monitors->records, &subject, sizeof(subject), record);
    if (monitors->next_record >= monitors->record_end)
        monitors->record_end = monitors->next_record + 1;
    return record;
}

struct monitor *monitors_get(struct monitors *monitors, const struct config_check *config,
                             const struct monitor_path *path)
{
    if (config->type == CHECK_NONE)
        return NULL;
    uint32_t timing[] = {config->interval_ms, config->timeout_ms, config->fall, config->rise};
    uint64_t subject = subject_of(config, path);
    uint64_t key = table_hash(timing, sizeof(timing), table_hash(path, sizeof(*path), subject));
    struct monitor *monitor = table_get(monitors->by_key, &key, sizeof(key));

    if (monitor)
        return monitor;
    monitor = NEW(struct monitor);
    *monitor = (struct monitor){.owner = monitors,
                                .next = monitors->first,
                                .path = *path,
                                .key = key,
                                .record = take_record(monitors, subject),
                                .fall = config->fall,
                                .rise = config->rise,
                                .timeout_ms = config->timeout_ms,
                                .protocol = config->type == CHECK_UDP ? IPPROTO_UDP : IPPROTO_TCP,
                                .detail = "not checked yet"};
    if (monitor->record->health.state == HEALTH_DOWN)
        doubt_silence(monitor);
    struct check_options options = {config,
                                    path->peer,
                                    path->authority,
                                    monitor,
                                    take_result,
                                    path->target ? prepare_socket : NULL,
                                    path->target ? release_socket : NULL};
    monitor->check = check_start(monitors->checker, &options);
    monitors->first = monitor;
    table_put(monitors->by_key, &key, sizeof(key), monitor);
    return monitor;
}

/* Keeps the records of the remaining monitors alone, which also clears an earlier daemon's. */
static void sweep_records(struct monitors *monitors)
{
    struct check_record *records = monitors->roster->records->checks;
    bool *in_use = NEW_ARRAY(bool, monitors->record_end);

    table_free(monitors->records);
    monitors->records = table_new();
    for (const struct monitor *monitor = monitors->first; monitor; monitor = monitor->next) {
        in_use[monitor->record - records] = true;
        table_put(monitors->records, &monitor->record->key, sizeof(uint64_t), monitor->record);
    }
    for (uint32_t i = 0; i < monitors->record_end; i++) {
        if (!in_use[i])
            records[i].key = 0;
    }
    monitors->next_record = 0;
    free(in_use);
}

void monitors_sweep(struct monitors *monitors)
{
    for (struct monitor **link = &monitors->first; *link;) {
        struct monitor *monitor = *link;

        if (monitor->wanted) {
            monitor->wanted = false;
            link = &monitor->next;
        } else {
            *link = monitor->next;
            monitor_free(monitor);
        }
    }
    sweep_records(monitors);
}

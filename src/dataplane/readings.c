#include "dataplane/readings.h"

#include <arpa/inet.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <time.h>

#include "base/clock.h"
#include "base/memory.h"
#include "dataplane/internal.h"

enum {
    TRACES_PER_CALL = 8192
};

static const volatile struct die_load *load_of(const struct dataplane *dataplane, uint16_t account)
{
    return (struct die_load *)dataplane_memory(dataplane, SHARED_LOADS) + account;
}

uint32_t readings_now(const struct dataplane *dataplane)
{
    const struct sweep_status *status = dataplane_memory(dataplane, SHARED_SWEEP_STATUS);

    return status->jiffies_offset + (uint32_t)(clock_ms() * dataplane->hz / 1000);
}

static struct epochs epochs_at(const struct dataplane *dataplane, uint32_t now, uint32_t full_epoch)
{
    return (struct epochs){now / dataplane_jiffies_in(dataplane, BRIEF_EPOCH_MS),
                           full_epoch ? now / full_epoch : 0};
}

uint32_t readings_connections(const struct dataplane *dataplane, uint16_t die)
{
    int32_t connections = load_of(dataplane, die)->connections;

    /* One CPU may subtract a moment before another adds. */
    return connections > 0 ? connections : 0;
}

struct reading_load readings_load(const struct dataplane *dataplane, uint16_t die,
                                  uint32_t pending_timeout_ms, uint32_t now)
{
    const volatile struct die_load *load = load_of(dataplane, die);
    uint32_t epoch = dataplane_jiffies_in(dataplane, pending_timeout_ms / FULL_LANES);

    return (struct reading_load){load_pending(load, epochs_at(dataplane, now, epoch)),
                                 readings_connections(dataplane, die)};
}

uint32_t readings_turn(const struct dataplane *dataplane, uint16_t service)
{
    return load_of(dataplane, service)->turn;
}

void readings_counters(const struct dataplane *dataplane, uint16_t account, union counter_row *sum)
{
    counters_sum(&dataplane->maps[SHARED_COUNTERS], COUNTERS_ROW, account, sum);
}

void readings_volume(const struct dataplane *dataplane, uint16_t die, struct volume *in,
                     struct volume *out)
{
    counters_sum(&dataplane->maps[SHARED_COUNTERS], COUNTERS_IN, die, in);
    counters_sum(&dataplane->maps[SHARED_COUNTERS], COUNTERS_OUT, die, out);
}

void readings_totals(const struct dataplane *dataplane, struct totals *sum)
{
    const struct totals *own = dataplane_memory(dataplane, SHARED_TOTALS);

    *sum = (struct totals){0};
    for (uint32_t cpu = 0; cpu < dataplane->cpu_slots; cpu++) {
        for (size_t i = 0; i < COUNT_OF(sum->drops); i++) {
            sum->drops[i] += own[cpu].drops[i];
            sum->events[i] += own[cpu].events[i];
        }
    }
}

static const union bucket *part_of(const struct mapping *table, enum table_part part, size_t bucket)
{
    return (union bucket *)table->memory + (size_t)part * (table->entries / PART_COUNT) + bucket;
}

static bool read_flow(const struct dataplane *dataplane, const struct mapping *table, size_t bucket,
                      int way, uint32_t now, struct reading_flow *out)
{
    const volatile struct flow *flow = &part_of(table, PART_FLOWS, bucket)->flows[way];
    uint64_t state = flow->state;
    uint64_t key = flow->key;

    if (!state || !key)
        return false;
    const struct endpoint_slot *dialled =
        (struct endpoint_slot *)dataplane_memory(dataplane, SHARED_ENDPOINTS) +
        (key >> FLOW_KEY_ENDPOINT_SHIFT);
    int32_t left = (int32_t)(part_of(table, PART_NOTES, bucket)->notes[way].expires - now);

    *out = (struct reading_flow){
        .client = {endpoint_tag_is_v6(dialled->tag)
                       ? address_from_bytes(AF_INET6,
                                            &part_of(table, PART_CLIENTS, bucket)->clients[way])
                       : address_from_bytes(AF_INET, &key),
                   ntohs(key >> FLOW_KEY_PORT_SHIFT)},
        .dialled = key >> FLOW_KEY_ENDPOINT_SHIFT,
        .state = state,
        .expires_in_ms = left > 0 ? (uint64_t)left * 1000 / dataplane->hz : 0,
        .pending = flow_is_pending(state, epochs_at(dataplane, now, dialled->epoch)),
    };
    return true;
}

bool readings_walk_flows(const struct dataplane *dataplane, uint64_t *cursor, uint32_t buckets,
                         reading_flow_fn *visit, void *context)
{
    const struct mapping *first = &dataplane->maps[SHARED_OTHER_FLOWS];
    const struct mapping *second = &dataplane->maps[SHARED_FLOWS];
    uint64_t middle = first->entries / PART_COUNT;
    uint64_t end = middle + second->entries / PART_COUNT;
    uint32_t now = readings_now(dataplane);

    for (; buckets && *cursor < end; buckets--, ++*cursor) {
        const struct mapping *table = *cursor < middle ? first : second;
        /* Backwards, so that a flow that moves out of the porch is not missed. */
        size_t bucket = (*cursor < middle ? middle : end) - 1 - *cursor;

        for (int way = 0; way < BUCKET_WAYS; way++) {
            struct reading_flow flow;

            if (read_flow(dataplane, table, bucket, way, now, &flow))
                visit(context, &flow);
        }
    }
    return *cursor < end;
}

void readings_take_neighbours(struct dataplane *dataplane, reading_neighbour_fn *visit,
                              void *context)
{
    struct neighbour *neighbours = dataplane->instance->neighbours.memory;

    for (int i = 0; i < NEIGHBOUR_SLOTS; i++) {
        struct neighbour *neighbour = &neighbours[i];

        if (!neighbour->used)
            continue;
        struct address address =
            address_from_bytes(neighbour->v6 ? AF_INET6 : AF_INET, &neighbour->address);
        visit(context, (int)neighbour->ifindex, &address);
        neighbour->used = false;
    }
}

void readings_want_traces(struct dataplane *dataplane, uint32_t for_ms)
{
    struct sweep_status *status = dataplane_memory(dataplane, SHARED_SWEEP_STATUS);

    status->trace_until_ns = for_ms ? (clock_ms() + for_ms) * 1000000 : 0;
}

static int take_trace(void *context, void *data, size_t size)
{
    struct trace_reader *reader = context;
    const struct trace_record *record = data;
    struct endpoint client = {address_from_bytes(record->v6 ? AF_INET6 : AF_INET, &record->client),
                              ntohs(record->client_port)};

    (void)size;
    reader->visit(reader->context, record, &client);
    /* The programs can write faster than anyone reads. */
    return --reader->budget > 0 ? 0 : -EAGAIN;
}

void readings_take_traces(struct dataplane *dataplane, reading_trace_fn *visit, void *context)
{
    dataplane->trace_reader = (struct trace_reader){visit, context, TRACES_PER_CALL};
    if (!dataplane->traces)
        dataplane->traces = ring_buffer__new(dataplane->maps[SHARED_TRACES].fd, take_trace,
                                             &dataplane->trace_reader, NULL);
    if (dataplane->traces)
        ring_buffer__consume(dataplane->traces);
}

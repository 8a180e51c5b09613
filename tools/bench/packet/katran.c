#include "katran.h"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "rig.h"

enum {
    RING_SIZE = 65537,
    NEW_FLOW_RATE_COUNTER = 2,
    TABLE_FLOWS = 2 * SCENARIO_MAX_FLOWS
};

static struct bpf_map *map_named(const struct katran *katran, const char *name)
{
    struct bpf_map *map = bpf_object__find_map_by_name(katran->object, name);

    if (!map)
        errx(EXIT_FAILURE, "the Katran object has no map %s", name);
    return map;
}

static void set(const struct katran *katran, const char *name, const void *key, const void *value)
{
    if (bpf_map_update_elem(bpf_map__fd(map_named(katran, name)), key, value, BPF_ANY) != 0)
        err(EXIT_FAILURE, "cannot write to Katran's %s", name);
}

/* Katran keeps a flow table for each CPU. The benchmark runs on one. */
static void add_flow_table(const struct katran *katran)
{
    const struct bpf_map *model = map_named(katran, "fallback_cache");
    uint32_t cpu = sched_getcpu();
    int table = bpf_map_create(BPF_MAP_TYPE_LRU_HASH, NULL, bpf_map__key_size(model),
                               bpf_map__value_size(model), TABLE_FLOWS, NULL);

    if (table < 0)
        err(EXIT_FAILURE, "cannot make Katran's flow table");
    set(katran, "lru_mapping", &cpu, &table);
}

static void add_targets(const struct katran *katran, const struct scenario *scenario)
{
    for (uint32_t id = 1; id <= RIG_TARGETS; id++) {
        struct endpoint target = rig_target(id - 1, scenario->v6 ? AF_INET6 : AF_INET, 0);
        uint8_t value[20] = {[16] = scenario->v6};

        memcpy(value, target.address.bytes, 16);
        set(katran, "reals", &id, value);
    }
}

static void add_ring(const struct katran *katran, const struct scenario *scenario, uint32_t service)
{
    uint32_t *keys = NEW_ARRAY(uint32_t, RING_SIZE);
    uint32_t *ids = NEW_ARRAY(uint32_t, RING_SIZE);
    uint32_t dies = scenario_dies(scenario);
    uint32_t count = RING_SIZE;

    for (uint32_t i = 0; i < RING_SIZE; i++) {
        keys[i] = service * RING_SIZE + i;
        ids[i] = 1 + (service * dies + i % dies) % RIG_TARGETS;
    }
    if (bpf_map_update_batch(bpf_map__fd(map_named(katran, "ch_rings")), keys, ids, &count, NULL))
        err(EXIT_FAILURE, "cannot fill Katran's ring");
    free(keys);
    free(ids);
}

static void add_services(const struct katran *katran, const struct scenario *scenario)
{
    for (uint32_t i = 0; i < scenario_services(scenario); i++) {
        struct {
            uint8_t address[16];
            uint16_t port;
            uint8_t protocol, padding;
        } key = {.port = htons(SCENARIO_PORT),
                 .protocol = scenario->udp ? IPPROTO_UDP : IPPROTO_TCP};
        uint32_t flags_and_number[] = {0, i};

        memcpy(key.address, scenario_service(scenario, i).address.bytes, sizeof(key.address));
        set(katran, "vip_map", &key, flags_and_number);
        add_ring(katran, scenario, i);
    }
}

struct katran katran_open(const char *path, const struct scenario *scenario)
{
    struct katran katran = {bpf_object__open_file(path, NULL), -1};

    if (!katran.object || bpf_object__load(katran.object) != 0)
        err(EXIT_FAILURE, "cannot load %s", path);
    if (scenario_services(scenario) > bpf_map__max_entries(map_named(&katran, "vip_map")))
        return katran;
    katran.program = bpf_program__fd(bpf_object__next_program(katran.object, NULL));
    add_flow_table(&katran);
    add_targets(&katran, scenario);
    add_services(&katran, scenario);
    return katran;
}

void katran_end_flood(const struct katran *katran)
{
    uint32_t key = bpf_map__max_entries(map_named(katran, "vip_map")) + NEW_FLOW_RATE_COUNTER;
    uint64_t *zeros = NEW_ARRAY(uint64_t, 2 * (size_t)libbpf_num_possible_cpus());

    set(katran, "stats", &key, zeros);
    free(zeros);
}

#include "dataplane/slots.h"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "dataplane/internal.h"
#include "dielb/load.h"

enum {
    STEER_QUEUE_PACKETS = 4096,
    SHARE_WHOLE = 65536
};

static struct endpoint_slot *slot_of(const struct dataplane *dataplane, uint16_t id)
{
    return (struct endpoint_slot *)dataplane_memory(dataplane, SHARED_ENDPOINTS) + id;
}

static struct ip ip_of(const struct address *address)
{
    struct ip ip;

    memcpy(&ip, address->bytes, sizeof(ip));
    return ip;
}

/* Every packet reads these lines, so a write that changes nothing would still cost each CPU. */
#define UPDATE(place, value)    \
    do {                        \
        if ((place) != (value)) \
            (place) = (value);  \
    } while (0)

void slots_init_endpoint(struct dataplane *dataplane, uint16_t id, const struct endpoint *endpoint,
                         int protocol)
{
    struct ip address = ip_of(&endpoint->address);

    *slot_of(dataplane, id) = (struct endpoint_slot){
        .address = address,
        .tag = endpoint_tag(htons(endpoint->port), protocol, endpoint->address.family == AF_INET6),
        .address_sum = sum_of_ip(&address),
    };
}

void slots_clear_account(struct dataplane *dataplane, uint16_t account)
{
    ((struct die_load *)dataplane_memory(dataplane, SHARED_LOADS))[account] = (struct die_load){0};
    counters_clear(&dataplane->maps[SHARED_COUNTERS], account);
}

void slots_set_timeouts(struct dataplane *dataplane, uint16_t id, uint32_t idle_ms,
                        uint32_t pending_ms)
{
    struct endpoint_slot *slot = slot_of(dataplane, id);

    UPDATE(slot->idle, dataplane_jiffies_in(dataplane, idle_ms));
    UPDATE(slot->epoch, dataplane_jiffies_in(dataplane, pending_ms / FULL_LANES));
}

void slots_set_down(struct dataplane *dataplane, uint16_t id, bool down)
{
    UPDATE(slot_of(dataplane, id)->down, down);
}

void slots_set_tunnel_source(struct dataplane *dataplane, uint16_t id, const struct address *source)
{
    struct ip ip = ip_of(source);

    UPDATE(slot_of(dataplane, id)->source.word[0], ip.word[0]);
    UPDATE(slot_of(dataplane, id)->source.word[1], ip.word[1]);
}

void slots_set_weight(struct dataplane *dataplane, uint16_t die, uint32_t weight,
                      uint32_t share_cap)
{
    struct die_load *load = (struct die_load *)dataplane_memory(dataplane, SHARED_LOADS) + die;
    uint32_t cost = weight ? COST_SCALE / weight : 0;
    uint32_t price = share_cap ? (TURN_STEP * SHARE_WHOLE + share_cap - 1) / share_cap : TURN_STEP;

    price = price < MOST_TURN_PRICE ? price : MOST_TURN_PRICE;
    UPDATE(load->cost, cost);
    UPDATE(load->turn_price, price);
}

int slots_set_listener(struct dataplane *dataplane, uint16_t id, int fd)
{
    uint32_t key = id;
    uint64_t value = fd;

    return bpf_map_update_elem(dataplane->maps[SHARED_LISTENERS].fd, &key, &value, BPF_ANY);
}

bool slots_has_listener(const struct dataplane *dataplane, uint16_t id)
{
    uint32_t key = id;
    uint64_t cookie;

    return bpf_map_lookup_elem(dataplane->maps[SHARED_LISTENERS].fd, &key, &cookie) == 0;
}

void slots_clear_listener(struct dataplane *dataplane, uint16_t id)
{
    uint32_t key = id;

    bpf_map_delete_elem(dataplane->maps[SHARED_LISTENERS].fd, &key);
}

void slots_find_listener_by_address(struct dataplane *dataplane, uint16_t id)
{
    UPDATE(slot_of(dataplane, id)->by_lookup, true);
}

/* Each CPU gets a queue and a kernel thread the first time that packets may go to it. */
static int open_queue(struct dataplane *dataplane, uint32_t cpu)
{
    const struct instance *instance = dataplane->change.instance ?: dataplane->instance;
    struct bpf_cpumap_val queue;
    int map = dataplane->maps[SHARED_CPUS].fd;

    if (bpf_map_lookup_elem(map, &cpu, &queue) == 0)
        return 0;
    queue = (struct bpf_cpumap_val){STEER_QUEUE_PACKETS, {.fd = instance->hooks[HOOK_STEERED]}};
    return bpf_map_update_elem(map, &cpu, &queue, BPF_ANY);
}

static int fill_cpu_set(struct dataplane *dataplane, struct cpu_set *set, const cpu_set_t *cpus)
{
    uint64_t count = 0;

    for (uint32_t cpu = 0; cpu < CPU_SLOTS; cpu++) {
        if (!CPU_ISSET(cpu, cpus))
            continue;
        int code = open_queue(dataplane, cpu);
        if (code < 0)
            return code;
        set->list[count++] = cpu;
    }
    memcpy(set->bits, cpus, sizeof(set->bits));
    set->count = count;
    return 0;
}

static int find_cpu_set(struct dataplane *dataplane, const cpu_set_t *cpus)
{
    struct cpu_set *sets = dataplane_memory(dataplane, SHARED_CPU_SETS);

    _Static_assert(sizeof(sets->bits) == sizeof(*cpus), "one is copied to the other");
    for (int i = 1; i < CPU_SET_SLOTS; i++) {
        if (!sets[i].count)
            return fill_cpu_set(dataplane, &sets[i], cpus) ?: i;
        if (memcmp(sets[i].bits, cpus, sizeof(*cpus)) == 0)
            return i;
    }
    return -ENOSPC;
}

static uint16_t only_cpu(const cpu_set_t *cpus)
{
    for (int cpu = 0; cpu < CPU_SLOTS && CPU_COUNT(cpus) == 1; cpu++) {
        if (CPU_ISSET(cpu, cpus))
            return cpu;
    }
    return NO_CPU;
}

int slots_set_steering(struct dataplane *dataplane, uint16_t id, const cpu_set_t *die,
                       const cpu_set_t *worker, struct error *error)
{
    struct endpoint_slot *slot = slot_of(dataplane, id);
    int set = die ? find_cpu_set(dataplane, die) : 0;
    uint16_t cpu = die && cpus_within(worker, die) ? only_cpu(worker) : NO_CPU;

    UPDATE(slot->cpu, cpu);
    UPDATE(slot->cpu_set, set < 0 ? 0 : set);
    return set < 0 ? error_system(error, set, "cannot steer to CPUs %s", cpus_text(die).text) : 0;
}

int slots_set_probe(struct dataplane *dataplane, const struct slots_probe *probe, uint32_t for_ms)
{
    struct probe_key key = {ip_of(&probe->own.address), htons(probe->own.port),
                            htons(probe->peer.port), probe->protocol};
    struct probe value = {
        .peer = ip_of(&probe->peer.address),
        .until_ns = (clock_ms() + for_ms) * 1000000,
        .ifindex = probe->ifindex,
        .listen = probe->listen,
        .target = probe->target,
        .mode = probe->mode,
    };

    return bpf_map_update_elem(dataplane->maps[SHARED_PROBES].fd, &key, &value, BPF_ANY);
}

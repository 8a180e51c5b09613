#include "topology/plan.h"

#include <stdlib.h>

#include "base/memory.h"

struct pair {
    unsigned distance, nic, die;
};

/* The dies that share a NIC, nearest first. */
struct owners {
    unsigned *dies;
    size_t count;
};

static int by_distance(const void *left, const void *right)
{
    const struct pair *a = left, *b = right;

    if (a->distance != b->distance)
        return a->distance < b->distance ? -1 : 1;
    return a->nic != b->nic ? (int)(a->nic - b->nic) : (int)(a->die - b->die);
}

static struct pair *sorted_pairs(const struct topology *topology, const struct nic *nics,
                                 size_t count)
{
    struct pair *pairs = NEW_ARRAY(struct pair, count);

    for (size_t i = 0; i < count; i++) {
        unsigned nic = i / topology->die_count, die = i % topology->die_count;

        pairs[i] = (struct pair){
            topology_distance(topology, &topology->dies[die].nodes, &nics[nic].place.nodes), nic,
            die};
    }
    qsort(pairs, count, sizeof(*pairs), by_distance);
    return pairs;
}

/* Each round allows the scarcer side one more partner, so that it is shared out evenly. */
static void match(const struct topology *topology, const struct nic *nics, size_t nic_count,
                  struct owners *owners)
{
    size_t die_count = topology->die_count, pair_count = die_count * nic_count;
    struct pair *pairs = sorted_pairs(topology, nics, pair_count);
    size_t *nics_of = NEW_ARRAY(size_t, die_count);
    bool whole = nic_count >= die_count;

    for (size_t round = 1; round <= (whole ? nic_count : die_count); round++) {
        for (const struct pair *pair = pairs; pair < pairs + pair_count; pair++) {
            struct owners *of_nic = &owners[pair->nic];

            if (nics_of[pair->die] >= (whole ? round : 1) || of_nic->count >= (whole ? 1 : round) ||
                of_nic->count >= nics[pair->nic].queues)
                continue;
            *APPEND(of_nic->dies, of_nic->count) = pair->die;
            nics_of[pair->die]++;
        }
    }
    free(nics_of);
    free(pairs);
}

/* The die's CPUs at the positions first, first + step and so on, counted round from `origin`. */
static cpu_set_t pick_cpus(const cpu_set_t *cpus, unsigned origin, unsigned first, unsigned step)
{
    unsigned count = CPU_COUNT(cpus), position = count - origin % count;
    cpu_set_t picked = {0};

    step = step < count ? step : count;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, cpus) && position++ % count % step == first % step)
            CPU_SET(cpu, &picked);
    }
    return picked;
}

/* How many of `queues`, dealt out in turn, the owner at `seat` gets. */
static unsigned share(unsigned queues, const struct owners *owners, unsigned seat)
{
    return (queues + owners->count - 1 - seat) / owners->count;
}

/* Two ports of one PCI function list the same interrupts. */
static bool has_irq(const struct plan *plan, unsigned irq)
{
    for (size_t i = 0; i < plan->count; i++) {
        if (plan->settings[i].kind == PLAN_IRQ && plan->settings[i].irq == irq)
            return true;
    }
    return false;
}

/* `dealt` counts each die's queues so far, so that its next NIC starts on a fresh CPU. */
static void deal_queues(struct plan *plan, const struct topology *topology, const struct nic *nic,
                        const struct owners *owners, unsigned *dealt)
{
    for (unsigned queue = 0; queue < nic->queues; queue++) {
        unsigned seat = queue % owners->count, turn = queue / owners->count;
        struct plan_setting setting = {.nic = nic, .queue = queue, .die = owners->dies[seat]};
        const cpu_set_t *cpus = &topology->dies[setting.die].cpus;
        unsigned origin = dealt[setting.die]++ - turn;

        setting.cpus = pick_cpus(cpus, origin, turn, CPU_SETSIZE);
        for (size_t i = 0; i < nic->irq_count; i++) {
            setting.irq = nic->irqs[i].number;
            if (nic->irqs[i].queue == queue && !has_irq(plan, setting.irq))
                *APPEND(plan->settings, plan->count) = setting;
        }
        /* The kernel has no XPS for a device with one queue. */
        if (queue < nic->tx_queues && nic->tx_queues > 1) {
            setting.kind = PLAN_XPS;
            setting.cpus = pick_cpus(cpus, origin, turn, share(nic->tx_queues, owners, seat));
            *APPEND(plan->settings, plan->count) = setting;
        }
    }
}

struct plan plan_make(const struct topology *topology, const struct nic *nics, size_t nic_count)
{
    struct owners *owners = NEW_ARRAY(struct owners, nic_count);
    unsigned *dealt = NEW_ARRAY(unsigned, topology->die_count);
    struct plan plan = {0};

    match(topology, nics, nic_count, owners);
    for (size_t i = 0; i < nic_count; i++) {
        if (owners[i].count)
            deal_queues(&plan, topology, &nics[i], &owners[i], dealt);
        free(owners[i].dies);
    }
    free(dealt);
    free(owners);
    return plan;
}

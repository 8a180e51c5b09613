#include "daemon/compose.h"

#include <netinet/in.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "daemon/judge.h"
#include "dataplane/slots.h"

struct composition {
    struct draft *draft;
    uint8_t roles[ENDPOINT_SLOTS];
    bool alive[ENDPOINT_SLOTS]; /* a target that some die can use */
};

static void add_prefixes(struct draft *draft, enum filter_kind kind, uint16_t owner,
                         const struct config_prefixes *prefixes, bool admits)
{
    for (size_t i = 0; i < prefixes->count; i++)
        draft_add_filter(draft, kind, owner, &prefixes->items[i], admits);
}

static void add_filters(struct draft *draft, const struct service *service)
{
    const struct config_service *config = service->config;
    struct prefix everyone[] = {{.address.family = AF_INET}, {.address.family = AF_INET6}};

    if (config->deny.count && !config->allow.count)
        add_prefixes(draft, FILTER_CLIENTS, service->id,
                     &(struct config_prefixes){everyone, COUNT_OF(everyone)}, true);
    add_prefixes(draft, FILTER_CLIENTS, service->id, &config->allow, true);
    add_prefixes(draft, FILTER_CLIENTS, service->id, &config->deny, false);
}

static struct frontend frontend_for(const struct service *service, const struct gate *gate)
{
    const struct config_service *config = service->config;

    return (struct frontend){
        .endpoint = gate->endpoint,
        .service = service->id,
        .mode = config->mode,
        .policy = service_policy(service),
        .flags = (service_is_bypassed(service) ? FRONTEND_BYPASSED : 0) |
                 (config->allow.count ? FRONTEND_ALLOWS : 0) |
                 (config->deny.count ? FRONTEND_DENIES : 0) |
                 (gate->wildcard ? FRONTEND_WILDCARD : 0),
    };
}

static void note_target(struct composition *work, const struct target *target, enum mode mode)
{
    work->roles[target->endpoint] |= ROLE_TARGET;
    work->alive[target->endpoint] |= target->usable && die_is_healthy(target->die);
    work->draft->assigns_by_lookup |= target->by_lookup;
    if (target->monitor)
        target->monitor->wanted = true;
    if (mode == MODE_NAT)
        draft_index_nat_target(work->draft, target->endpoint, true);
    else if (mode == MODE_TUNNEL)
        draft_index(work->draft, target->endpoint);
}

static void add_gate(struct composition *work, const struct service *service,
                     const struct gate *gate)
{
    const struct die *member = NULL;

    draft_add_frontend(work->draft, frontend_for(service, gate));
    work->roles[gate->endpoint] |= ROLE_FRONTEND;
    if (gate->unwrap) {
        work->roles[gate->unwrap] |= ROLE_UNWRAP;
        draft_index(work->draft, gate->unwrap);
        add_prefixes(work->draft, FILTER_TUNNELS, gate->unwrap, &service->config->tunnel_from,
                     true);
    }
    for (size_t i = 0; i < gate->target_count; i++) {
        const struct target *target = &gate->targets[i];
        const struct die *die = target->die;

        note_target(work, target, service->config->mode);
        if (!target->usable || !die->hash_weight)
            continue;
        if (die != member)
            draft_add_member(work->draft, die->id, die->account->name, die->hash_weight);
        member = die;
        draft_add_target(work->draft, target->endpoint);
    }
}

/* An endpoint that has lost a role keeps its place in the plan for the flows that rely on it. */
static void keep_for_old_flows(struct composition *work, struct model *model, uint16_t id,
                               uint64_t now_ms)
{
    struct endpoint_record *record = roster_endpoint(&model->roster, id);
    uint8_t lost = record->roles & ~work->roles[id];

    if (lost)
        record->retired_ms = now_ms;
    record->former_roles = (record->former_roles | lost) & ~work->roles[id];
    record->roles = work->roles[id];
    slots_set_down(model->dataplane, id, !work->alive[id]);
    if (record->former_roles & ROLE_FRONTEND)
        draft_add_frontend(work->draft, (struct frontend){.endpoint = id,
                                                          .service = record->service,
                                                          .flags = FRONTEND_RETIRED});
    if (record->former_roles & ROLE_TARGET && !record->key.cookie) {
        if (record->key.protocol == PROTOCOL_HOP)
            draft_index(work->draft, id);
        else
            draft_index_nat_target(work->draft, id, false);
    }
}

struct draft *compose(struct model *model, uint64_t now_ms)
{
    struct composition *work = NEW(struct composition);
    struct draft *draft = work->draft = draft_new();

    for (size_t i = 0; i < model->service_count; i++) {
        struct service *service = &model->services[i];

        judge_health(service);
        judge_weights(service, now_ms);
        add_filters(draft, service);
        for (size_t j = 0; j < service->gate_count; j++)
            add_gate(work, service, &service->gates[j]);
    }
    for (uint32_t id = 1; id < model->roster.endpoint_end; id++) {
        if (roster_endpoint(&model->roster, id)->key.protocol)
            keep_for_old_flows(work, model, id, now_ms);
    }
    monitors_sweep(&model->monitors);
    if (draft->overflowed)
        log_error("some listen addresses are not served: at most %d fit, with %d targets in all",
                  FRONTEND_SLOTS - 1, PAIR_SLOTS);
    free(work);
    return draft;
}

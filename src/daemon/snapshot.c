#include "daemon/running.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "daemon/judge.h"
#include "dataplane/readings.h"

static void read_account(const struct model *model, uint16_t id, struct snapshot_die *out)
{
    const struct account *account = roster_account(&model->roster, id);
    struct reading_load load = readings_load(model->dataplane, id, account->pending_timeout_ms,
                                             readings_now(model->dataplane));
    union counter_row sum;
    struct volume received, sent;

    readings_counters(model->dataplane, id, &sum);
    readings_volume(model->dataplane, id, &received, &sent);
    *out = (struct snapshot_die){
        .name = account->name,
        .by_hand = account->by_hand,
        .pending = load.pending,
        .connections = load.connections,
        .connections_total = sum.die.connections,
        .requests_total = sum.die.requests,
        .resets_total = sum.die.resets,
        .packets_in_total = received.packets,
        .bytes_in_total = received.bytes,
        .packets_out_total = sent.packets,
        .bytes_out_total = sent.bytes,
        .checks_passed_total = account->checks_passed,
        .checks_failed_total = account->checks_failed,
        .response_ns_total = sum.die.response_us * 1000,
    };
    memcpy(out->responses, sum.die.responses, sizeof(out->responses));
}

static void describe_die(const struct die *die, struct snapshot_die *out)
{
    read_account(die->service->model, die->id, out);
    out->state = die_state(die);
    out->healthy = die_is_healthy(die);
    out->weight = judge_shown_weight(die);
    out->local = die->local;
    out->targets = NEW_ARRAY(struct snapshot_target, die->target_count);
    judge_explain(die, out->reason, sizeof(out->reason));
}

static void describe_dies(const struct service *service, struct snapshot_service *out)
{
    size_t position[MAX_DIES_PER_SERVICE] = {0};

    for (size_t i = 0; i < service->die_count; i++) {
        position[i] = out->die_count;
        if (die_is_listed(&service->dies[i]))
            describe_die(&service->dies[i], APPEND(out->dies, out->die_count));
    }
    for (struct gate *gate = service->gates; gate < service->gates + service->gate_count; gate++) {
        for (size_t i = 0; i < gate->target_count && out->dies; i++) {
            const struct target *target = &gate->targets[i];
            struct snapshot_die *die = &out->dies[position[target->die - service->dies]];

            if (!target->repeats)
                die->targets[die->target_count++] = (struct snapshot_target){
                    target->address, target->usable, judge_target_detail(target)};
        }
    }
}

static void describe_service(const struct service *service, struct snapshot_service *out)
{
    const struct config_service *config = service->config;
    union counter_row sum;

    *out = (struct snapshot_service){
        .name = config->name,
        .mode = config->mode,
        .policy = service_policy(service),
        .protocol = config->protocol,
        .by_hand = service->account->by_hand,
        .bypassed = service_is_bypassed(service),
        .ready = !judge_unready(service),
        .steering = service->steering,
        .note = service->note,
        .listens = config->listens,
        .listen_count = config->listen_count,
    };
    readings_counters(service->model->dataplane, service->id, &sum);
    memcpy(out->fallbacks, sum.fallbacks, sizeof(out->fallbacks));
    describe_dies(service, out);
}

static void add_removed_dies(const struct model *model, struct selection selection,
                             struct snapshot *snapshot)
{
    struct snapshot_service **by_id =
        NEW_ARRAY(struct snapshot_service *, model->roster.account_end);

    for (size_t i = 0; i < snapshot->service_count; i++)
        by_id[selection.first[i].id] = &snapshot->services[i];
    for (uint32_t id = 1; id < model->roster.account_end; id++) {
        const struct account *account = roster_account(&model->roster, id);

        if (account->kind != ACCOUNT_DIE || !account->retired_ms || !by_id[account->service] ||
            !readings_connections(model->dataplane, id))
            continue;
        struct snapshot_service *service = by_id[account->service];
        struct snapshot_die *die = APPEND(service->dies, service->die_count);

        read_account(model, id, die);
        die->state = DIE_DRAINING;
        die->removed = true;
        snprintf(die->reason, sizeof(die->reason), "removed; its connections go on");
    }
    free((void *)by_id);
}

static void describe_ports(const struct model *model, struct snapshot *snapshot)
{
    const struct survey *survey = &model->survey;

    for (size_t i = 0; i < survey->port_count; i++) {
        const struct host_link *link = &survey->ports[i].link;
        enum host_xdp mode = dataplane_attachment(model->dataplane, link->ifindex);

        *APPEND(snapshot->ports, snapshot->port_count) = (struct snapshot_port){
            link->name, survey->port_interfaces[i], mode != HOST_XDP_NONE, mode == HOST_XDP_NATIVE};
    }
    for (size_t i = 0; i < survey->missing_count; i++)
        *APPEND(snapshot->ports, snapshot->port_count) =
            (struct snapshot_port){.name = survey->missing[i], .interface = survey->missing[i]};
}

/* Or a check's result would show a moment before it has its effect. */
static void publish_what_is_due(struct balancer *balancer)
{
    if (ev_is_active(&balancer->publish_soon))
        ev_invoke(balancer->loop, &balancer->publish_soon, EV_TIMER);
}

int balancer_snapshot(struct balancer *balancer, const char *service_name,
                      struct snapshot *snapshot, struct error *error)
{
    const struct model *model = &balancer->model;
    struct selection selection;
    struct totals totals;
    int code = balancer_select(balancer, service_name, &selection, error);

    *snapshot = (struct snapshot){0};
    if (code < 0)
        return code;
    publish_what_is_due(balancer);
    snapshot->flows = model_count_flows(model);
    snapshot->flows_limit = model->config->max_flows;
    snapshot->resizing = dataplane_is_resizing(model->dataplane);
    snapshot->last_reload_successful = balancer->last_reload_successful;
    readings_totals(model->dataplane, &totals);
    memcpy(snapshot->drops, totals.drops, sizeof(snapshot->drops));
    memcpy(snapshot->events, totals.events, sizeof(snapshot->events));
    describe_ports(model, snapshot);
    snapshot->service_count = selection.end - selection.first;
    snapshot->services = NEW_ARRAY(struct snapshot_service, snapshot->service_count);
    for (size_t i = 0; i < snapshot->service_count; i++)
        describe_service(&selection.first[i], &snapshot->services[i]);
    add_removed_dies(model, selection, snapshot);
    return 0;
}

void balancer_snapshot_free(struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->service_count; i++) {
        for (size_t j = 0; j < snapshot->services[i].die_count; j++)
            free(snapshot->services[i].dies[j].targets);
        free(snapshot->services[i].dies);
    }
    free(snapshot->services);
    free(snapshot->ports);
    *snapshot = (struct snapshot){0};
}

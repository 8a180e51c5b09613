#include "daemon/judge.h"

#include <stdio.h>

#include "base/log.h"
#include "dataplane/readings.h"
#include "dataplane/slots.h"
#include "report/fields.h"

/* A new service's dies pass their first checks moments apart, and none of them is a latecomer. */
enum {
    FOUNDING_MS = 2000
};

static enum health_state health_of(const struct target *target)
{
    if (target->fault)
        return HEALTH_DOWN;
    return target->monitor ? target->monitor->record->health.state : HEALTH_UP;
}

const char *judge_target_detail(const struct target *target)
{
    if (target->fault)
        return target->fault;
    return target->monitor ? target->monitor->detail : "not checked";
}

static int explain_state(const struct die *die, char *text, size_t size)
{
    const struct account *account = die->account;
    const char *colon = die->agent_comment[0] ? ": " : "";

    if (account->by_hand & BY_HAND_DRAIN && die_is_healthy(die))
        return snprintf(text, size, "drained by hand");
    if (account->agent_down || (account->agent_drains && die_is_healthy(die)))
        return snprintf(text, size, "its agent says %s%s%s", account->agent_down ? "down" : "drain",
                        colon, die->agent_comment);
    if (!die->target_count)
        return snprintf(text, size, "it has no listener");
    if (die->trouble)
        return snprintf(text, size, "%s: %s", endpoint_text(&die->trouble->address).text,
                        judge_target_detail(die->trouble));
    return snprintf(text, size, "%s", die->proven ? "" : "not checked yet");
}

static bool goes_by_learned_weights(const struct service *service)
{
    return service_policy(service) < POLICY_ROUND_ROBIN;
}

uint32_t judge_shown_weight(const struct die *die)
{
    const struct weights_output *output = &die->weights->output;

    if (goes_by_learned_weights(die->service))
        return output->shown;
    return (output->hash + WEIGHTS_KERNEL_SCALE - 1) / WEIGHTS_KERNEL_SCALE;
}

void judge_explain(const struct die *die, char *text, size_t size)
{
    size_t length = explain_state(die, text, size);

    if (die_state(die) != DIE_UP || length + 3 > size)
        return;
    if (length)
        length += snprintf(text + length, size - length, "; ");
    if (goes_by_learned_weights(die->service))
        weights_reason(die->weights, text + length, size - length);
    else
        snprintf(text + length, size - length, "a fixed share: %s learns no weights",
                 config_policy_name(service_policy(die->service)));
}

static void judge_gate(struct gate *gate)
{
    struct target *end = gate->targets + gate->target_count;
    bool any_up = false;

    for (const struct target *target = gate->targets; target < end; target++)
        any_up |= health_of(target) == HEALTH_UP && !die_is_draining(target->die) &&
                  die_weight(target->die) != 0;
    for (struct target *target = gate->targets; target < end; target++) {
        enum health_state health = health_of(target);
        struct die *die = target->die;

        /* An unchecked target is better than refusing everything, unless its die was down. */
        bool worth_trying = !any_up && die->account->state != DIE_DOWN + 1;

        target->usable = health == HEALTH_UP || (health == HEALTH_UNKNOWN && worth_trying);
        die->target_count++;
        die->usable_count += target->usable;
        die->proven |= health == HEALTH_UP;
        die->awaits_check |= health == HEALTH_UNKNOWN;
        if (!target->usable && !die->trouble)
            die->trouble = target;
    }
}

static void log_change(struct die *die)
{
    enum die_state state = die_state(die);
    struct account *account = die->account;
    char cause[200];

    if (account->state == state + 1 || !die_is_listed(die) ||
        (!account->state && die->awaits_check && !die->proven))
        return;
    if (explain_state(die, cause, sizeof(cause)) == 0)
        snprintf(cause, sizeof(cause), "%s",
                 account->state == DIE_DRAINING + 1 ? "enabled" : "its targets are healthy");
    log_line(state == DIE_DOWN ? LOG_WARNING : LOG_INFO, "%s/%s: %s -> %s: %s",
             die->service->config->name, account->name,
             account->state ? fields_state_name(account->state - 1) : "new",
             fields_state_name(state), cause);
    account->state = state + 1;
}

void judge_health(struct service *service)
{
    for (struct die *die = service->dies; die < service->dies + service->die_count; die++) {
        die->target_count = die->usable_count = 0;
        die->proven = die->awaits_check = false;
        die->trouble = NULL;
    }
    for (size_t i = 0; i < service->gate_count; i++)
        judge_gate(&service->gates[i]);
    for (size_t i = 0; i < service->die_count; i++)
        log_change(&service->dies[i]);
}

static void count_checks(const struct gate *gate)
{
    for (struct target *target = gate->targets; target < gate->targets + gate->target_count;
         target++) {
        if (!target->monitor || target->repeats)
            continue;
        target->die->account->checks_passed += target->monitor->passed - target->passed_seen;
        target->die->account->checks_failed += target->monitor->failed - target->failed_seen;
        target->passed_seen = target->monitor->passed;
        target->failed_seen = target->monitor->failed;
    }
}

static void read_traffic(const struct die *die, struct weights_totals *totals)
{
    union counter_row sum;

    readings_counters(die->service->model->dataplane, die->id, &sum);
    for (int i = 0; i < RESPONSE_BUCKETS; i++)
        totals->responses[i] = sum.die.responses[i];
    totals->requests = sum.die.requests;
    totals->response_ns = sum.die.response_us * 1000;
    totals->connections = sum.die.connections;
    totals->resets = sum.die.resets;
}

static void gather_input(struct die *die, uint32_t now, bool service_is_busy)
{
    const struct service *service = die->service;
    struct weights_input *input = &die->weights->input;
    struct reading_load load =
        readings_load(service->model->dataplane, die->id, service->config->pending_timeout_ms, now);

    /* Counters are spread over every CPU's memory, so those of idle dies are left alone. */
    if (service_is_busy || load.connections || die->was_busy)
        read_traffic(die, &input->totals);
    die->was_busy = service_is_busy || load.connections;
    input->weight = die_weight(die);
    input->cpu_count = die->has_cpus ? CPU_COUNT(&die->cpus) : 0;
    input->agent_percent = die->account->agent_percent;
    input->available = die_state(die) == DIE_UP;
    input->pending = load.pending;
    input->accept_queue = die->local.accept_queue;
    input->totals.failed_checks = die->account->checks_failed;
}

bool judge_weights(struct service *service, uint64_t now_ms)
{
    struct dataplane *dataplane = service->model->dataplane;
    uint32_t now = readings_now(dataplane);
    uint32_t turn = readings_turn(dataplane, service->id);
    bool founding = service->created_ms && now_ms - service->created_ms < FOUNDING_MS;
    bool plan_changed = false;

    for (size_t i = 0; i < service->gate_count; i++)
        count_checks(&service->gates[i]);
    for (size_t i = 0; i < service->die_count; i++)
        gather_input(&service->dies[i], now, turn != service->turn_seen);
    service->turn_seen = turn;
    weights_update(service->weights, service->die_count,
                   founding ? 0 : service->config->slow_start_ms, now_ms);
    for (struct die *die = service->dies; die < service->dies + service->die_count; die++) {
        const struct weights_output *output = &die->weights->output;
        uint32_t hash_weight = output->kernel ? output->hash : 0;

        slots_set_weight(dataplane, die->id, output->kernel, output->cap);
        plan_changed |= die->hash_weight != hash_weight;
        die->hash_weight = hash_weight;
    }
    return plan_changed;
}

const char *judge_unready(const struct service *service)
{
    const struct survey *survey = &service->model->survey;
    size_t ports_up = 0;

    for (size_t i = 0; i < survey->port_count; i++)
        ports_up += survey->ports[i].link.up;
    if (!ports_up)
        return "no interface is up";
    if (service_is_bypassed(service))
        return "it is bypassed";
    for (size_t i = 0; i < service->die_count; i++) {
        if (service->dies[i].proven && service->dies[i].hash_weight)
            return NULL;
    }
    return "no die takes new connections";
}

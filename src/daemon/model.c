#include "daemon/model.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "dataplane/readings.h"
#include "dataplane/slots.h"
#include "probe/agent.h"

enum policy service_policy(const struct service *service)
{
    return service->account->by_hand & BY_HAND_POLICY ? (enum policy)service->account->hand_value
                                                      : service->config->policy;
}

bool service_is_bypassed(const struct service *service)
{
    return service->account->by_hand & BY_HAND_BYPASS;
}

bool die_is_listed(const struct die *die)
{
    return die->config || die->account->had_listener;
}

static int file_weight(const struct die *die)
{
    return die->config ? die->config->weight : WEIGHT_AUTO;
}

int die_weight(const struct die *die)
{
    return die->account->by_hand & BY_HAND_WEIGHT ? die->account->hand_value : file_weight(die);
}

bool die_is_healthy(const struct die *die)
{
    return die->usable_count && !die->account->agent_down;
}

bool die_is_draining(const struct die *die)
{
    return die->account->by_hand & BY_HAND_DRAIN || die->account->agent_drains;
}

enum die_state die_state(const struct die *die)
{
    if (die_is_draining(die))
        return DIE_DRAINING;
    return die_is_healthy(die) ? DIE_UP : DIE_DOWN;
}

struct die_name {
    char text[MAX_NAME_BYTES + 1];
};

static size_t die_count_of(const struct config_service *config, const struct survey *survey)
{
    if (!config->auto_dies)
        return config->die_count;
    size_t count = survey->topology->die_count;
    return count < MAX_DIES_PER_SERVICE ? count : MAX_DIES_PER_SERVICE;
}

static struct die_name die_name_of(const struct config_service *config, size_t index)
{
    struct die_name name;

    if (config->auto_dies)
        snprintf(name.text, sizeof(name.text), "%zu", index);
    else
        snprintf(name.text, sizeof(name.text), "%s", config->dies[index].name);
    return name;
}

int model_count_accounts(const struct model *model, const struct config *config,
                         const struct survey *survey, struct error *error)
{
    const struct roster *roster = &model->roster;
    uint32_t count = roster->account_count + 1;

    for (size_t i = 0; i < config->service_count; i++) {
        const struct config_service *service = &config->services[i];
        uint16_t id = roster_find_account(roster, 0, service->name);

        count += !id;
        for (size_t j = 0; j < die_count_of(service, survey); j++)
            count += !id || !roster_find_account(roster, id, die_name_of(service, j).text);
    }
    if (count > ACCOUNT_SLOTS ||
        roster->endpoint_count + MAX_TARGETS + MAX_LISTENS >= ENDPOINT_SLOTS)
        return error_set(error, -ENOSPC,
                         "there are too many dies or targets, with those that were removed and "
                         "still have connections; at most %d services and dies fit",
                         ACCOUNT_SLOTS - 1);
    return (int)(count > roster->account_end ? count : roster->account_end);
}

uint64_t model_count_flows(const struct model *model)
{
    uint64_t flows = 0;

    for (uint32_t id = 0; id < model->roster.account_end; id++)
        flows += readings_connections(model->dataplane, id);
    return flows;
}

static void take_agent_reply(void *context, const struct agent_reply *reply)
{
    struct die *die = context;
    const struct monitors *monitors = &die->service->model->monitors;
    struct account *account = die->account;
    struct account before = *account;

    if (reply->percent >= 0)
        account->agent_percent = reply->percent;
    if (reply->admin != AGENT_ADMIN_UNCHANGED)
        account->agent_drains = reply->admin != AGENT_READY;
    if (reply->health != AGENT_HEALTH_UNCHANGED)
        account->agent_down = reply->health == AGENT_DOWN;
    snprintf(die->agent_comment, sizeof(die->agent_comment), "%s", reply->comment);
    if (before.agent_percent != account->agent_percent ||
        before.agent_drains != account->agent_drains || before.agent_down != account->agent_down)
        monitors->changed(monitors->context);
}

static void start_agent(struct die *die)
{
    const struct service *service = die->service;

    if (die->config && die->config->agent.port) {
        die->agent = agent_start(service->model->monitors.checker, &die->config->agent,
                                 &service->config->check, take_agent_reply, die);
        return;
    }
    die->account->agent_percent = 100;
    die->account->agent_drains = die->account->agent_down = false;
}

/* What was set by hand yields once the file changes the same key. */
static void follow_file(struct account *account, enum by_hand key, int file_value)
{
    if (account->file_value != file_value)
        account->by_hand &= ~key;
    account->file_value = (int16_t)file_value;
}

static void place_die(struct die *die, int index, const struct topology *topology)
{
    if (die->config && die->config->cpus)
        die->cpus = *die->config->cpus;
    else if (index >= 0)
        die->cpus = topology->dies[index].cpus;
    die->has_cpus = CPU_COUNT(&die->cpus) > 0;
    for (size_t i = 0; i < topology->die_count; i++) {
        cpu_set_t common;

        CPU_AND(&common, &die->cpus, &topology->dies[i].cpus);
        if (CPU_COUNT(&common))
            CPU_OR(&die->nodes, &die->nodes, &topology->dies[i].nodes);
    }
    die->local = (struct snapshot_local){
        .cpus = &die->cpus, .cpu_use = -1, .local_pages_total = -1, .remote_pages_total = -1};
}

static void build_die(struct service *service, size_t index)
{
    struct model *model = service->model;
    const struct config_service *config = service->config;
    struct die *die = &service->dies[index];

    die->service = service;
    die->config = config->auto_dies ? NULL : &config->dies[index];
    die->id = roster_take_account(&model->roster, service->id, die_name_of(config, index).text);
    die->account = roster_account(&model->roster, die->id);
    die->account->pending_timeout_ms = config->pending_timeout_ms;
    die->weights = &service->weights[index];
    die->weights->state = &die->account->weights;
    die->was_busy = true;
    follow_file(die->account, BY_HAND_WEIGHT, file_weight(die));
    if (config->mode == MODE_LOCAL)
        place_die(die, die->config ? die->config->index : (int)index, model->survey.topology);
    start_agent(die);
}

static void build_service(struct model *model, size_t index)
{
    struct service *service = &model->services[index];
    const struct config_service *config = &model->config->services[index];
    uint16_t known = roster_find_account(&model->roster, 0, config->name);

    service->model = model;
    service->config = config;
    service->id = roster_take_account(&model->roster, 0, config->name);
    service->account = roster_account(&model->roster, service->id);
    service->created_ms = known && !service->account->retired_ms ? 0 : clock_ms();
    follow_file(service->account, BY_HAND_POLICY, config->policy);
    service->die_count = die_count_of(config, &model->survey);
    service->dies = NEW_ARRAY(struct die, service->die_count);
    service->weights = NEW_ARRAY(struct weights_die, service->die_count);
    service->gates = NEW_ARRAY(struct gate, 0);
    for (size_t i = 0; i < service->die_count; i++)
        build_die(service, i);
}

static void retire(struct model *model, uint16_t id)
{
    struct account *account = roster_account(&model->roster, id);

    if (account->kind == ACCOUNT_SERVICE)
        log_info("%s: removed; its connections go on", account->name);
    else if (account->state)
        log_info("%s/%s: removed; its connections go on",
                 roster_account(&model->roster, account->service)->name, account->name);
    slots_set_weight(model->dataplane, id, 0, 0);
    account->by_hand = account->state = 0;
    account->weights.available_since_ms = 0;
    account->retired_ms = clock_ms();
}

static void retire_the_rest(struct model *model)
{
    bool *present = NEW_ARRAY(bool, ACCOUNT_SLOTS);

    for (size_t i = 0; i < model->service_count; i++) {
        present[model->services[i].id] = true;
        for (size_t j = 0; j < model->services[i].die_count; j++)
            present[model->services[i].dies[j].id] = true;
    }
    for (uint32_t id = 1; id < model->roster.account_end; id++) {
        struct account *account = roster_account(&model->roster, id);

        if (present[id])
            account->retired_ms = 0;
        else if (account->kind != ACCOUNT_FREE && !account->retired_ms)
            retire(model, id);
    }
    free(present);
}

void model_adopt(struct model *model, struct config *config, struct survey *survey)
{
    model_clear(model);
    model->config = config;
    model->survey = *survey;
    model->service_count = config->service_count;
    model->services = NEW_ARRAY(struct service, config->service_count);
    for (size_t i = 0; i < config->service_count; i++)
        build_service(model, i);
    retire_the_rest(model);
}

void service_drop_gates(struct service *service)
{
    for (size_t i = 0; i < service->gate_count; i++)
        free(service->gates[i].targets);
    service->gate_count = 0;
}

void model_clear(struct model *model)
{
    for (size_t i = 0; i < model->service_count; i++) {
        struct service *service = &model->services[i];

        for (size_t j = 0; j < service->die_count; j++)
            check_stop(service->dies[j].agent);
        service_drop_gates(service);
        free(service->gates);
        free(service->dies);
        free(service->weights);
    }
    free(model->services);
    model->services = NULL;
    model->service_count = 0;
    survey_free(&model->survey);
    config_free(model->config);
    model->config = NULL;
}

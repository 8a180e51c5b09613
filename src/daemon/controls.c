/* What operators set by hand. It is kept in the pinned records, so it outlasts the daemon. */
#include "daemon/running.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/suggest.h"
#include "daemon/judge.h"

/* The names that exist, for an error about one that doesn't. */
struct known_names {
    struct suggestion suggestion;
    char list[200];
};

static void know(struct known_names *known, const char *name)
{
    size_t length = strlen(known->list);
    size_t room = sizeof(known->list) - length;

    suggest_offer(&known->suggestion, name);
    if (strlen(name) + sizeof(", , ...") < room && !strstr(known->list, ", ..."))
        snprintf(known->list + length, room, "%s%s", length ? ", " : "", name);
    else if (!strstr(known->list, ", ..."))
        snprintf(known->list + length, room, ", ...");
}

static int unknown(const struct known_names *known, const char *kind, struct error *error)
{
    return error_set(error, -ENOENT, "there is no %s '%.80s'%s; there %s%s", kind,
                     known->suggestion.typed, suggest_text(&known->suggestion).text,
                     known->list[0] ? "are: " : "are none", known->list);
}

int balancer_select(struct balancer *balancer, const char *name, struct selection *selection,
                    struct error *error)
{
    struct service *all = balancer->model.services;
    struct known_names known = {.suggestion.typed = name};

    *selection = (struct selection){all, all + balancer->model.service_count};
    if (!name || strcmp(name, "*") == 0)
        return 0;
    for (struct service *service = all; service < selection->end; service++) {
        if (strcmp(service->config->name, name) == 0) {
            *selection = (struct selection){service, service + 1};
            return 0;
        }
    }
    for (struct service *service = all; service < selection->end; service++)
        know(&known, service->config->name);
    return unknown(&known, "service", error);
}

static struct die *find_die(const struct service *service, const char *die_name)
{
    for (struct die *die = service->dies; die < service->dies + service->die_count; die++) {
        if (die_is_listed(die) && strcmp(die->account->name, die_name) == 0)
            return die;
    }
    return NULL;
}

static int select_with_die(struct balancer *balancer, const char *service_name,
                           const char *die_name, struct selection *selection, struct error *error)
{
    struct known_names known = {.suggestion.typed = die_name};
    int code = balancer_select(balancer, service_name, selection, error);

    if (code < 0)
        return code;
    for (const struct service *service = selection->first; service < selection->end; service++) {
        if (find_die(service, die_name))
            return 0;
    }
    for (size_t i = 0; selection->first < selection->end && i < selection->first->die_count; i++) {
        if (die_is_listed(&selection->first->dies[i]))
            know(&known, selection->first->dies[i].account->name);
    }
    return unknown(&known, "die", error);
}

static bool serves_alone(const struct die *die, const struct gate *gate)
{
    bool serves = false;

    for (size_t i = 0; i < gate->target_count; i++) {
        const struct target *target = &gate->targets[i];

        if (!target->usable || !target->die->hash_weight)
            continue;
        if (target->die != die)
            return false;
        serves = true;
    }
    return serves;
}

/* A die that is up may still be of no use to one of the service's addresses. */
static const struct gate *gate_that_needs(const struct die *die)
{
    const struct service *service = die->service;

    for (size_t i = 0; i < service->gate_count; i++) {
        if (serves_alone(die, &service->gates[i]))
            return &service->gates[i];
    }
    return NULL;
}

static void mark(struct account *account, enum by_hand key, bool set)
{
    account->by_hand = set ? account->by_hand | key : account->by_hand & ~key;
}

static int set_drain(struct balancer *balancer, const char *service_name, const char *die_name,
                     bool drain, bool force, struct error *error)
{
    struct selection selection;
    int code = select_with_die(balancer, service_name, die_name, &selection, error);

    for (struct service *service = selection.first; code == 0 && service < selection.end;
         service++) {
        const struct die *die = find_die(service, die_name);
        const struct gate *gate = die && drain && !force ? gate_that_needs(die) : NULL;

        if (gate)
            code = error_set(error, -EBUSY,
                             "'%s' is the last healthy die of '%s' on %s; --force drains it anyway",
                             die_name, service->config->name, endpoint_text(&gate->address).text);
    }
    if (code < 0)
        return code;
    for (struct service *service = selection.first; service < selection.end; service++) {
        struct die *die = find_die(service, die_name);

        if (die)
            mark(die->account, BY_HAND_DRAIN, drain);
    }
    return balancer_publish(balancer, error);
}

int balancer_drain(struct balancer *balancer, const char *service_name, const char *die_name,
                   bool force, struct error *error)
{
    return set_drain(balancer, service_name, die_name, true, force, error);
}

int balancer_enable(struct balancer *balancer, const char *service_name, const char *die_name,
                    struct error *error)
{
    return set_drain(balancer, service_name, die_name, false, false, error);
}

/* Asking for what the file says goes back to the file. */
static void override(struct account *account, enum by_hand key, int value)
{
    account->hand_value = (int16_t)value;
    mark(account, key, value != account->file_value);
}

struct weight_text {
    char text[12];
};

static struct weight_text weight_text(int weight)
{
    struct weight_text out = {"auto"};

    if (weight != WEIGHT_AUTO)
        snprintf(out.text, sizeof(out.text), "%d", weight);
    return out;
}

int balancer_set_weight(struct balancer *balancer, const char *service_name, const char *die_name,
                        int weight, struct error *error)
{
    struct selection selection;
    int code = select_with_die(balancer, service_name, die_name, &selection, error);

    if (code < 0)
        return code;
    for (struct service *service = selection.first; service < selection.end; service++) {
        struct die *die = find_die(service, die_name);

        if (!die || die_weight(die) == weight)
            continue;
        log_info("%s/%s: weight %s -> %s: set by hand", service->config->name, die_name,
                 weight_text(die_weight(die)).text, weight_text(weight).text);
        override(die->account, BY_HAND_WEIGHT, weight);
    }
    return balancer_publish(balancer, error);
}

int balancer_set_policy(struct balancer *balancer, const char *service_name, enum policy policy,
                        struct error *error)
{
    struct selection selection;
    int code = balancer_select(balancer, service_name, &selection, error);

    if (code < 0)
        return code;
    for (struct service *service = selection.first; service < selection.end; service++) {
        if (service_policy(service) == policy)
            continue;
        log_info("%s: policy %s -> %s: set by hand", service->config->name,
                 config_policy_name(service_policy(service)), config_policy_name(policy));
        override(service->account, BY_HAND_POLICY, policy);
    }
    return balancer_publish(balancer, error);
}

int balancer_set_bypass(struct balancer *balancer, const char *service_name, bool bypass,
                        struct error *error)
{
    struct selection selection;
    int code = balancer_select(balancer, service_name, &selection, error);

    if (code < 0)
        return code;
    for (struct service *service = selection.first; service < selection.end; service++) {
        if (service_is_bypassed(service) != bypass)
            log_info("%s: %s: set by hand", service->config->name,
                     bypass ? "balancing -> bypassed" : "bypassed -> balancing");
        mark(service->account, BY_HAND_BYPASS, bypass);
    }
    return balancer_publish(balancer, error);
}

int balancer_ready(struct balancer *balancer, const char *service_name, struct error *error)
{
    struct selection selection;
    int code = balancer_select(balancer, service_name, &selection, error);

    if (code < 0)
        return code;
    if (selection.first == selection.end)
        return error_set(error, -EAGAIN, "there are no services");
    for (const struct service *service = selection.first; service < selection.end; service++) {
        const char *why = judge_unready(service);

        if (why)
            return error_set(error, -EAGAIN, "'%s' can't be served: %s", service->config->name,
                             why);
    }
    return 0;
}

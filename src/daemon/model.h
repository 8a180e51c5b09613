/* The daemon's picture of the services: the config, joined to ids, checks and listeners. */
#pragma once

#include "daemon/monitor.h"
#include "daemon/survey.h"
#include "probe/listeners.h"
#include "report/snapshot.h"

/* A way from one frontend to one die. */
struct target {
    struct die *die;
    uint16_t endpoint;
    struct endpoint address;
    struct monitor *monitor; /* NULL: not checked */
    const char *fault;       /* why it can't be used whatever its check says, or NULL */
    uint64_t cookie;         /* of a listener */
    bool by_lookup;
    bool repeats; /* the die has it for an earlier frontend too */
    bool usable;
    uint64_t passed_seen, failed_seen;
};

/* One address and port that clients dial. */
struct gate {
    struct endpoint address;
    uint16_t endpoint;
    uint16_t unwrap; /* the endpoint of the address alone, if tunnels to it are unwrapped */
    bool wildcard;
    struct target *targets; /* in the order of their dies */
    size_t target_count;
};

struct die {
    struct service *service;
    const struct config_die *config; /* NULL for one that was found */
    uint16_t id;
    struct account *account;
    struct weights_die *weights;
    struct check *agent;
    char agent_comment[80];

    bool has_cpus;
    cpu_set_t cpus, nodes;
    struct snapshot_local local;
    uint64_t busy_ms, total_ms; /* at the last reading of `local.cpu_use` */

    /* From its targets. */
    uint32_t target_count, usable_count;
    const struct target *trouble; /* the first that is not usable */
    bool proven;                  /* a check has passed, or none is made */
    bool awaits_check;

    uint32_t hash_weight; /* 0: takes no new connections */
    bool was_busy;
};

struct service {
    struct model *model;
    const struct config_service *config;
    uint16_t id;
    struct account *account;
    uint64_t created_ms; /* 0 if an earlier config or daemon had it */
    struct gate *gates;
    size_t gate_count;
    struct die *dies;
    struct weights_die *weights;
    size_t die_count;
    bool steering;
    char note[200];
    uint32_t turn_seen;
};

struct model {
    struct dataplane *dataplane;
    struct host *host;
    struct roster roster;
    struct monitors monitors;
    struct config *config;
    struct survey survey;
    struct service *services;
    size_t service_count;
    struct listener_list listeners;
    bool wants_rewiring; /* a listener could not be taken, which may work later */
};

/* Refuses a config whose dies would find no ids. Gives what `dataplane_needs.accounts` must be. */
int model_count_accounts(const struct model *model, const struct config *config,
                         const struct survey *survey, struct error *error);
/* Takes both over. The services have no gates until they are wired. */
void model_adopt(struct model *model, struct config *config, struct survey *survey);
void model_clear(struct model *model);
/* Connections in the table. */
uint64_t model_count_flows(const struct model *model);

enum policy service_policy(const struct service *service);
bool service_is_bypassed(const struct service *service);
void service_drop_gates(struct service *service);
/* With `dies: auto`, the machine's dies that never had a listener are not the service's. */
bool die_is_listed(const struct die *die);
int die_weight(const struct die *die);
bool die_is_healthy(const struct die *die);
bool die_is_draining(const struct die *die);
enum die_state die_state(const struct die *die);

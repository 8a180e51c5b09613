/* The config file as validated plain data, with every default filled in. */
#pragma once

#include <net/if.h>
#include <stddef.h>

#include "base/address.h"
#include "base/cpus.h"
#include "base/error.h"
#include "dielb/terms.h"

#define CONFIG_DEFAULT_PATH "/etc/dielb/dielb.yaml"

enum xdp_mode {
    XDP_MODE_AUTO,
    XDP_MODE_NATIVE,
    XDP_MODE_GENERIC
};
enum steer {
    STEER_AUTO,
    STEER_ON,
    STEER_OFF
};
enum check_type {
    CHECK_NONE,
    CHECK_TCP,
    CHECK_HTTP,
    CHECK_HTTPS,
    CHECK_UDP
};
enum die_unit {
    DIE_UNIT_CACHE,
    DIE_UNIT_NODE,
    DIE_UNIT_PACKAGE
};
enum {
    WEIGHT_AUTO = -1
};

struct config_check {
    enum check_type type;
    uint32_t interval_ms, timeout_ms, fall, rise;
    uint16_t port;                   /* 0: the target's own */
    uint16_t status_min, status_max; /* http and https */
    char *path, *host, *send;        /* never NULL; an empty host means the address */
};

struct config_die {
    char *name;
    unsigned line;
    struct endpoint *targets; /* port 0: that of the listen address; may be empty in local mode */
    size_t target_count;
    int weight;            /* or WEIGHT_AUTO */
    int index;             /* local mode: the machine's die that the name stands for, or -1 */
    cpu_set_t *cpus;       /* NULL: not given */
    struct endpoint agent; /* port 0: none */
};

struct config_prefixes {
    struct prefix *items;
    size_t count;
};

struct config_service {
    char *name;
    unsigned line;
    struct endpoint *listens;
    size_t listen_count;
    /* With any `allow`, a client that matches nothing is dropped. On a tie `deny` wins. */
    struct config_prefixes allow, deny;
    struct config_prefixes tunnel_from; /* local mode: front boxes whose packets are unwrapped */
    int protocol;                       /* IPPROTO_TCP or IPPROTO_UDP */
    enum mode mode;
    enum policy policy;
    enum steer steer;
    uint32_t pending_timeout_ms, idle_timeout_ms, slow_start_ms;
    struct config_check check;
    bool auto_dies;
    struct config_die *dies;
    size_t die_count;
};

struct config {
    char (*interfaces)[IF_NAMESIZE];
    size_t interface_count;
    enum xdp_mode xdp_mode;
    enum die_unit die_unit;
    uint32_t max_flows;
    struct endpoint metrics; /* port 0: none */
    char *control_group;     /* NULL: the group "dielb", if there is one */
    struct config_service *services;
    size_t service_count;
};

/* Errors read "FILE:LINE: what is wrong, and what is accepted". The caller frees `*config`. */
int config_load(const char *path, struct config **config, struct error *error);
int config_parse(const char *file_name, const void *bytes, size_t size, struct config **config,
                 struct error *error);
void config_free(struct config *config);

/* Whether the service needs the kernel to forward that address family. */
bool config_forwards_family(const struct config_service *service, int family);

const char *config_mode_name(enum mode mode);
const char *config_policy_name(enum policy policy);
/* Any letter case. The error lists what is accepted. */
int config_parse_policy(const char *text, enum policy *policy, struct error *error);
int config_parse_weight(const char *text, int *weight, struct error *error);
int config_parse_duration(const char *text, uint32_t *ms, struct error *error);
int config_parse_die_unit(const char *text, enum die_unit *unit, struct error *error);

/* Every key that a file can hold, for tests of the manual. NULL past the last. */
const char *config_key_name(size_t index);

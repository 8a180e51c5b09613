/* One health check for each distinct target, however many dies have it. */
#pragma once

#include "daemon/roster.h"
#include "probe/check.h"

/* How a check reaches its target. Zero it before filling it in: it is compared as bytes. */
struct monitor_path {
    struct endpoint peer;      /* connected to */
    struct endpoint authority; /* what clients dial; family 0: the peer */
    /* The rest is for a check that the programs steer, as they would a client. */
    struct address own;
    uint16_t listen, target; /* target 0: not steered */
    uint16_t mode;
    uint16_t by_stand_in; /* the peer is made up, as the target lacks the service's family */
    int ifindex;
};

struct monitor {
    struct monitors *owner;
    struct monitor *next;
    struct monitor_path path;
    uint64_t key;
    struct check *check;
    struct check_record *record;
    uint32_t fall, rise, timeout_ms;
    int protocol;
    uint64_t passed, failed;
    uint64_t doubt_until_ms; /* until then, silence does not pass a udp check */
    char detail[128];
    bool wanted;
};

struct monitors {
    struct roster *roster;
    struct host *host;
    struct checker *checker;
    struct table *by_key;
    struct table *records; /* by what they check, apart from the timing */
    struct monitor *first;
    uint32_t next_record, record_end;
    bool used_stand_ins;
    void (*changed)(void *context);
    void *context;
};

/* The caller sets `roster`, `host`, `changed` and `context`. */
int monitors_open(struct monitors *monitors, struct ev_loop *loop, struct error *error);
void monitors_close(struct monitors *monitors);
/* NULL if nothing is to be checked. */
struct monitor *monitors_get(struct monitors *monitors, const struct config_check *config,
                             const struct monitor_path *path);
/* Stops those that nobody has marked as wanted since the last call. */
void monitors_sweep(struct monitors *monitors);

struct address monitor_stand_in(int family);
void monitors_remove_stand_ins(struct host *host);

/*
 * Gives services, dies and endpoints the ids that flows carry, and keeps what the next daemon must
 * know of them. The records are pinned: a change to them is a new STATE_VERSION.
 */
#pragma once

#include "dataplane/dataplane.h"
#include "dielb/state.h"
#include "policy/health.h"
#include "policy/weights.h"

enum account_kind {
    ACCOUNT_FREE,
    ACCOUNT_SERVICE,
    ACCOUNT_DIE
};

struct account {
    char name[MAX_NAME_BYTES + 1];
    uint64_t retired_ms; /* when it left the config; 0 while it is there */
    uint64_t checks_passed, checks_failed;
    uint32_t pending_timeout_ms;
    uint16_t service; /* of a die */
    /* A die's weight or a service's policy: as set by hand, and as the file had it then. */
    int16_t hand_value, file_value;
    uint16_t agent_percent;
    uint8_t kind, by_hand;
    uint8_t state; /* of a die: what was last logged, plus 1 */
    uint8_t agent_drains, agent_down;
    uint8_t had_listener;
    uint8_t padding[14];
    struct weights_state weights;
};

struct endpoint_key {
    uint64_t cookie; /* of a listener */
    struct endpoint endpoint;
    uint16_t die; /* of a listener */
    uint16_t protocol;
};

enum role {
    ROLE_FRONTEND = 1,
    ROLE_TARGET = 2,
    ROLE_UNWRAP = 4
};

struct endpoint_record {
    struct endpoint_key key;     /* protocol 0: free */
    uint64_t retired_ms;         /* when it last lost a role */
    uint16_t service;            /* of a frontend */
    uint8_t roles, former_roles; /* flows may still rely on the former */
    uint8_t padding[4];
};

struct check_record {
    uint64_t key; /* 0: free */
    struct health health;
    uint32_t padding;
};

enum {
    CHECK_SLOTS = 1 << 18
};

struct roster_records {
    struct account accounts[ACCOUNT_SLOTS];
    struct endpoint_record endpoints[ENDPOINT_SLOTS];
    struct check_record checks[CHECK_SLOTS];
};

_Static_assert(sizeof(struct account) == 472 && sizeof(struct endpoint_record) == 48 &&
                   sizeof(struct check_record) == 16,
               "the layout is shared with later daemons");

struct roster {
    struct roster_records *records;
    struct dataplane *dataplane;
    struct table *accounts, *endpoints;
    uint32_t account_end, endpoint_end; /* every id in use is below these */
    uint32_t account_count, endpoint_count;
    uint32_t next_account, next_endpoint; /* no id below these is free */
};

void roster_open(struct roster *roster, struct dataplane *dataplane);
void roster_close(struct roster *roster);

/* `service` is 0 for a service itself. These give 0 for none. */
uint16_t roster_find_account(const struct roster *roster, uint16_t service, const char *name);
uint16_t roster_take_account(struct roster *roster, uint16_t service, const char *name);
uint16_t roster_take_endpoint(struct roster *roster, struct endpoint_key key);
void roster_free_account(struct roster *roster, uint16_t id);
void roster_free_endpoint(struct roster *roster, uint16_t id);

static inline struct account *roster_account(const struct roster *roster, uint16_t id)
{
    return &roster->records->accounts[id];
}

static inline struct endpoint_record *roster_endpoint(const struct roster *roster, uint16_t id)
{
    return &roster->records->endpoints[id];
}

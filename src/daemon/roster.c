#include "daemon/roster.h"

#include <stdio.h>
#include <string.h>

#include "base/table.h"
#include "dataplane/slots.h"

struct account_key {
    uint16_t service;
    char name[MAX_NAME_BYTES + 1];
};

static struct account_key account_key(uint16_t service, const char *name)
{
    struct account_key key = {.service = service};

    memcpy(key.name, name, strnlen(name, MAX_NAME_BYTES));
    return key;
}

static void list_account(struct roster *roster, uint32_t id)
{
    struct account *account = roster_account(roster, id);
    struct account_key key = account_key(account->service, account->name);

    table_put(roster->accounts, &key, sizeof(key), account);
    roster->account_count++;
    if (id >= roster->account_end)
        roster->account_end = id + 1;
}

static void list_endpoint(struct roster *roster, uint32_t id)
{
    struct endpoint_record *record = roster_endpoint(roster, id);

    table_put(roster->endpoints, &record->key, sizeof(record->key), record);
    roster->endpoint_count++;
    if (id >= roster->endpoint_end)
        roster->endpoint_end = id + 1;
}

void roster_open(struct roster *roster, struct dataplane *dataplane)
{
    *roster = (struct roster){.records = dataplane_notes(dataplane),
                              .dataplane = dataplane,
                              .accounts = table_new(),
                              .endpoints = table_new(),
                              .account_end = 1,
                              .endpoint_end = 1,
                              .next_account = 1,
                              .next_endpoint = 1};
    for (uint32_t id = 1; id < ACCOUNT_SLOTS; id++) {
        if (roster_account(roster, id)->kind != ACCOUNT_FREE)
            list_account(roster, id);
    }
    for (uint32_t id = 1; id < ENDPOINT_SLOTS; id++) {
        if (roster_endpoint(roster, id)->key.protocol)
            list_endpoint(roster, id);
    }
}

void roster_close(struct roster *roster)
{
    table_free(roster->accounts);
    table_free(roster->endpoints);
}

uint16_t roster_find_account(const struct roster *roster, uint16_t service, const char *name)
{
    struct account_key key = account_key(service, name);
    const struct account *account = table_get(roster->accounts, &key, sizeof(key));

    return account ? account - roster->records->accounts : 0;
}

/* The field that marks a record as used is written last, in case the daemon is killed. */
#define MARK_USED(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)

uint16_t roster_take_account(struct roster *roster, uint16_t service, const char *name)
{
    uint32_t id = roster_find_account(roster, service, name);

    if (id)
        return id;
    id = roster->next_account;
    while (id < ACCOUNT_SLOTS && roster_account(roster, id)->kind != ACCOUNT_FREE)
        id++;
    roster->next_account = id;
    if (id == ACCOUNT_SLOTS)
        return 0;
    struct account *account = roster_account(roster, id);

    *account = (struct account){.service = service, .agent_percent = 100};
    snprintf(account->name, sizeof(account->name), "%s", name);
    slots_clear_account(roster->dataplane, id);
    MARK_USED(account->kind, service ? ACCOUNT_DIE : ACCOUNT_SERVICE);
    list_account(roster, id);
    return id;
}

uint16_t roster_take_endpoint(struct roster *roster, struct endpoint_key key)
{
    struct endpoint_record *record = table_get(roster->endpoints, &key, sizeof(key));
    uint32_t id = roster->next_endpoint;

    if (record)
        return record - roster->records->endpoints;
    while (id < ENDPOINT_SLOTS && roster_endpoint(roster, id)->key.protocol)
        id++;
    roster->next_endpoint = id;
    if (id == ENDPOINT_SLOTS)
        return 0;
    record = roster_endpoint(roster, id);
    *record = (struct endpoint_record){.key = {key.cookie, key.endpoint, key.die, 0}};
    slots_init_endpoint(roster->dataplane, id, &key.endpoint, key.protocol);
    MARK_USED(record->key.protocol, key.protocol);
    list_endpoint(roster, id);
    return id;
}

void roster_free_account(struct roster *roster, uint16_t id)
{
    struct account *account = roster_account(roster, id);
    struct account_key key = account_key(account->service, account->name);

    table_remove(roster->accounts, &key, sizeof(key));
    account->kind = ACCOUNT_FREE;
    roster->account_count--;
    if (id < roster->next_account)
        roster->next_account = id;
}

void roster_free_endpoint(struct roster *roster, uint16_t id)
{
    struct endpoint_record *record = roster_endpoint(roster, id);

    if (record->key.cookie)
        slots_clear_listener(roster->dataplane, id);
    table_remove(roster->endpoints, &record->key, sizeof(record->key));
    record->key.protocol = 0;
    roster->endpoint_count--;
    if (id < roster->next_endpoint)
        roster->next_endpoint = id;
}

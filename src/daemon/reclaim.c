#include "daemon/reclaim.h"

#include <string.h>

#include "dataplane/readings.h"

enum {
    BUCKETS_PER_STEP = 32768,
    PAUSE_MS = 5000,
    SETTLE_MS = 1000, /* after this, no packet is still placed by the plan that had it */
};

static bool anything_retired(const struct roster *roster)
{
    for (uint32_t id = 1; id < roster->account_end; id++) {
        const struct account *account = roster_account(roster, id);

        if (account->kind != ACCOUNT_FREE && account->retired_ms)
            return true;
    }
    for (uint32_t id = 1; id < roster->endpoint_end; id++) {
        const struct endpoint_record *record = roster_endpoint(roster, id);

        if (record->key.protocol && (record->former_roles || !record->roles))
            return true;
    }
    return false;
}

static void note_flow(void *context, const struct reading_flow *flow)
{
    struct reclaim *reclaim = context;

    reclaim->account_used[flow_die(flow->state)] = true;
    reclaim->roles_used[flow_target(flow->state)] |= ROLE_TARGET;
    if (flow_die(flow->state))
        reclaim->roles_used[flow->dialled] |= ROLE_FRONTEND;
}

static bool is_settled(const struct reclaim *reclaim, uint64_t retired_ms)
{
    return retired_ms + SETTLE_MS < reclaim->started_ms;
}

static bool free_endpoints(struct reclaim *reclaim, struct roster *roster)
{
    bool changed = false;

    for (uint32_t id = 1; id < roster->endpoint_end; id++) {
        struct endpoint_record *record = roster_endpoint(roster, id);

        if (!record->key.protocol)
            continue;
        if (is_settled(reclaim, record->retired_ms)) {
            changed |= (record->former_roles & ~reclaim->roles_used[id]) != 0;
            record->former_roles &= reclaim->roles_used[id];
        }
        if (!(record->roles | record->former_roles))
            roster_free_endpoint(roster, id);
        else if ((record->roles | record->former_roles) & ROLE_FRONTEND)
            reclaim->account_used[record->service] = true;
    }
    return changed;
}

static void free_accounts(struct reclaim *reclaim, struct roster *roster, enum account_kind kind)
{
    for (uint32_t id = 1; id < roster->account_end; id++) {
        const struct account *account = roster_account(roster, id);

        if (account->kind != kind)
            continue;
        if (account->retired_ms && is_settled(reclaim, account->retired_ms) &&
            !reclaim->account_used[id])
            roster_free_account(roster, id);
        else
            reclaim->account_used[account->service] = true;
    }
}

bool reclaim_step(struct reclaim *reclaim, struct roster *roster, uint64_t now_ms)
{
    /* A flow that moves between tables could be missed. */
    if (dataplane_is_resizing(roster->dataplane)) {
        reclaim->running = false;
        return false;
    }
    if (!reclaim->running) {
        if (now_ms - reclaim->started_ms < PAUSE_MS)
            return false;
        reclaim->started_ms = now_ms;
        if (!anything_retired(roster))
            return false;
        memset(reclaim->account_used, 0, sizeof(reclaim->account_used));
        memset(reclaim->roles_used, 0, sizeof(reclaim->roles_used));
        reclaim->cursor = 0;
    }
    reclaim->running = readings_walk_flows(roster->dataplane, &reclaim->cursor, BUCKETS_PER_STEP,
                                           note_flow, reclaim);
    if (reclaim->running)
        return false;
    bool changed = free_endpoints(reclaim, roster);
    free_accounts(reclaim, roster, ACCOUNT_DIE);
    free_accounts(reclaim, roster, ACCOUNT_SERVICE);
    return changed;
}

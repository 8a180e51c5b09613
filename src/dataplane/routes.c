#include "dataplane/routes.h"

#include <stdlib.h>

#include "dataplane/blocks.h"
#include "dataplane/internal.h"
#include "host/exceptions.h"

enum {
    SURVEY_INTERVAL_MS = 1000, /* a routing daemon may change routes without pause */
    TRUSTED_PERIODS = 2,
};

static struct sweep_status *status_of(const struct dataplane *dataplane)
{
    return dataplane_memory(dataplane, SHARED_SWEEP_STATUS);
}

void routes_end_period(struct dataplane *dataplane)
{
    __atomic_add_fetch(&status_of(dataplane)->route_period, NEXT_ROUTE_PERIOD, __ATOMIC_SEQ_CST);
}

void routes_doubt(struct dataplane *dataplane)
{
    struct gateway_clients *clients = dataplane->instance->gateway_clients;

    /* A shared route may have been learned from a client that now has one of its own. */
    if (__atomic_exchange_n(&clients->until_period, 0, __ATOMIC_SEQ_CST))
        routes_end_period(dataplane);
}

static void survey(int family, struct blocks *by_gateway)
{
    struct blocks excepted = {0};
    struct prefix *prefixes;
    size_t count;
    bool known = host_route_exceptions(family, &prefixes, &count);

    for (size_t i = 0; i < count; i++)
        blocks_add(&excepted, prefixes[i].address.bytes, prefixes[i].length);
    for (size_t i = 0; i < BLOCK_COUNT / 64; i++)
        by_gateway->bits[i] = known ? ~excepted.bits[i] : 0;
    free(prefixes);
}

void routes_maintain(struct dataplane *dataplane, uint64_t now_ms)
{
    struct gateway_clients *clients = dataplane->instance->gateway_clients;

    if (!clients->until_period) {
        if (now_ms < dataplane->next_survey_ms)
            return;
        dataplane->next_survey_ms = now_ms + SURVEY_INTERVAL_MS;
        survey(AF_INET, &clients->blocks[0]);
        survey(AF_INET6, &clients->blocks[1]);
    }
    __atomic_store_n(&clients->until_period,
                     status_of(dataplane)->route_period + TRUSTED_PERIODS * NEXT_ROUTE_PERIOD,
                     __ATOMIC_SEQ_CST);
}

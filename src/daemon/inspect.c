/* Flows and traces, with names in place of ids. */
#include "daemon/running.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "dataplane/readings.h"

enum {
    BUCKETS_PER_WALK = 1024,
    TRACE_LEASE_MS = 3000
};

struct balancer_trace {
    struct balancer *balancer;
    struct balancer_trace *next;
    struct balancer_filter filter;
    balancer_trace_fn *visit;
    void *context;
};

int balancer_check_filter(struct balancer *balancer, const struct balancer_filter *filter,
                          struct error *error)
{
    struct selection selection;

    /* A removed service still has flows. */
    if (!filter->service[0] || roster_find_account(&balancer->model.roster, 0, filter->service))
        return 0;
    return balancer_select(balancer, filter->service, &selection, error);
}

static bool passes(const struct balancer_filter *filter, const char *service,
                   const struct endpoint *client)
{
    return (!filter->service[0] || strcmp(filter->service, service) == 0) &&
           (!filter->client.address.family || prefix_contains(&filter->client, &client->address));
}

static const char *phase_name(uint64_t state)
{
    if ((state & FLOW_PHASE) != FLOW_OPEN)
        return (state & FLOW_PHASE) == FLOW_OPENING ? "opening" : "closed";
    return state & (FLOW_CLIENT_FIN | FLOW_SERVER_FIN) ? "closing" : "established";
}

struct walk {
    const struct roster *roster;
    const struct balancer_filter *filter;
    balancer_flow_fn *visit;
    void *context;
};

static void name_flow(void *context, const struct reading_flow *flow)
{
    const struct walk *walk = context;
    const struct account *die = roster_account(walk->roster, flow_die(flow->state));
    const struct endpoint_key *dialled = &roster_endpoint(walk->roster, flow->dialled)->key;
    struct snapshot_flow named = {
        .service = roster_account(walk->roster, die->service)->name,
        .die = die->name,
        .state = phase_name(flow->state),
        .protocol = dialled->protocol,
        .client = flow->client,
        .listen = dialled->endpoint,
        .target = roster_endpoint(walk->roster, flow_target(flow->state))->key.endpoint,
        .pending = flow->pending,
        .expires_in_ms = flow->expires_in_ms,
    };

    if (!named.target.port)
        named.target.port = named.listen.port;
    if (flow_die(flow->state) && flow_is_counted(flow->state) &&
        passes(walk->filter, named.service, &named.client))
        walk->visit(walk->context, &named);
}

bool balancer_walk_flows(struct balancer *balancer, const struct balancer_filter *filter,
                         uint64_t *cursor, balancer_flow_fn *visit, void *context)
{
    struct walk walk = {&balancer->model.roster, filter, visit, context};

    return readings_walk_flows(balancer->model.dataplane, cursor, BUCKETS_PER_WALK, name_flow,
                               &walk);
}

static void name_trace(void *context, const struct trace_record *record,
                       const struct endpoint *client)
{
    const struct balancer *balancer = context;
    const struct roster *roster = &balancer->model.roster;
    const struct endpoint_record *dialled = roster_endpoint(roster, record->endpoint);
    struct snapshot_trace named = {
        .verdict = record->kind,
        .reason = record->reason,
        .service = roster_account(roster, dialled->service)->name,
        .die = roster_account(roster, record->die)->name,
        .protocol = dialled->key.protocol,
        .client = *client,
        .listen = dialled->key.endpoint,
        .score_count = record->score_count,
    };

    for (size_t i = 0; i < named.score_count; i++) {
        const struct trace_score *score = &record->scores[i];
        /* The cost was rounded down. */
        double weight = score->cost ? COST_SCALE / (score->cost + 0.5) / WEIGHTS_KERNEL_SCALE : 0;

        named.scores[i] =
            (struct snapshot_score){roster_account(roster, score->die)->name, score->pending,
                                    score->connections, weight, score->capped};
    }
    for (const struct balancer_trace *trace = balancer->traces; trace; trace = trace->next) {
        if (passes(&trace->filter, named.service, client))
            trace->visit(trace->context, &named);
    }
}

void balancer_pump_traces(struct balancer *balancer)
{
    if (!balancer->traces)
        return;
    readings_want_traces(balancer->model.dataplane, TRACE_LEASE_MS);
    readings_take_traces(balancer->model.dataplane, name_trace, balancer);
}

struct balancer_trace *balancer_trace_open(struct balancer *balancer,
                                           const struct balancer_filter *filter,
                                           balancer_trace_fn *visit, void *context)
{
    struct balancer_trace *trace = NEW(struct balancer_trace);

    /* What is queued already is for the other traces, or left over from an earlier one. */
    readings_take_traces(balancer->model.dataplane, name_trace, balancer);
    *trace = (struct balancer_trace){balancer, balancer->traces, *filter, visit, context};
    balancer->traces = trace;
    readings_want_traces(balancer->model.dataplane, TRACE_LEASE_MS);
    return trace;
}

void balancer_trace_close(struct balancer_trace *trace)
{
    struct balancer *balancer = trace->balancer;
    struct balancer_trace **link = &balancer->traces;

    while (*link != trace)
        link = &(*link)->next;
    *link = trace->next;
    free(trace);
    if (!balancer->traces)
        readings_want_traces(balancer->model.dataplane, 0);
}

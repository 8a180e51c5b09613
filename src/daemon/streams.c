#include "daemon/streams.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "report/metrics.h"
#include "report/report.h"

enum {
    TRACE_BACKLOG_BYTES = 1 << 20
};

struct flows {
    struct balancer *balancer;
    struct control_reply *reply;
    struct balancer_filter filter;
    uint64_t cursor, count;
    bool json;
};

struct trace {
    struct balancer_trace *source;
    struct control_reply *reply;
    uint64_t wanted, lost;
    bool json;
};

static int read_filter(struct balancer *balancer, const struct control_request *request,
                       struct balancer_filter *filter, struct error *error)
{
    const char *service =
        request->service && strcmp(request->service, "*") != 0 ? request->service : NULL;

    *filter = (struct balancer_filter){0};
    if (request->client && !prefix_parse(request->client, &filter->client))
        return error_set(error, -EINVAL,
                         "--client is '%s'; an address such as 198.51.100.7 or a prefix such as "
                         "2001:db8::/32 is accepted",
                         request->client);
    if (service && (!*service || strlen(service) > MAX_NAME_BYTES))
        return error_set(error, -ENOENT, "there is no service '%s'", service);
    snprintf(filter->service, sizeof(filter->service), "%s", service ? service : "");
    return balancer_check_filter(balancer, filter, error);
}

static void add_flow(void *state, const struct snapshot_flow *flow)
{
    struct flows *flows = state;

    report_flow(control_reply_output(flows->reply), flow, flows->json, flows->count++ == 0);
}

static enum control_progress next_flows(void *state, struct control_reply *reply)
{
    struct flows *flows = state;

    if (balancer_walk_flows(flows->balancer, &flows->filter, &flows->cursor, add_flow, flows))
        return CONTROL_MORE;
    report_flows_end(control_reply_output(reply), flows->json);
    return CONTROL_FINISHED;
}

int streams_flows(struct balancer *balancer, const struct control_request *request,
                  struct control_reply *reply, struct error *error)
{
    struct balancer_filter filter;
    int result = read_filter(balancer, request, &filter, error);
    struct flows *flows;

    if (result < 0)
        return result;
    flows = NEW(struct flows);
    *flows = (struct flows){balancer, reply, filter, .json = request->json};
    report_flows_begin(control_reply_output(reply), flows->json);
    control_reply_stream(reply, (struct control_stream){next_flows, free, flows});
    return 0;
}

static void add_record(void *state, const struct snapshot_trace *record)
{
    struct trace *trace = state;

    if (trace->wanted == 0)
        return;
    /* Once one is lost the rest are too, so that the notice stands where the gap is. */
    if (trace->lost || control_reply_backlog(trace->reply) > TRACE_BACKLOG_BYTES) {
        trace->lost++;
        return;
    }
    trace->wanted--;
    report_trace(control_reply_output(trace->reply), record, (uint64_t)(ev_time() * 1000),
                 trace->json);
}

static enum control_progress next_records(void *state, struct control_reply *reply)
{
    struct trace *trace = state;
    char notice[80];

    if (trace->lost) {
        snprintf(notice, sizeof(notice), "%" PRIu64 " records were lost: the reader is too slow",
                 trace->lost);
        control_reply_notice(reply, notice);
        trace->lost = 0;
    }
    return trace->wanted ? CONTROL_WAITING : CONTROL_FINISHED;
}

static void close_trace(void *state)
{
    struct trace *trace = state;

    balancer_trace_close(trace->source);
    free(trace);
}

int streams_trace(struct balancer *balancer, const struct control_request *request,
                  struct control_reply *reply, struct error *error)
{
    struct balancer_filter filter;
    int result = read_filter(balancer, request, &filter, error);
    struct trace *trace;

    if (result < 0)
        return result;
    trace = NEW(struct trace);
    trace->reply = reply;
    trace->wanted = request->count ? request->count : UINT64_MAX;
    trace->json = request->json;
    trace->source = balancer_trace_open(balancer, &filter, add_record, trace);
    /* Also tells a script that it may now send its traffic. */
    control_reply_notice(
        reply, trace->json ? "tracing" : "tracing; p is pending requests, c connections, w weight");
    control_reply_stream(reply, (struct control_stream){next_records, close_trace, trace});
    return 0;
}

static enum control_progress next_metrics(void *metrics, struct control_reply *reply)
{
    return metrics_next(metrics, control_reply_output(reply)) ? CONTROL_MORE : CONTROL_FINISHED;
}

static void close_metrics(void *metrics)
{
    metrics_close(metrics);
}

void streams_metrics(const struct snapshot *snapshot, struct control_reply *reply)
{
    control_reply_stream(
        reply, (struct control_stream){next_metrics, close_metrics, metrics_open(snapshot)});
}

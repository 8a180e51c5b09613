#include "daemon/commands.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "config/config.h"
#include "control/listener.h"
#include "daemon/streams.h"
#include "report/emit.h"
#include "report/report.h"

struct commands {
    struct control_listener listener;
    struct control_server *server;
    struct balancer *balancer;
};

struct call {
    struct balancer *balancer;
    const struct control_request *request;
    struct control_reply *reply;
    struct error *error;
    struct snapshot snapshot; /* of the request's service, with NEEDS_SNAPSHOT */
};

static int show_status(const struct call *call)
{
    struct buffer *out = control_reply_output(call->reply);

    if (call->request->json)
        report_json(out, &call->snapshot);
    else
        report_table(out, &call->snapshot, call->request->width);
    return 0;
}

static int show_metrics(const struct call *call)
{
    if (call->request->json)
        return show_status(call);
    streams_metrics(&call->snapshot, call->reply);
    return 0;
}

static void add_name(struct buffer *out, const char *name, bool json)
{
    if (json) {
        emit_string(out, NULL, name);
    } else {
        escape_text(out, name);
        buffer_text(out, "\n");
    }
}

static int show_names(const struct call *call)
{
    struct buffer *out = control_reply_output(call->reply);
    bool json = call->request->json;

    if (json) {
        emit_open(out, NULL, "{");
        emit_number(out, "version", REPORT_JSON_VERSION);
        emit_open(out, "names", "[");
    }
    for (size_t i = 0; i < call->snapshot.service_count; i++) {
        const struct snapshot_service *service = &call->snapshot.services[i];

        if (!call->request->service)
            add_name(out, service->name, json);
        for (size_t j = 0; call->request->service && j < service->die_count; j++)
            if (!service->dies[j].removed)
                add_name(out, service->dies[j].name, json);
    }
    if (json)
        emit_close(out, "]}\n");
    return 0;
}

/* Each address family and port is checked by itself, and one may pass later than another. */
static bool serves_in_full(const struct snapshot_die *die)
{
    for (size_t i = 0; i < die->target_count; i++) {
        const struct endpoint *wanted = &die->targets[i].endpoint;
        bool served = die->targets[i].healthy;

        for (size_t j = 0; !served && j < die->target_count; j++)
            served = die->targets[j].healthy && die->targets[j].endpoint.port == wanted->port &&
                     die->targets[j].endpoint.address.family == wanted->address.family;
        if (!served)
            return false;
    }
    return die->state == DIE_UP;
}

/* The request's die, over all the services that have it. */
struct die_summary {
    size_t found;
    uint64_t connections;
    const struct snapshot_die *not_up;
};

static struct die_summary summarise_die(const struct call *call)
{
    struct die_summary summary = {0};

    for (size_t i = 0; i < call->snapshot.service_count; i++) {
        const struct snapshot_service *service = &call->snapshot.services[i];

        for (size_t j = 0; j < service->die_count; j++) {
            const struct snapshot_die *die = &service->dies[j];

            if (strcmp(die->name, call->request->die) != 0)
                continue;
            summary.connections += die->connections;
            summary.found += !die->removed;
            if (!die->removed && !serves_in_full(die))
                summary.not_up = die;
        }
    }
    return summary;
}

static int check_drained(const struct call *call)
{
    uint64_t connections = summarise_die(call).connections;

    if (connections == 0)
        return 0;
    return error_set(call->error, -EAGAIN, "die '%s' still has %" PRIu64 " connection%s",
                     call->request->die, connections, connections == 1 ? "" : "s");
}

static int check_up(const struct call *call)
{
    struct die_summary summary = summarise_die(call);

    if (summary.found == 0)
        return error_set(call->error, -ENOENT, "there is no die '%s'", call->request->die);
    if (summary.not_up)
        return error_set(call->error, -EAGAIN, "die '%s' is not up: %s", call->request->die,
                         summary.not_up->reason);
    return 0;
}

static int check_ready(const struct call *call)
{
    return balancer_ready(call->balancer, call->request->service, call->error);
}

static int show_flows(const struct call *call)
{
    return streams_flows(call->balancer, call->request, call->reply, call->error);
}

static int show_trace(const struct call *call)
{
    return streams_trace(call->balancer, call->request, call->reply, call->error);
}

static int drain(const struct call *call)
{
    return balancer_drain(call->balancer, call->request->service, call->request->die,
                          call->request->force, call->error);
}

static int enable(const struct call *call)
{
    return balancer_enable(call->balancer, call->request->service, call->request->die, call->error);
}

static int bypass(const struct call *call)
{
    return balancer_set_bypass(call->balancer, call->request->service, true, call->error);
}

static int resume(const struct call *call)
{
    return balancer_set_bypass(call->balancer, call->request->service, false, call->error);
}

static int set_weight(const struct call *call)
{
    int weight;

    if (config_parse_weight(call->request->value, &weight, call->error) < 0)
        return -EINVAL;
    return balancer_set_weight(call->balancer, call->request->service, call->request->die, weight,
                               call->error);
}

static int set_policy(const struct call *call)
{
    enum policy policy;

    if (config_parse_policy(call->request->value, &policy, call->error) < 0)
        return -EINVAL;
    return balancer_set_policy(call->balancer, call->request->service, policy, call->error);
}

/* A bad file is a failure, where -EINVAL would tell the client that its request was wrong. */
static int reload(const struct call *call)
{
    return balancer_reload(call->balancer, call->error) < 0 ? -ECANCELED : 0;
}

enum {
    NEEDS_DIE = 1,
    NEEDS_VALUE = 2,
    NEEDS_SNAPSHOT = 4,
};

static const struct handler {
    const char *command;
    int (*run)(const struct call *call);
    unsigned needs;
} handlers[] = {
    {"status", show_status, NEEDS_SNAPSHOT},
    {"metrics", show_metrics, NEEDS_SNAPSHOT},
    {"names", show_names, NEEDS_SNAPSHOT},
    {"drained", check_drained, NEEDS_SNAPSHOT | NEEDS_DIE},
    {"up", check_up, NEEDS_SNAPSHOT | NEEDS_DIE},
    {"ready", check_ready, 0},
    {"flows", show_flows, 0},
    {"trace", show_trace, 0},
    {"drain", drain, NEEDS_DIE},
    {"enable", enable, NEEDS_DIE},
    {"bypass", bypass, 0},
    {"resume", resume, 0},
    {"weight", set_weight, NEEDS_DIE | NEEDS_VALUE},
    {"policy", set_policy, NEEDS_VALUE},
    {"reload", reload, 0},
};

static int run(const struct handler *handler, struct call *call)
{
    const struct control_request *request = call->request;
    int result;

    if ((handler->needs & NEEDS_DIE) && !request->die)
        return error_set(call->error, -EINVAL, "%s needs a die", handler->command);
    if ((handler->needs & NEEDS_VALUE) && !request->value)
        return error_set(call->error, -EINVAL, "%s needs a value", handler->command);
    if (!(handler->needs & NEEDS_SNAPSHOT))
        return handler->run(call);
    result = balancer_snapshot(call->balancer, request->service, &call->snapshot, call->error);
    if (result < 0)
        return result;
    result = handler->run(call);
    balancer_snapshot_free(&call->snapshot);
    return result;
}

static int handle(void *context, const struct control_request *request, struct control_reply *reply,
                  struct error *error)
{
    struct commands *commands = context;
    struct call call = {commands->balancer, request, reply, .error = error};

    for (size_t i = 0; i < COUNT_OF(handlers); i++)
        if (strcmp(handlers[i].command, request->command) == 0)
            return run(&handlers[i], &call);
    return error_set(error, -EINVAL, "dielbd " DIELB_VERSION " has no command '%s'",
                     request->command);
}

int commands_open(const char *path, struct commands **commands, struct error *error)
{
    struct control_listener listener;
    int result = control_listener_open(&listener, path, error);

    if (result < 0)
        return result;
    *commands = NEW(struct commands);
    (*commands)->listener = listener;
    return 0;
}

int commands_set_group(struct commands *commands, const char *group, struct error *error)
{
    return control_listener_set_group(&commands->listener, group, error);
}

void commands_serve(struct commands *commands, struct ev_loop *loop, struct balancer *balancer)
{
    commands->balancer = balancer;
    commands->server = control_server_open(loop, commands->listener.fd, handle, commands);
}

void commands_close(struct commands *commands)
{
    if (!commands)
        return;
    if (commands->server)
        control_server_close(commands->server);
    control_listener_close(&commands->listener);
    free(commands);
}

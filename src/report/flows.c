#include "report/emit.h"
#include "report/fields.h"
#include "report/report.h"

/* Rows are sent before the widest is known; a longer value pushes the rest along. */
enum {
    SERVICE_WIDTH = 8,
    DIE_WIDTH = 4,
    ENDPOINT_WIDTH = 21,
    STATE_WIDTH = 12,
};

static void add_column(struct buffer *out, const char *text, size_t width)
{
    size_t used = escape_text(out, text);

    buffer_spaces(out, used < width ? width - used + 1 : 1);
}

static void add_columns(struct buffer *out, const char *service, const char *die,
                        const char *client, const char *target, const char *state)
{
    add_column(out, service, SERVICE_WIDTH);
    add_column(out, die, DIE_WIDTH);
    add_column(out, client, ENDPOINT_WIDTH);
    add_column(out, target, ENDPOINT_WIDTH);
    add_column(out, state, STATE_WIDTH);
}

void report_flows_begin(struct buffer *out, bool json)
{
    if (json) {
        emit_open(out, NULL, "{");
        emit_number(out, "version", REPORT_JSON_VERSION);
        emit_open(out, "flows", "[");
    } else {
        add_columns(out, "SERVICE", "DIE", "CLIENT", "TARGET", "STATE");
        buffer_text(out, "EXPIRES\n");
    }
}

static void add_json(struct buffer *out, const struct snapshot_flow *flow, bool first)
{
    buffer_text(out, first ? "\n{" : ",\n{");
    emit_string(out, "service", flow->service);
    emit_string(out, "die", flow->die);
    emit_string(out, "protocol", fields_protocol_name(flow->protocol));
    emit_endpoint(out, "client", &flow->client);
    emit_endpoint(out, "listen", &flow->listen);
    emit_endpoint(out, "target", &flow->target);
    emit_string(out, "state", flow->state);
    emit_flag(out, "pending", flow->pending);
    emit_decimal(out, "expires_in_seconds", flow->expires_in_ms, 3);
    emit_close(out, "}");
}

void report_flow(struct buffer *out, const struct snapshot_flow *flow, bool json, bool first)
{
    const struct endpoint *target = flow->target.address.family ? &flow->target : &flow->listen;

    if (json) {
        add_json(out, flow, first);
        return;
    }
    add_columns(out, flow->service, flow->die, endpoint_text(&flow->client).text,
                endpoint_text(target).text, flow->pending ? "pending" : flow->state);
    buffer_number(out, flow->expires_in_ms / 1000);
    buffer_text(out, "s\n");
}

void report_flows_end(struct buffer *out, bool json)
{
    if (json)
        buffer_text(out, "\n]}\n");
}

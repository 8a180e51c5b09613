#include <stdlib.h>

#include "base/memory.h"
#include "config/config.h"
#include "report/cpus_memo.h"
#include "report/emit.h"
#include "report/fields.h"
#include "report/report.h"

static void add_fields(struct buffer *out, const struct fields *fields, const void *object)
{
    uint64_t values[FIELDS_MAX];

    fields->read(object, values);
    for (size_t i = 0; i < fields->count; i++) {
        const struct field *field = &fields->items[i];

        if (values[i] == FIELD_ABSENT)
            continue;
        buffer_text(out, "\"");
        buffer_add(out, field->key, field->key_size);
        buffer_text(out, "\":");
        if (field->unit == FIELD_FLAG)
            buffer_text(out, values[i] ? "true" : "false");
        else
            fields_add_value(out, field, values[i]);
        buffer_text(out, ",");
    }
}

static void add_reasons(struct buffer *out, const char *key, const struct field_reasons *reasons,
                        const uint64_t *counts)
{
    emit_open(out, key, "{");
    for (size_t i = 0; i < reasons->count; i++)
        emit_number(out, reasons->names[i], counts[i]);
    emit_close(out, "},");
}

static void add_by_hand(struct buffer *out, unsigned by_hand)
{
    static const struct {
        enum by_hand bit;
        const char *name;
    } settings[] = {
        {BY_HAND_DRAIN, "drain"},
        {BY_HAND_WEIGHT, "weight"},
        {BY_HAND_POLICY, "policy"},
        {BY_HAND_BYPASS, "bypass"},
    };

    emit_open(out, "set_by_hand", "[");
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (by_hand & settings[i].bit)
            emit_string(out, NULL, settings[i].name);
    emit_close(out, "],");
}

static void add_target(struct buffer *out, const struct snapshot_target *target)
{
    emit_open(out, NULL, "{");
    emit_endpoint(out, "address", &target->endpoint);
    add_fields(out, &fields_target, target);
    emit_string(out, "detail", target->detail);
    emit_close(out, "},");
}

static void add_die(struct buffer *out, const struct snapshot_die *die, const char *cpus)
{
    emit_open(out, NULL, "{");
    emit_string(out, "name", die->name);
    emit_string(out, "state", fields_state_name(die->state));
    add_by_hand(out, die->by_hand);
    emit_string(out, "reason", die->reason);
    add_fields(out, &fields_die, die);
    if (die->local.cpus)
        emit_string(out, "cpus", cpus);
    emit_decimal(out, "response_seconds_total", die->response_ns_total, 9);
    emit_open(out, "responses", "[");
    for (size_t i = 0; i < RESPONSE_BUCKETS; i++)
        emit_number(out, NULL, die->responses[i]);
    emit_close(out, "],");
    emit_open(out, "targets", "[");
    for (size_t i = 0; i < die->target_count; i++)
        add_target(out, &die->targets[i]);
    emit_close(out, "]},");
}

static void add_dies(struct buffer *out, const struct snapshot_service *service, bool removed,
                     struct cpus_memo *memo)
{
    emit_open(out, removed ? "removed_dies" : "dies", "[");
    for (size_t i = 0; i < service->die_count; i++)
        if (service->dies[i].removed == removed)
            add_die(out, &service->dies[i], cpus_memo_text(memo, i, service->dies[i].local.cpus));
    emit_close(out, "],");
}

static void add_service(struct buffer *out, const struct snapshot_service *service,
                        struct cpus_memo *memo)
{
    emit_open(out, NULL, "{");
    emit_string(out, "name", service->name);
    emit_string(out, "mode", config_mode_name(service->mode));
    emit_string(out, "policy", config_policy_name(service->policy));
    emit_string(out, "protocol", fields_protocol_name(service->protocol));
    emit_open(out, "listen", "[");
    for (size_t i = 0; i < service->listen_count; i++)
        emit_endpoint(out, NULL, &service->listens[i]);
    emit_close(out, "],");
    add_by_hand(out, service->by_hand);
    add_fields(out, &fields_service, service);
    emit_string(out, "note", service->note);
    add_reasons(out, "fallbacks", &fields_fallbacks, service->fallbacks);
    add_dies(out, service, false, memo);
    add_dies(out, service, true, memo);
    emit_close(out, "},");
}

static void add_port(struct buffer *out, const struct snapshot_port *port)
{
    emit_open(out, NULL, "{");
    emit_string(out, "name", port->name);
    emit_string(out, "interface", port->interface);
    emit_string(out, "xdp_mode", !port->attached ? "none" : port->native ? "native" : "generic");
    add_fields(out, &fields_port, port);
    emit_close(out, "},");
}

void report_json(struct buffer *out, const struct snapshot *snapshot)
{
    struct cpus_memo *memo = NEW(struct cpus_memo);

    emit_open(out, NULL, "{");
    emit_number(out, "version", REPORT_JSON_VERSION);
    add_fields(out, &fields_snapshot, snapshot);
    add_reasons(out, "drops", &fields_drops, snapshot->drops);
    add_reasons(out, "events", &fields_events, snapshot->events);
    emit_open(out, "response_bounds_seconds", "[");
    for (unsigned i = 0; i + 1 < RESPONSE_BUCKETS; i++)
        emit_decimal(out, NULL, (uint64_t)RESPONSE_BUCKET_NS << i, 9);
    emit_close(out, "],");
    emit_open(out, "ports", "[");
    for (size_t i = 0; i < snapshot->port_count; i++)
        add_port(out, &snapshot->ports[i]);
    emit_close(out, "],");
    emit_open(out, "services", "[");
    for (size_t i = 0; i < snapshot->service_count; i++)
        add_service(out, &snapshot->services[i], memo);
    emit_close(out, "]}\n");
    free(memo);
}

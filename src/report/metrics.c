#include "report/metrics.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/table.h"
#include "config/config.h"
#include "report/escape.h"
#include "report/fields.h"

enum {
    PIECE_BYTES = 96 * 1024,
    HISTOGRAM_VALUES = RESPONSE_BUCKETS + 1, /* the buckets, then the sum */
};

/* Metrics that have the same labels share a table: a column per metric, a row per set of labels. */
enum scope {
    SCOPE_BUILD,
    SCOPE_SNAPSHOT,
    SCOPE_DROP,
    SCOPE_EVENT,
    SCOPE_PORT,
    SCOPE_SERVICE_INFO,
    SCOPE_SERVICE,
    SCOPE_FALLBACK,
    SCOPE_DIE,
    SCOPE_RESPONSE,
    SCOPE_TARGET,
    SCOPE_COUNT
};

#define SINGLE(name, text)                                                                    \
    &(const struct fields)                                                                    \
    {                                                                                         \
        &(const struct field){.metric = (name), .unit = FIELD_COUNT, .help = (text)}, 1, NULL \
    }

static const struct fields *const columns[SCOPE_COUNT] = {
    [SCOPE_BUILD] = SINGLE("dielb_build_info", "The daemon's version."),
    [SCOPE_SNAPSHOT] = &fields_snapshot,
    [SCOPE_DROP] = SINGLE("dielb_dropped_packets_total", "Packets dropped or refused."),
    [SCOPE_EVENT] = SINGLE("dielb_events_total", "Other events on the packet path."),
    [SCOPE_PORT] = &fields_port,
    [SCOPE_SERVICE_INFO] = SINGLE("dielb_service_info", "The service's settings."),
    [SCOPE_SERVICE] = &fields_service,
    [SCOPE_FALLBACK] = SINGLE("dielb_fallbacks_total", "Connections not placed by the policy."),
    [SCOPE_DIE] = &fields_die,
    [SCOPE_RESPONSE] = SINGLE("dielb_die_response_seconds", "Time from a request to its answer."),
    [SCOPE_TARGET] = &fields_target,
};

struct row {
    uint32_t labels_offset, labels_size;
    uint64_t values[];
};

struct metrics {
    struct buffer labels;
    struct buffer rows[SCOPE_COUNT];
    struct buffer bounds[RESPONSE_BUCKETS]; /* what follows a bucket's other labels */
    /* Where the next piece begins. */
    enum scope scope;
    size_t column, offset;
};

static size_t row_size(enum scope scope)
{
    size_t count = scope == SCOPE_RESPONSE ? HISTOGRAM_VALUES : columns[scope]->count;

    return sizeof(struct row) + count * sizeof(uint64_t);
}

/* `labels` is names and values in turn, then NULL. Returns the values, for the caller to fill. */
static uint64_t *add_row(struct metrics *metrics, enum scope scope, const char *const *labels)
{
    struct row *row = (void *)buffer_extend(&metrics->rows[scope], row_size(scope));

    row->labels_offset = metrics->labels.size;
    for (size_t i = 0; labels[i]; i += 2) {
        buffer_text(&metrics->labels, i ? "," : "{");
        buffer_text(&metrics->labels, labels[i]);
        buffer_text(&metrics->labels, "=");
        escape_label(&metrics->labels, labels[i + 1]);
    }
    row->labels_size = metrics->labels.size - row->labels_offset;
    return row->values;
}

#define ROW(metrics, scope, ...) add_row(metrics, scope, (const char *const[]){__VA_ARGS__, NULL})

/*
 * A die's listeners may share an address, and Prometheus takes each series only once. An address
 * is healthy if all the targets that have it are.
 */
static void copy_targets(struct metrics *metrics, const char *service,
                         const struct snapshot_die *die)
{
    struct snapshot_target *merged = NEW_ARRAY(struct snapshot_target, die->target_count);
    struct table *by_address = table_new();
    size_t count = 0;

    for (size_t i = 0; i < die->target_count; i++) {
        const struct snapshot_target *target = &die->targets[i];
        struct snapshot_target *earlier =
            table_get(by_address, &target->endpoint, sizeof(target->endpoint));

        if (earlier) {
            earlier->healthy &= target->healthy;
        } else {
            merged[count] = *target;
            table_put(by_address, &target->endpoint, sizeof(target->endpoint), &merged[count++]);
        }
    }
    for (size_t i = 0; i < count; i++)
        fields_target.read(&merged[i],
                           ROW(metrics, SCOPE_TARGET, "service", service, "die", die->name,
                               "target", endpoint_text(&merged[i].endpoint).text));
    table_free(by_address);
    free(merged);
}

static void copy_die(struct metrics *metrics, const char *service, const struct snapshot_die *die)
{
    uint64_t *histogram = ROW(metrics, SCOPE_RESPONSE, "service", service, "die", die->name);

    memcpy(histogram, die->responses, sizeof(die->responses));
    histogram[RESPONSE_BUCKETS] = die->response_ns_total;
    fields_die.read(die, ROW(metrics, SCOPE_DIE, "service", service, "die", die->name));
    copy_targets(metrics, service, die);
}

static void copy_service(struct metrics *metrics, const struct snapshot_service *service)
{
    *ROW(metrics, SCOPE_SERVICE_INFO, "service", service->name, "mode",
         config_mode_name(service->mode), "policy", config_policy_name(service->policy), "protocol",
         fields_protocol_name(service->protocol)) = 1;
    fields_service.read(service, ROW(metrics, SCOPE_SERVICE, "service", service->name));
    for (size_t i = 0; i < FALLBACK_COUNT; i++)
        *ROW(metrics, SCOPE_FALLBACK, "service", service->name, "reason",
             fields_fallbacks.names[i]) = service->fallbacks[i];
    for (size_t i = 0; i < service->die_count; i++)
        copy_die(metrics, service->name, &service->dies[i]);
}

static void write_bounds(struct buffer *bounds)
{
    for (unsigned i = 0; i < RESPONSE_BUCKETS; i++) {
        buffer_text(&bounds[i], ",le=\"");
        if (i + 1 < RESPONSE_BUCKETS)
            buffer_decimal(&bounds[i], (uint64_t)RESPONSE_BUCKET_NS << i, 9);
        else
            buffer_text(&bounds[i], "+Inf");
        buffer_text(&bounds[i], "\"");
    }
}

struct metrics *metrics_open(const struct snapshot *snapshot)
{
    struct metrics *metrics = NEW(struct metrics);

    write_bounds(metrics->bounds);
    *ROW(metrics, SCOPE_BUILD, "version", DIELB_VERSION) = 1;
    fields_snapshot.read(snapshot, ROW(metrics, SCOPE_SNAPSHOT, NULL));
    for (size_t i = 0; i < DROP_COUNT; i++)
        *ROW(metrics, SCOPE_DROP, "reason", fields_drops.names[i]) = snapshot->drops[i];
    for (size_t i = 0; i < EVENT_COUNT; i++)
        *ROW(metrics, SCOPE_EVENT, "event", fields_events.names[i]) = snapshot->events[i];
    for (size_t i = 0; i < snapshot->port_count; i++) {
        const struct snapshot_port *port = &snapshot->ports[i];

        fields_port.read(
            port, ROW(metrics, SCOPE_PORT, "port", port->name, "interface", port->interface));
    }
    for (size_t i = 0; i < snapshot->service_count; i++)
        copy_service(metrics, &snapshot->services[i]);
    return metrics;
}

static void write_heading(struct buffer *out, enum scope scope, const struct field *field)
{
    bool counter = strcmp(strrchr(field->metric, '_'), "_total") == 0;

    buffer_text(out, "# HELP ");
    buffer_text(out, field->metric);
    buffer_text(out, " ");
    buffer_text(out, field->help);
    buffer_text(out, "\n# TYPE ");
    buffer_text(out, field->metric);
    buffer_text(out, scope == SCOPE_RESPONSE ? " histogram\n"
                     : counter               ? " counter\n"
                                             : " gauge\n");
}

/* Leaves the labels open for one more. */
static inline void write_series(struct buffer *out, const struct metrics *metrics,
                                const struct row *row, const char *name, const char *suffix)
{
    buffer_text(out, name);
    buffer_text(out, suffix);
    buffer_add(out, metrics->labels.bytes + row->labels_offset, row->labels_size);
}

static void write_histogram(struct buffer *out, const struct metrics *metrics,
                            const struct row *row, const char *name)
{
    uint64_t count = 0;

    for (size_t i = 0; i < RESPONSE_BUCKETS; i++) {
        count += row->values[i];
        write_series(out, metrics, row, name, "_bucket");
        buffer_add(out, metrics->bounds[i].bytes, metrics->bounds[i].size);
        buffer_text(out, "} ");
        buffer_number(out, count);
        buffer_text(out, "\n");
    }
    write_series(out, metrics, row, name, "_sum");
    buffer_text(out, "} ");
    buffer_decimal(out, row->values[RESPONSE_BUCKETS], 9);
    buffer_text(out, "\n");
    write_series(out, metrics, row, name, "_count");
    buffer_text(out, "} ");
    buffer_number(out, count);
    buffer_text(out, "\n");
}

static void write_row(struct buffer *out, const struct metrics *metrics, const struct field *field)
{
    const struct row *row = (void *)(metrics->rows[metrics->scope].bytes + metrics->offset);

    if (metrics->scope == SCOPE_RESPONSE) {
        write_histogram(out, metrics, row, field->metric);
    } else if (row->values[metrics->column] != FIELD_ABSENT) {
        write_series(out, metrics, row, field->metric, "");
        buffer_text(out, row->labels_size ? "} " : " ");
        fields_add_value(out, field, row->values[metrics->column]);
        buffer_text(out, "\n");
    }
}

bool metrics_next(struct metrics *metrics, struct buffer *out)
{
    size_t enough = out->size + PIECE_BYTES;

    while (metrics->scope < SCOPE_COUNT && out->size < enough) {
        const struct field *field = &columns[metrics->scope]->items[metrics->column];

        if (metrics->offset == 0)
            write_heading(out, metrics->scope, field);
        if (metrics->offset < metrics->rows[metrics->scope].size) {
            write_row(out, metrics, field);
            metrics->offset += row_size(metrics->scope);
            continue;
        }
        metrics->offset = 0;
        if (++metrics->column == columns[metrics->scope]->count) {
            metrics->column = 0;
            metrics->scope++;
        }
    }
    return metrics->scope < SCOPE_COUNT;
}

void metrics_close(struct metrics *metrics)
{
    buffer_free(&metrics->labels);
    for (size_t i = 0; i < SCOPE_COUNT; i++)
        buffer_free(&metrics->rows[i]);
    for (size_t i = 0; i < RESPONSE_BUCKETS; i++)
        buffer_free(&metrics->bounds[i]);
    free(metrics);
}

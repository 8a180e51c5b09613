#include <stdlib.h>

#include "base/memory.h"
#include "config/config.h"
#include "report/cpus_memo.h"
#include "report/escape.h"
#include "report/fields.h"
#include "report/report.h"

enum {
    INDENT = 2,
    HANGING_INDENT = 6,
    NARROWEST_REASON = 30,
};

enum column {
    COLUMN_DIE,
    COLUMN_CPUS,
    COLUMN_STATE,
    COLUMN_WEIGHT,
    COLUMN_PENDING,
    COLUMN_OPEN,
    COLUMN_TOTAL,
    COLUMN_COUNT
};

static const char *const titles[COLUMN_COUNT] = {"DIE",     "CPUS", "STATE", "WEIGHT",
                                                 "PENDING", "OPEN", "TOTAL"};

/* A cell's text is in the table's `texts`, after that of the cell before. */
struct cell {
    size_t size, width;
};

struct table {
    struct buffer *out;
    size_t width;
    bool marked;
    struct cpus_memo *cpus;
    struct buffer line; /* a sentence on its way to add_line */
    struct buffer texts, cells;
    size_t widths[COLUMN_COUNT];
};

/* From `column` on, breaking at spaces and going on at `indent`. */
static void add_wrapped(struct table *table, const char *text, size_t column, size_t indent)
{
    struct buffer *out = table->out;

    for (bool first = true; table->width && *text; first = false) {
        size_t size = !first + strcspn(text + !first, " ");
        size_t start = out->size;
        size_t width = escape_terminal(out, text, size);

        if (!first && column + width > table->width) {
            out->size = start;
            buffer_text(out, "\n");
            buffer_spaces(out, indent);
            column = indent;
            width = escape_terminal(out, text + 1, size - 1);
        }
        column += width;
        text += size;
    }
    escape_text(out, text);
    buffer_text(out, "\n");
}

static void add_line(struct table *table, size_t indent)
{
    buffer_add(&table->line, "", 1);
    buffer_spaces(table->out, indent);
    add_wrapped(table, table->line.bytes, indent, indent + 4);
    table->line.size = 0;
}

static void say_all(struct table *table, const char *const *texts)
{
    for (; *texts; texts++)
        buffer_text(&table->line, *texts);
}

#define SAY(table, ...) say_all(table, (const char *const[]){__VA_ARGS__, NULL})

static const char *mark(struct table *table, unsigned by_hand)
{
    table->marked |= by_hand != 0;
    return by_hand ? "*" : "";
}

static void add_counts(struct table *table, size_t indent, const char *title,
                       const struct field_reasons *reasons, const uint64_t *counts)
{
    for (size_t i = 0; i < reasons->count; i++) {
        if (counts[i]) {
            SAY(table, table->line.size ? ", " : title, reasons->names[i], " ");
            buffer_number(&table->line, counts[i]);
        }
    }
    if (table->line.size)
        add_line(table, indent);
}

static void add_summary(struct table *table, const struct snapshot *snapshot)
{
    SAY(table, "ports:", snapshot->port_count ? "" : " none");
    for (size_t i = 0; i < snapshot->port_count; i++) {
        const struct snapshot_port *port = &snapshot->ports[i];

        SAY(table, i ? ", " : " ", port->name);
        if (strcmp(port->name, port->interface) != 0)
            SAY(table, " of ", port->interface);
        SAY(table, !port->attached ? " (not attached)"
                   : port->native  ? " (native XDP)"
                                   : " (generic XDP)");
    }
    add_line(table, 0);
    SAY(table, "flows: ");
    buffer_number(&table->line, snapshot->flows);
    SAY(table, " of ");
    buffer_number(&table->line, snapshot->flows_limit);
    SAY(table, snapshot->resizing ? ", resizing" : "");
    add_line(table, 0);
    add_counts(table, 0, "drops: ", &fields_drops, snapshot->drops);
    if (!snapshot->last_reload_successful) {
        SAY(table, "note: the last reload failed and changed nothing; 'dielbctl reload' says why");
        add_line(table, 0);
    }
}

static void end_cell(struct table *table, enum column column, size_t start, size_t width)
{
    struct cell cell = {table->texts.size - start, width};

    buffer_add(&table->cells, &cell, sizeof(cell));
    if (width > table->widths[column])
        table->widths[column] = width;
}

static void text_cell(struct table *table, enum column column, const char *text, const char *suffix)
{
    size_t start = table->texts.size;
    size_t width = escape_text(&table->texts, text);

    buffer_text(&table->texts, suffix);
    end_cell(table, column, start, width + strlen(suffix));
}

static void number_cell(struct table *table, enum column column, uint64_t value, const char *suffix)
{
    size_t start = table->texts.size;

    buffer_number(&table->texts, value);
    buffer_text(&table->texts, suffix);
    end_cell(table, column, start, table->texts.size - start);
}

static void fill_cells(struct table *table, const struct snapshot_service *service)
{
    table->texts.size = table->cells.size = 0;
    memset(table->widths, 0, sizeof(table->widths));
    for (enum column i = 0; i < COLUMN_COUNT; i++)
        text_cell(table, i, i != COLUMN_CPUS || service->mode == MODE_LOCAL ? titles[i] : "", "");
    for (size_t i = 0; i < service->die_count; i++) {
        const struct snapshot_die *die = &service->dies[i];

        text_cell(table, COLUMN_DIE, die->name, "");
        text_cell(table, COLUMN_CPUS, cpus_memo_text(table->cpus, i, die->local.cpus), "");
        text_cell(table, COLUMN_STATE, fields_state_name(die->state),
                  mark(table, die->by_hand & BY_HAND_DRAIN));
        number_cell(table, COLUMN_WEIGHT, die->weight, mark(table, die->by_hand & BY_HAND_WEIGHT));
        number_cell(table, COLUMN_PENDING, die->pending, "");
        number_cell(table, COLUMN_OPEN, die->connections, "");
        number_cell(table, COLUMN_TOTAL, die->connections_total, "");
    }
}

/* In its column, unless that would leave a few words to a line. */
static void add_reason(struct table *table, const char *reason, size_t column)
{
    size_t room = table->width > column ? table->width - column : 0;

    if (table->width && room < NARROWEST_REASON && room < strlen(reason)) {
        column = HANGING_INDENT;
        buffer_text(table->out, "\n");
        buffer_spaces(table->out, column);
    } else if (*reason) {
        buffer_spaces(table->out, INDENT);
    }
    add_wrapped(table, reason, column, column);
}

/* Takes a row's cells, whose texts begin at `*text`. */
static void add_row(struct table *table, const struct cell *cells, const char **text,
                    const char *reason)
{
    size_t column = 0;

    for (enum column i = 0; i < COLUMN_COUNT; i++) {
        size_t padding = table->widths[i] - cells[i].width;
        size_t before = i >= COLUMN_WEIGHT ? padding : 0;

        if (table->widths[i] == 0)
            continue;
        buffer_spaces(table->out, INDENT + before);
        buffer_add(table->out, *text, cells[i].size);
        buffer_spaces(table->out, padding - before);
        *text += cells[i].size;
        column += INDENT + table->widths[i];
    }
    add_reason(table, reason, column + INDENT);
}

/* The reason already speaks for a die's only target. */
static void add_failed_targets(struct table *table, const struct snapshot_die *die)
{
    for (size_t i = 0; die->target_count > 1 && i < die->target_count; i++) {
        const struct snapshot_target *target = &die->targets[i];

        if (!target->healthy) {
            SAY(table, "target ", endpoint_text(&target->endpoint).text,
                " is down: ", target->detail);
            add_line(table, HANGING_INDENT);
        }
    }
}

static void add_dies(struct table *table, const struct snapshot_service *service)
{
    const struct cell *cells;
    const char *text;

    fill_cells(table, service);
    cells = (const void *)table->cells.bytes;
    text = table->texts.bytes;
    add_row(table, cells, &text, "REASON");
    for (size_t i = 0; i < service->die_count; i++) {
        add_row(table, cells + (i + 1) * COLUMN_COUNT, &text, service->dies[i].reason);
        add_failed_targets(table, &service->dies[i]);
    }
}

static void add_service(struct table *table, const struct snapshot_service *service)
{
    buffer_text(table->out, "\n");
    SAY(table, service->name, ": ", fields_protocol_name(service->protocol));
    for (size_t i = 0; i < service->listen_count; i++)
        SAY(table, " ", endpoint_text(&service->listens[i]).text);
    SAY(table, ", mode ", config_mode_name(service->mode), ", policy ",
        config_policy_name(service->policy), mark(table, service->by_hand & BY_HAND_POLICY));
    if (service->mode == MODE_LOCAL)
        SAY(table, service->steering ? ", steer on" : ", steer off");
    if (service->bypassed)
        SAY(table, ", BYPASSED", mark(table, service->by_hand & BY_HAND_BYPASS));
    else if (!service->ready)
        SAY(table, ", NOT READY");
    add_line(table, 0);
    add_dies(table, service);
    add_counts(table, INDENT, "fallbacks: ", &fields_fallbacks, service->fallbacks);
    if (*service->note) {
        SAY(table, "note: ", service->note);
        add_line(table, INDENT);
    }
}

void report_table(struct buffer *out, const struct snapshot *snapshot, size_t width)
{
    struct table table = {.out = out, .width = width, .cpus = NEW(struct cpus_memo)};

    add_summary(&table, snapshot);
    for (size_t i = 0; i < snapshot->service_count; i++)
        add_service(&table, &snapshot->services[i]);
    if (table.marked)
        buffer_text(out, "\n* set by hand\n");
    free(table.cpus);
    buffer_free(&table.line);
    buffer_free(&table.texts);
    buffer_free(&table.cells);
}

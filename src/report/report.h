/* A snapshot, a flow or a trace record as text for people or as JSON. Each adds to `out`. */
#pragma once

#include "report/buffer.h"
#include "report/snapshot.h"

enum {
    REPORT_JSON_VERSION = 1
};

/* Long lines are wrapped at `width` columns; with 0 each die keeps to one line. */
void report_table(struct buffer *out, const struct snapshot *snapshot, size_t width);
void report_json(struct buffer *out, const struct snapshot *snapshot);

/* As JSON, the list is one document with a line per flow. */
void report_flows_begin(struct buffer *out, bool json);
void report_flow(struct buffer *out, const struct snapshot_flow *flow, bool json, bool first);
void report_flows_end(struct buffer *out, bool json);

/* One line. `time_ms` counts from the epoch. */
void report_trace(struct buffer *out, const struct snapshot_trace *trace, uint64_t time_ms,
                  bool json);

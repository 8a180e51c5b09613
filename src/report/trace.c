#include <time.h>

#include "config/config.h"
#include "report/emit.h"
#include "report/fields.h"
#include "report/report.h"

struct wording {
    const char *verdict, *reason, *meaning;
};

static struct wording word(const struct snapshot_trace *trace)
{
    const struct field_reasons *reasons =
        trace->verdict == TRACE_KIND_DROP ? &fields_drops : &fields_fallbacks;
    const char *verdict = trace->verdict == TRACE_KIND_DROP ? "drop" : "fallback";

    if (trace->verdict == TRACE_KIND_CHOICE)
        return (struct wording){
            "choice", trace->reason < POLICY_COUNT ? config_policy_name(trace->reason) : "unknown",
            ""};
    if (trace->reason >= reasons->count)
        return (struct wording){verdict, "unknown", ""};
    return (struct wording){verdict, reasons->names[trace->reason],
                            reasons->meanings[trace->reason]};
}

/* The kernel holds a weight's inverse, which has no tenths to give for a large one. */
static uint64_t weight_tenths(const struct snapshot_score *score)
{
    if (score->weight >= 100)
        return (uint64_t)(score->weight + 0.5) * 10;
    return (uint64_t)(score->weight * 10 + 0.5);
}

static void add_json(struct buffer *out, const struct snapshot_trace *trace, uint64_t time_ms)
{
    struct wording wording = word(trace);

    emit_open(out, NULL, "{");
    emit_decimal(out, "time", time_ms, 3);
    emit_string(out, "verdict", wording.verdict);
    emit_string(out, "reason", wording.reason);
    emit_string(out, "service", trace->service);
    emit_string(out, "die", trace->die);
    emit_string(out, "protocol", fields_protocol_name(trace->protocol));
    emit_endpoint(out, "client", &trace->client);
    emit_endpoint(out, "listen", &trace->listen);
    emit_open(out, "scores", "[");
    for (size_t i = 0; i < trace->score_count; i++) {
        emit_open(out, NULL, "{");
        emit_string(out, "die", trace->scores[i].die);
        emit_number(out, "pending", trace->scores[i].pending);
        emit_number(out, "connections", trace->scores[i].connections);
        emit_decimal(out, "weight", weight_tenths(&trace->scores[i]), 1);
        emit_flag(out, "capped", trace->scores[i].capped);
        emit_close(out, "},");
    }
    emit_close(out, "]}\n");
}

static void add_time(struct buffer *out, uint64_t time_ms)
{
    time_t seconds = (time_t)(time_ms / 1000);
    struct tm local;
    char text[16];

    buffer_add(out, text, strftime(text, sizeof(text), "%T", localtime_r(&seconds, &local)));
    /* A leading 1 keeps the zeros, and the point takes its place. */
    buffer_number(out, 1000 + time_ms % 1000);
    out->bytes[out->size - 4] = '.';
}

static void add_word(struct buffer *out, const char *before, const char *text)
{
    if (*text) {
        buffer_text(out, before);
        escape_text(out, text);
    }
}

static void add_score(struct buffer *out, const struct snapshot_score *score)
{
    add_word(out, " ", score->die);
    buffer_text(out, "(p");
    buffer_number(out, score->pending);
    buffer_text(out, " c");
    buffer_number(out, score->connections);
    buffer_text(out, " w");
    buffer_decimal(out, weight_tenths(score), 1);
    buffer_text(out, score->capped ? " capped)" : ")");
}

static void add_text(struct buffer *out, const struct snapshot_trace *trace, uint64_t time_ms)
{
    struct wording wording = word(trace);

    add_time(out, time_ms);
    add_word(out, " ", *trace->service ? trace->service : "-");
    add_word(out, " ", trace->client.address.family ? endpoint_text(&trace->client).text : "-");
    add_word(out, " > ", trace->listen.address.family ? endpoint_text(&trace->listen).text : "-");
    add_word(out, " die ", trace->die);
    add_word(out, " ", trace->verdict == TRACE_KIND_CHOICE ? "by" : wording.verdict);
    add_word(out, " ", wording.reason);
    add_word(out, ": ", wording.meaning);
    buffer_text(out, trace->score_count ? ":" : "");
    for (size_t i = 0; i < trace->score_count; i++)
        add_score(out, &trace->scores[i]);
    buffer_text(out, "\n");
}

void report_trace(struct buffer *out, const struct snapshot_trace *trace, uint64_t time_ms,
                  bool json)
{
    (json ? add_json : add_text)(out, trace, time_ms);
}

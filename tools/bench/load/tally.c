#include "tally.h"

#include "base/memory.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

size_t tally_die(struct tally *tally, const char *line)
{
    size_t length = strcspn(line, "\r\n");

    for (size_t i = 0; i < tally->die_count; i++)
        if (strncmp(tally->dies[i].name, line, length) == 0 && !tally->dies[i].name[length])
            return i;
    APPEND(tally->dies, tally->die_count)->name = memcpy(NEW_ARRAY(char, length + 1), line, length);
    return tally->die_count - 1;
}

void tally_page(struct tally *tally, double seconds, enum failure failure)
{
    *APPEND(tally->page_s, tally->page_count) = (float)seconds;
    tally->failures[failure]++;
}

static int compare_times(const void *left, const void *right)
{
    float a = *(const float *)left;
    float b = *(const float *)right;

    return (a > b) - (a < b);
}

static json_t *latency_json(struct tally *tally)
{
    static const struct {
        const char *name;
        double share;
    } ranks[] = {{"p50", 0.5},  {"p90", 0.9},    {"p95", 0.95},
                 {"p99", 0.99}, {"p999", 0.999}, {"max", 1}};
    json_t *json = json_object();
    double count = (double)tally->page_count;
    double sum = 0;

    if (!tally->page_count)
        return json;
    qsort(tally->page_s, tally->page_count, sizeof(float), compare_times);
    for (size_t i = 0; i < tally->page_count; i++)
        sum += tally->page_s[i];
    json_object_set_new(json, "mean", json_real(1e3 * sum / count));
    for (size_t i = 0; i < COUNT_OF(ranks); i++)
        json_object_set_new(
            json, ranks[i].name,
            json_real(1e3 * tally->page_s[(size_t)ceil(ranks[i].share * count) - 1]));
    return json;
}

static json_t *errors_json(const struct tally *tally)
{
    static const char *const names[FAILURE_COUNT] = {
        [FAILURE_REFUSED] = "refused", [FAILURE_RESET] = "reset",   [FAILURE_CLOSED] = "closed",
        [FAILURE_TIMEOUT] = "timeout", [FAILURE_STATUS] = "status", [FAILURE_PROTOCOL] = "protocol",
        [FAILURE_LOCAL] = "local",
    };
    json_t *json = json_object();

    for (int i = FAILURE_NONE + 1; i < FAILURE_COUNT; i++)
        if (tally->failures[i])
            json_object_set_new(json, names[i], json_integer((json_int_t)tally->failures[i]));
    return json;
}

static json_t *dies_json(const struct tally *tally)
{
    json_t *json = json_object();

    for (size_t i = 0; i < tally->die_count; i++) {
        const struct tally_die *die = &tally->dies[i];

        json_object_set_new(json, die->name,
                            json_pack("{sI sI sf}", "connections", (json_int_t)die->connections,
                                      "requests", (json_int_t)die->requests, "work_seconds",
                                      die->work_s));
    }
    return json;
}

void tally_print(struct tally *tally, double seconds)
{
    json_t *json = json_pack(
        "{sf sI sI sI sI sI so sI sf so so}", "seconds", seconds, "connections",
        (json_int_t)tally->connections, "pages", (json_int_t)tally->page_count, "requests",
        (json_int_t)tally->requests, "bytes", (json_int_t)tally->bytes, "failed",
        (json_int_t)(tally->page_count - tally->failures[FAILURE_NONE]), "errors",
        errors_json(tally), "moves", (json_int_t)tally->moves, "worst_lag_ms",
        1e3 * tally->worst_lag_s, "latency_ms", latency_json(tally), "dies", dies_json(tally));

    json_dumpf(json, stdout, JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(json);
}

void tally_free(struct tally *tally)
{
    for (size_t i = 0; i < tally->die_count; i++)
        free(tally->dies[i].name);
    free(tally->dies);
    free(tally->page_s);
}

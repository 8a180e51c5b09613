#include "ctl/top_model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* Long enough for a quiet die to have percentiles, and short enough to show a change. */
static const double response_half_life_seconds = 1;

const char *top_model_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

/* A set of counters stands for their sum. */
static double number(const json_t *value)
{
    const char *key;
    json_t *member;
    double sum = 0;

    if (!json_is_object(value))
        return json_is_number(value) ? json_number_value(value) : NAN;
    json_object_foreach((json_t *)value, key, member)
        sum += json_number_value(member);
    return sum;
}

/* Counters start again from 0 after an unload. */
static double increase(const json_t *now, const json_t *before)
{
    double difference = number(now) - number(before);

    return difference >= 0 ? difference : NAN;
}

static double rate(const json_t *now, const json_t *before, const char *key, double seconds)
{
    return increase(json_object_get(now, key), json_object_get(before, key)) / seconds;
}

/* Seconds within which `share` of the answers came; NAN if there are none. */
static double percentile(const double responses[RESPONSE_BUCKETS], double share)
{
    double rank = 0, lower = 0;

    for (int i = 0; i < RESPONSE_BUCKETS; i++)
        rank += responses[i];
    if (rank < 0.25)
        return NAN;
    rank *= share;
    for (int i = 0; i + 1 < RESPONSE_BUCKETS; i++) {
        double upper = ldexp(RESPONSE_BUCKET_NS * 1e-9, i);

        if (responses[i] >= rank)
            return lower + (upper - lower) * rank / responses[i];
        rank -= responses[i];
        lower = upper;
    }
    return lower;
}

static void update_responses(struct top_die *die, const struct top_die *before, double seconds)
{
    const json_t *counts = json_object_get(die->status, "responses");
    const json_t *old_counts = json_object_get(before->status, "responses");
    double kept = exp2(-seconds / response_half_life_seconds);

    for (size_t i = 0; i < RESPONSE_BUCKETS; i++)
        die->responses[i] =
            before->responses[i] * kept +
            fmax(increase(json_array_get(counts, i), json_array_get(old_counts, i)), 0);
    die->now[TOP_P50] = percentile(die->responses, 0.5);
    die->now[TOP_P99] = percentile(die->responses, 0.99);
}

static void update_die(struct top_die *die, const struct top_die *before, double seconds)
{
    const json_t *status = die->status;

    die->now[TOP_REQUEST_RATE] = rate(status, before->status, "requests_total", seconds);
    die->now[TOP_CONNECTION_RATE] = rate(status, before->status, "connections_total", seconds);
    die->now[TOP_BIT_RATE_IN] = 8 * rate(status, before->status, "bytes_in_total", seconds);
    die->now[TOP_BIT_RATE_OUT] = 8 * rate(status, before->status, "bytes_out_total", seconds);
    die->now[TOP_PENDING] = number(json_object_get(status, "pending"));
    die->now[TOP_CPU_USE] = number(json_object_get(status, "cpu_use"));
    die->now[TOP_WEIGHT] = number(json_object_get(status, "weight"));
    die->now[TOP_CONNECTIONS] = number(json_object_get(status, "connections"));
    update_responses(die, before, seconds);
    for (size_t i = 0; i < TOP_CHARTED; i++) {
        die->history[i][0] = (float)die->now[i];
        memcpy(&die->history[i][1], before->history[i], (TOP_HISTORY - 1) * sizeof(float));
    }
}

static bool are_namesakes(const json_t *one, const json_t *other)
{
    return json_equal(json_object_get(one, "name"), json_object_get(other, "name"));
}

/* The searches begin at `likely`, since mostly nothing has moved. */
static const struct top_die *find_die(const struct top_service *before, const struct top_die *die,
                                      size_t likely)
{
    static const struct top_die new_die;

    for (size_t i = likely; i < likely + before->die_count; i++)
        if (are_namesakes(before->dies[i % before->die_count].status, die->status))
            return &before->dies[i % before->die_count];
    return &new_die;
}

static const struct top_service *find_service(const struct top_model *before, const json_t *status,
                                              size_t likely)
{
    static const struct top_service new_service;

    for (size_t i = likely; i < likely + before->service_count; i++)
        if (are_namesakes(before->services[i % before->service_count].status, status))
            return &before->services[i % before->service_count];
    return &new_service;
}

static void update_service(struct top_service *service, const struct top_service *before,
                           double seconds)
{
    const json_t *dies = json_object_get(service->status, "dies");
    const json_t *removed = json_object_get(service->status, "removed_dies");
    size_t listed = json_array_size(dies);

    service->fallback_rate = rate(service->status, before->status, "fallbacks", seconds);
    service->die_count = listed + json_array_size(removed);
    service->dies = NEW_ARRAY(struct top_die, service->die_count);
    for (size_t i = 0; i < service->die_count; i++) {
        struct top_die *die = &service->dies[i];

        die->status = i < listed ? json_array_get(dies, i) : json_array_get(removed, i - listed);
        update_die(die, find_die(before, die, i), seconds);
    }
}

void top_model_update(struct top_model *model, json_t *status, uint64_t time_ms)
{
    const json_t *services = json_object_get(status, "services");
    double seconds = fmax((double)(time_ms - model->time_ms), 1) / 1000;
    struct top_model before = *model;

    model->status = status;
    model->time_ms = time_ms;
    model->drop_rate = rate(status, before.status, "drops", seconds);
    model->service_count = json_array_size(services);
    model->services = NEW_ARRAY(struct top_service, model->service_count);
    for (size_t i = 0; i < model->service_count; i++) {
        const json_t *service = json_array_get(services, i);

        model->services[i].status = service;
        update_service(&model->services[i], find_service(&before, service, i), seconds);
    }
    top_model_free(&before);
}

void top_model_free(struct top_model *model)
{
    for (size_t i = 0; i < model->service_count; i++)
        free(model->services[i].dies);
    free(model->services);
    json_decref(model->status);
    *model = (struct top_model){0};
}

/* A seeded simulation of one service: clients, the kernel's choice, and dies with worker pools. */
#pragma once

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "policy/weights.h"

enum {
    MODEL_DIES = 16,
    MODEL_WORKERS = 4,
    MODEL_IN_FLIGHT = 1 << 14,
    MODEL_BURST = 4,
    MODEL_TIMEOUT_MS = 2000,
};

#define MODEL_WORK_MS 8.0
#define MODEL_INSTANT_MS 0.2

enum conduct {
    SERVES,
    ANSWERS_503,
    RESETS,
    NEVER_ANSWERS
};

struct model_die {
    double speed;
    enum conduct conduct;
    double free_at_ms[MODEL_WORKERS];
    double tokens;
    unsigned chosen; /* in the last run */
};

struct request {
    double end_ms, start_ms;
    size_t die;
    enum conduct conduct;
};

struct model {
    size_t count, rotation;
    struct model_die dies[MODEL_DIES];
    struct weights_die policy[MODEL_DIES];
    struct weights_state states[MODEL_DIES];
    double per_second; /* open load */
    size_t clients;    /* closed load: each asks again when answered */
    double dawdlers;   /* the part of the clients that take 0.4 to 2 s to send their request */
    double now_ms;
    unsigned short seed[3];
    struct request heap[MODEL_IN_FLIGHT];
    size_t in_flight;
    /* Of the last run. */
    unsigned choices, ended, by_ms[MODEL_TIMEOUT_MS + 1];
    double least_weight[MODEL_DIES], mean_weight[MODEL_DIES], greatest_share;
};

static inline void model_start(struct model *model, unsigned seed, size_t count,
                               const double *speeds)
{
    memset(model, 0, sizeof(*model));
    model->count = count;
    model->now_ms = 1000;
    model->seed[2] = (unsigned short)(seed + 1);
    for (size_t i = 0; i < count; i++) {
        model->dies[i].speed = speeds ? speeds[i] : 1;
        model->policy[i].input =
            (struct weights_input){.weight = -1, .agent_percent = 100, .available = true};
        model->policy[i].state = &model->states[i];
    }
}

/* As a part of what the dies can serve at their present speeds. */
static inline void model_load(struct model *model, double load)
{
    model->per_second = 0;
    for (size_t i = 0; i < model->count; i++)
        model->per_second += load * model->dies[i].speed * MODEL_WORKERS * 1000 / MODEL_WORK_MS;
}

static inline double model_exponential(struct model *model)
{
    return -log(1 - erand48(model->seed));
}

/* Log-normal, with a mean of 1 and a sigma of 0.8. */
static inline double model_work(struct model *model)
{
    double radius = sqrt(2 * model_exponential(model));

    return exp(0.8 * radius * cos(2 * M_PI * erand48(model->seed)) - 0.32);
}

static inline size_t model_choose(struct model *model)
{
    size_t best = 0;
    double best_score = INFINITY;

    model->rotation++;
    for (size_t n = 0; n < model->count; n++) {
        size_t i = (model->rotation + n) % model->count;
        const struct weights_output *output = &model->policy[i].output;
        struct model_die *die = &model->dies[i];

        die->tokens = fmin(die->tokens + (double)output->cap / WEIGHTS_WHOLE_SHARE, MODEL_BURST);
        if (!output->kernel)
            continue;

        double score =
            (model->policy[i].input.pending + 1.0) / output->kernel + (die->tokens < 1 ? 1e6 : 0);
        if (score < best_score) {
            best_score = score;
            best = i;
        }
    }
    model->dies[best].tokens = fmax(model->dies[best].tokens - 1, 0);
    return best;
}

static inline double model_serve(struct model *model, struct model_die *die)
{
    double *worker = die->free_at_ms;

    if (die->conduct == NEVER_ANSWERS)
        return model->now_ms + MODEL_TIMEOUT_MS;
    if (model->dawdlers > 0 && erand48(model->seed) < model->dawdlers)
        return model->now_ms + 400 + 1600 * erand48(model->seed);
    if (die->conduct != SERVES)
        return model->now_ms + MODEL_INSTANT_MS * model_work(model);
    for (size_t i = 1; i < MODEL_WORKERS; i++)
        if (die->free_at_ms[i] < *worker)
            worker = &die->free_at_ms[i];
    *worker = fmax(*worker, model->now_ms) + MODEL_WORK_MS * model_work(model) / die->speed;
    return *worker;
}

static inline void model_ask(struct model *model)
{
    size_t chosen = model_choose(model);
    struct model_die *die = &model->dies[chosen];
    struct request request = {model_serve(model, die), model->now_ms, chosen, die->conduct};
    size_t at = model->in_flight++;

    if (at == MODEL_IN_FLIGHT)
        abort();
    for (; at && model->heap[(at - 1) / 2].end_ms > request.end_ms; at = (at - 1) / 2)
        model->heap[at] = model->heap[(at - 1) / 2];
    model->heap[at] = request;
    model->choices++;
    die->chosen++;
    model->policy[chosen].input.pending++;
    model->policy[chosen].input.totals.connections++;
    model->policy[chosen].input.totals.requests++;
}

static inline struct request model_take_earliest(struct model *model)
{
    struct request earliest = model->heap[0];
    struct request last = model->heap[--model->in_flight];
    size_t at = 0;

    for (size_t child = 1; child < model->in_flight; at = child, child = 2 * at + 1) {
        child += child + 1 < model->in_flight &&
                 model->heap[child + 1].end_ms < model->heap[child].end_ms;
        if (model->heap[child].end_ms >= last.end_ms)
            break;
        model->heap[at] = model->heap[child];
    }
    model->heap[at] = last;
    return earliest;
}

static inline void model_count_answer(struct weights_totals *totals, double ms)
{
    double bucket = floor(log2(ms * 1e6 / RESPONSE_BUCKET_NS)) + 1;

    totals->responses[(size_t)fmin(fmax(bucket, 0), RESPONSE_BUCKETS - 1)]++;
    totals->response_ns += (uint64_t)(ms * 1e6);
}

static inline void model_end_request(struct model *model)
{
    struct request request = model_take_earliest(model);
    struct weights_input *input = &model->policy[request.die].input;
    double ms = request.end_ms - request.start_ms;

    model->now_ms = request.end_ms;
    model->ended++;
    model->by_ms[(size_t)fmin(ms, MODEL_TIMEOUT_MS)]++;
    input->pending--;
    input->totals.resets += request.conduct == RESETS;
    if (request.conduct == SERVES || request.conduct == ANSWERS_503)
        model_count_answer(&input->totals, ms);
}

static inline void model_tick(struct model *model)
{
    double end_ms = model->now_ms + WEIGHTS_TICK_MS;

    weights_update(model->policy, model->count, 5000, (uint64_t)model->now_ms);
    for (;;) {
        while (model->in_flight < model->clients)
            model_ask(model);

        double next_ms = model->per_second > 0
                             ? model->now_ms + model_exponential(model) * 1000 / model->per_second
                             : INFINITY;
        if (model->in_flight && model->heap[0].end_ms < fmin(next_ms, end_ms)) {
            model_end_request(model);
        } else if (next_ms < end_ms) {
            model->now_ms = next_ms;
            model_ask(model);
        } else {
            break;
        }
    }
    model->now_ms = end_ms;
}

/* 1 is an even share. */
static inline double model_share(const struct model *model, size_t die)
{
    return (double)model->dies[die].chosen * (double)model->count / model->choices;
}

static inline void model_run(struct model *model, unsigned seconds)
{
    unsigned ticks = seconds * 1000 / WEIGHTS_TICK_MS;

    model->choices = model->ended = 0;
    model->greatest_share = 0;
    memset(model->by_ms, 0, sizeof(model->by_ms));
    for (size_t i = 0; i < model->count; i++) {
        model->dies[i].chosen = 0;
        model->least_weight[i] = INFINITY;
        model->mean_weight[i] = 0;
    }
    while (ticks--) {
        model_tick(model);
        for (size_t i = 0; i < model->count; i++) {
            double weight = model->policy[i].output.shown;

            model->least_weight[i] = fmin(model->least_weight[i], weight);
            model->mean_weight[i] += weight * WEIGHTS_TICK_MS / 1000 / seconds;
        }
    }
    for (size_t i = 0; model->choices && i < model->count; i++)
        model->greatest_share = fmax(model->greatest_share, model_share(model, i));
}

static inline double model_p99_ms(const struct model *model)
{
    size_t ms = 0;

    for (double count = 0; count < 0.99 * model->ended; ms++)
        count += model->by_ms[ms];
    return (double)ms;
}

#include "policy/evidence.h"

#include <math.h>
#include <sys/param.h>

/* Sums fade quickly where there is plenty of traffic, and slowly where there is little. */
#define SHORTEST_MEMORY_MS 700.0F
#define LONGEST_MEMORY_MS 4000.0F
#define ENOUGH_ANSWERS 80.0F
#define MEAN_MEMORY_MS 1000.0F
#define BEST_LATENCY_MEMORY_MS 120000.0F
#define ANSWERS_FOR_BEST_LATENCY 8.0F
#define NEGLIGIBLE 1e-4F

enum {
    FORGET_AFTER_MS = 30000,
    LONGEST_GAP_MS = 10000,
    PAGES_FOR_A_SHARE = 256,
};

static float since(uint64_t now, uint64_t before)
{
    return now > before ? (float)(now - before) : 0;
}

static float kept(float elapsed_ms, float memory_ms)
{
    return memory_ms / (memory_ms + elapsed_ms);
}

/* Ends at exactly 0, before the slow arithmetic of subnormal numbers. */
static float fade(float sum, float keep, float added)
{
    sum = sum * keep + added;
    return sum < NEGLIGIBLE ? 0 : sum;
}

static float follow(float mean, float keep, float reading)
{
    return fade(mean, keep, reading * (1 - keep));
}

void evidence_forget(struct weights_state *state)
{
    state->active_ms = 0;
    state->answers = state->waited_ms = state->stalled_ms = state->in_service = 0;
    state->connections = state->resets = state->failed_checks = 0;
    state->last_latency_ms = state->best_latency_ms = 0;
    state->cap_lifted = false;
}

/* A die that never answers reports no response time, so its requests' wait is counted instead. */
static float time_waited(struct weights_state *state, const struct weights_input *input,
                         float elapsed_ms)
{
    if (input->totals.answers <= state->totals.answers) {
        float stalled_ms = (float)MIN(state->pending, input->pending) * elapsed_ms;

        state->stalled_ms = input->pending ? state->stalled_ms + stalled_ms : 0;
        return stalled_ms;
    }

    float reported_ms = since(input->totals.response_ns, state->totals.response_ns) / 1e6F;
    float counted_ms = state->stalled_ms;

    state->last_latency_ms = reported_ms / since(input->totals.answers, state->totals.answers);
    state->stalled_ms = 0;
    return MAX(reported_ms - counted_ms, 0);
}

static void track_best_latency(struct weights_state *state, float elapsed_ms)
{
    if (state->answers < ANSWERS_FOR_BEST_LATENCY)
        return;

    float latency_ms = state->waited_ms / state->answers;
    float ceiling_ms = state->best_latency_ms / kept(elapsed_ms, BEST_LATENCY_MEMORY_MS);

    state->best_latency_ms = ceiling_ms > 0 ? MIN(ceiling_ms, latency_ms) : latency_ms;
}

static void gather_traffic(struct weights_state *state, const struct weights_input *input,
                           float elapsed_ms)
{
    const struct weights_totals *now = &input->totals;
    const struct weights_totals *before = &state->totals;
    float answers = since(now->answers, before->answers);
    float connections = since(now->connections, before->connections);
    float waited_ms = time_waited(state, input, elapsed_ms);
    float filling_ms = elapsed_ms * ENOUGH_ANSWERS / MAX(answers, 0.01F);
    float keep = kept(elapsed_ms, MIN(MAX(filling_ms, SHORTEST_MEMORY_MS), LONGEST_MEMORY_MS));
    float keep_mean = kept(elapsed_ms, MEAN_MEMORY_MS);

    state->answers = fade(state->answers, keep, answers);
    state->waited_ms = fade(state->waited_ms, keep, waited_ms);
    state->connections = fade(state->connections, keep_mean, connections);
    state->resets = fade(state->resets, keep_mean, since(now->resets, before->resets));
    state->failed_checks =
        fade(state->failed_checks, keep_mean, since(now->failed_checks, before->failed_checks));
    state->in_service = follow(state->in_service, keep_mean, waited_ms / elapsed_ms);
    track_best_latency(state, elapsed_ms);
}

static void gather_local(struct weights_state *state, const struct weights_input *input,
                         float elapsed_ms)
{
    const struct weights_totals *now = &input->totals;
    const struct weights_totals *before = &state->totals;
    float keep = kept(elapsed_ms, MEAN_MEMORY_MS);
    float busy_ms = since(now->busy_ns, before->busy_ns) / 1e6F;
    float remote = since(now->remote_pages, before->remote_pages);
    float pages = remote + since(now->local_pages, before->local_pages);

    /* Up to ten ticks' worth, as the caller may read the CPUs less often than it calls. */
    if (input->cpu_count)
        state->cpu_use =
            follow(state->cpu_use, keep, MIN(busy_ms / elapsed_ms / (float)input->cpu_count, 10));
    state->accept_queue = follow(state->accept_queue, keep, (float)input->accept_queue);
    state->remote_share =
        follow(state->remote_share, keep, pages >= PAGES_FOR_A_SHARE ? remote / pages : 0);
}

static bool is_active(const struct weights_state *state, const struct weights_input *input)
{
    const struct weights_totals *now = &input->totals;
    const struct weights_totals *before = &state->totals;

    return input->pending || now->answers > before->answers ||
           now->connections > before->connections || now->resets > before->resets ||
           now->failed_checks > before->failed_checks;
}

void evidence_gather(struct weights_state *state, const struct weights_input *input,
                     uint64_t now_ms)
{
    if (now_ms == state->updated_ms)
        return;
    /* After a gap, or the first time, the totals only mark where counting starts. */
    if (state->updated_ms && now_ms - state->updated_ms <= LONGEST_GAP_MS) {
        float elapsed_ms = since(now_ms, state->updated_ms);

        if (is_active(state, input))
            state->active_ms = now_ms;
        else if (state->active_ms && now_ms - state->active_ms > FORGET_AFTER_MS)
            evidence_forget(state);
        if (state->active_ms)
            gather_traffic(state, input, elapsed_ms);
        if (input->cpu_count || input->accept_queue || state->accept_queue > 0)
            gather_local(state, input, elapsed_ms);
    }
    state->totals = input->totals;
    state->pending = input->pending;
    state->updated_ms = now_ms;
}

float evidence_reset_share(const struct weights_state *state)
{
    /* The added connections keep one reset in a trickle from counting for much. */
    return state->resets / (MAX(state->connections, state->resets) + 2);
}

struct penalties evidence_penalties(const struct weights_state *state, uint32_t cpu_count)
{
    float served = 1 - evidence_reset_share(state);
    float overload = MIN(MAX(state->cpu_use - 0.9F, 0), 0.1F) / 0.1F;
    /* The part of the queue that our own requests can't explain came by another way. */
    float foreign = MAX(state->accept_queue - state->in_service, 0);

    return (struct penalties){
        .resets = served * served,
        .failed_checks = 1 / (1 + 0.5F * state->failed_checks),
        .cpu_use = 1 - 0.2F * overload,
        .accept_queue = 1 / (1 + foreign / (state->in_service + (float)MAX(cpu_count, 1))),
        .remote_memory = 1 - 0.15F * state->remote_share,
    };
}

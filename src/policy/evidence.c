#include "policy/evidence.h"

#include <string.h>
#include <sys/param.h>

/* Sums fade quickly where there is plenty of traffic, and slowly where there is little. */
#define SHORTEST_MEMORY_MS 700.0F
#define STARVED_MEMORY_MS 3000.0F /* of a die that gets little while its service is busy */
#define LONGEST_MEMORY_MS 15000.0F
#define ENOUGH_ANSWERS 80.0F
#define MEAN_MEMORY_MS 1000.0F
#define BEST_LATENCY_MEMORY_MS 120000.0F
#define ANSWERS_FOR_BEST_LATENCY 8.0F
#define FREE_RESETS 2.0F /* a server rightly hangs up on some clients */
#define NEGLIGIBLE 1e-4F

enum {
    FORGET_AFTER_MS = 30000,
    FIRST_RETRY_MS = 2000,
    LONGEST_RETRY_MS = 10000,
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
    memset(state->responses, 0, sizeof(state->responses));
    state->active_ms = state->silent_since_ms = state->retry_after_ms = 0;
    state->answers = state->waited_ms = state->unanswered = state->in_service = 0;
    state->crowd = state->newcomers = state->connections = state->resets = state->failed_checks = 0;
    state->last_latency_ms = state->best_latency_ms = 0;
    state->cap_lifted = false;
}

static float new_answers(const struct weights_die *die, unsigned buckets)
{
    float answers = 0;

    for (unsigned i = 0; i < buckets; i++)
        answers += since(die->input.totals.responses[i], die->state->totals.responses[i]);
    return answers;
}

static float new_requests(const struct weights_die *die)
{
    return since(die->input.totals.requests, die->state->totals.requests);
}

static float new_connections(const struct weights_die *die)
{
    return since(die->input.totals.connections, die->state->totals.connections);
}

static float count_newcomers(const struct weights_die *die)
{
    return MIN(new_requests(die), new_connections(die));
}

/*
 * A die that never answers reports no response time, so its silence is followed instead. Each new
 * connection that it leaves waiting puts off its next trial, by longer as the silence lasts.
 */
static void follow_silence(const struct weights_die *die, uint64_t now_ms)
{
    struct weights_state *state = die->state;
    bool answered = new_answers(die, RESPONSE_BUCKETS - die->output.outlier_buckets) > 0;
    float newcomers = answered ? new_requests(die) : count_newcomers(die);

    if (answered || !state->silent_since_ms) {
        state->silent_since_ms = now_ms;
        state->unanswered = 0;
    }

    uint64_t silent_ms = now_ms - state->silent_since_ms;

    state->unanswered += newcomers;
    /* What stops being pending this soon was given up by its client, or had a small answer. */
    if (silent_ms <= EVIDENCE_LEAST_STALL_MS)
        state->unanswered = MIN(state->unanswered, (float)die->input.pending);
    if (state->unanswered <= 0)
        state->silent_since_ms = 0;
    else if (newcomers > 0)
        state->retry_after_ms = silent_ms + MIN(FIRST_RETRY_MS + silent_ms, LONGEST_RETRY_MS);
}

static void track_best_latency(const struct weights_die *die, float elapsed_ms)
{
    struct weights_state *state = die->state;
    float latency_ms = die->output.times.typical_ms;
    float ceiling_ms = state->best_latency_ms / kept(elapsed_ms, BEST_LATENCY_MEMORY_MS);

    if (MIN(die->output.times.answers, state->answers) >= ANSWERS_FOR_BEST_LATENCY)
        state->best_latency_ms = ceiling_ms > 0 ? MIN(ceiling_ms, latency_ms) : latency_ms;
}

static float memory_ms(float answers, float elapsed_ms, float least_ms, float most_ms)
{
    return MIN(MAX(elapsed_ms * ENOUGH_ANSWERS / MAX(answers, 0.01F), least_ms), most_ms);
}

/* `even_answers` is what each die would have had of the service's new answers. */
static void gather_traffic(const struct weights_die *die, float even_answers, float elapsed_ms)
{
    struct weights_state *state = die->state;
    const struct weights_totals *now = &die->input.totals;
    const struct weights_totals *before = &state->totals;
    float answers = new_answers(die, RESPONSE_BUCKETS);
    float waited_ms = since(now->response_ns, before->response_ns) / 1e6F;
    float longest_ms = memory_ms(even_answers, elapsed_ms, STARVED_MEMORY_MS, LONGEST_MEMORY_MS);
    float keep = kept(elapsed_ms, memory_ms(answers, elapsed_ms, SHORTEST_MEMORY_MS, longest_ms));
    float keep_mean = kept(elapsed_ms, MEAN_MEMORY_MS);

    track_best_latency(die, elapsed_ms);
    if (answers > 0)
        state->last_latency_ms = waited_ms / answers;
    for (unsigned i = 0; i < RESPONSE_BUCKETS; i++)
        state->responses[i] =
            fade(state->responses[i], keep, since(now->responses[i], before->responses[i]));
    state->answers = fade(state->answers, keep, answers);
    state->waited_ms = fade(state->waited_ms, keep, waited_ms);
    state->crowd = fade(state->crowd, keep, answers * (float)die->input.pending);
    state->newcomers = fade(state->newcomers, keep, count_newcomers(die));
    state->connections = fade(state->connections, keep_mean, new_connections(die));
    state->resets = fade(state->resets, keep_mean, since(now->resets, before->resets));
    state->failed_checks =
        fade(state->failed_checks, keep_mean, since(now->failed_checks, before->failed_checks));
    state->in_service = follow(state->in_service, keep_mean, waited_ms / elapsed_ms);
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

    return input->pending || now->response_ns > before->response_ns ||
           now->connections > before->connections || now->resets > before->resets ||
           now->failed_checks > before->failed_checks;
}

static void gather_die(const struct weights_die *die, float even_answers, uint64_t now_ms)
{
    struct weights_state *state = die->state;
    const struct weights_input *input = &die->input;

    if (now_ms == state->updated_ms)
        return;
    /* After a gap, or the first time, the totals only mark where counting starts. */
    if (state->updated_ms && now_ms - state->updated_ms <= LONGEST_GAP_MS) {
        float elapsed_ms = since(now_ms, state->updated_ms);

        if (is_active(state, input))
            state->active_ms = now_ms;
        else if (state->active_ms && now_ms - state->active_ms > FORGET_AFTER_MS)
            evidence_forget(state);
        if (state->active_ms) {
            gather_traffic(die, even_answers, elapsed_ms);
            follow_silence(die, now_ms);
        }
        if (input->cpu_count || input->accept_queue || state->accept_queue > 0)
            gather_local(state, input, elapsed_ms);
    }
    state->totals = input->totals;
    state->updated_ms = now_ms;
}

void evidence_gather(struct weights_die *dies, size_t count, uint64_t now_ms)
{
    float answers = 0;

    for (size_t i = 0; i < count; i++)
        answers += new_answers(&dies[i], RESPONSE_BUCKETS);
    for (size_t i = 0; i < count; i++)
        gather_die(&dies[i], answers / (float)count, now_ms);
}

float evidence_reset_share(const struct weights_state *state)
{
    return MAX(state->resets - FREE_RESETS, 0) / MAX(MAX(state->connections, state->resets), 1);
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

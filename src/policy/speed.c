#include "policy/speed.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "dielb/terms.h"
#include "policy/evidence.h"
#include "policy/times.h"

/*
 * With no queues, response time is inverse to speed. With full ones, it also follows the weight,
 * which hides half of a difference. This power is right in between.
 */
#define LATENCY_POWER 1.4F
#define CAUTION_ONCE_SLOW 0.6F
#define NEARLY_FASTEST 0.9F
#define SLOWEST (1.0F / 16)

/* An answer far slower than the usual die's slow ones is taken for a long poll or a slow client. */
#define SLOW_QUANTILE 0.9F
#define OUTLIER_FACTOR 16.0F
#define LEAST_OUTLIER_MS 64.0F

/* A die has stalled when it leaves several requests without an ordinary answer, for long. */
#define STALLED_REQUESTS 4.0F
#define STALLED_PER_MISS 8.0F /* more, for each that usually goes without one */
#define STALL_FACTOR 4.0F     /* times the usual die's slow answers */

/* An answer this many times quicker than the others' at their best is probably an error. */
#define PLAUSIBLE_LEAD 8.0F
#define IMPLAUSIBLE_LEAD 2.0F /* what such a die is credited with */
#define QUEUEING 3.0F         /* times a die's best response time */
#define WORKING 0.4F          /* mean requests in service */

struct samples {
    struct sample {
        float value;
        const struct weights_die *die;
    } items[MAX_DIES_PER_SERVICE];
    size_t count;
};

/* Medians over the available dies that have answered; 0 if there are none. */
struct usual {
    const struct weights_die *die; /* the one whose typical time is the median */
    float latency_ms, slow_ms;
    float answers, newcomers;        /* sums */
    float best_low_ms, best_high_ms; /* the two middle values, which differ in an even count */
    size_t measured, queueing;
    bool any_answers; /* some measured die is not in a long silence */
};

static void add_sample(struct samples *samples, float value, const struct weights_die *die)
{
    samples->items[samples->count++] = (struct sample){value, die};
}

static int compare_samples(const void *left, const void *right)
{
    float a = ((const struct sample *)left)->value;
    float b = ((const struct sample *)right)->value;

    return (a > b) - (a < b);
}

static struct sample lower_median(struct samples *samples)
{
    if (!samples->count)
        return (struct sample){0};
    qsort(samples->items, samples->count, sizeof(struct sample), compare_samples);
    return samples->items[(samples->count - 1) / 2];
}

static bool is_measured(const struct weights_die *die)
{
    return die->input.available && times_are_known(&die->output.times);
}

/* Returns the time of the usual die's slow answers. */
static float summarize_times(struct weights_die *dies, size_t count)
{
    struct samples slow;

    slow.count = 0;
    for (const struct weights_die *die = dies; die < dies + count; die++) {
        if (die->input.available && die->state->answers >= 1)
            add_sample(&slow, times_quantile_ms(die->state, SLOW_QUANTILE), die);
    }

    float slow_ms = lower_median(&slow).value;
    unsigned ordinary = slow.count
                            ? times_buckets_for(MAX(OUTLIER_FACTOR * slow_ms, LEAST_OUTLIER_MS))
                            : RESPONSE_BUCKETS;

    for (struct weights_die *die = dies; die < dies + count; die++) {
        die->output.outlier_buckets = (uint8_t)(RESPONSE_BUCKETS - ordinary);
        die->output.times = times_summarize(die->state, ordinary);
    }
    return slow_ms;
}

static bool is_long_silent(const struct weights_state *state, float slow_ms)
{
    return state->silent_since_ms && (float)(state->updated_ms - state->silent_since_ms) >=
                                         MAX(STALL_FACTOR * slow_ms, EVIDENCE_LEAST_STALL_MS);
}

static struct usual find_usual(const struct weights_die *dies, size_t count, float slow_ms)
{
    struct samples latencies;
    struct samples bests;
    struct usual usual = {.slow_ms = slow_ms};

    latencies.count = bests.count = 0;
    for (const struct weights_die *die = dies; die < dies + count; die++) {
        if (!is_measured(die))
            continue;

        float latency_ms = die->output.times.typical_ms;
        float best_ms = die->state->best_latency_ms > 0 ? die->state->best_latency_ms : latency_ms;

        add_sample(&latencies, latency_ms, die);
        add_sample(&bests, best_ms, die);
        usual.answers += die->output.times.answers;
        usual.newcomers += die->state->newcomers;
        usual.queueing += latency_ms > QUEUEING * best_ms;
        usual.any_answers |= !is_long_silent(die->state, slow_ms);
    }

    struct sample median = lower_median(&latencies);

    usual.measured = latencies.count;
    usual.die = median.die;
    usual.latency_ms = median.value;
    usual.best_low_ms = lower_median(&bests).value;
    usual.best_high_ms = bests.count ? bests.items[bests.count / 2].value : 0;
    return usual;
}

/*
 * The cap is lifted for a die that works for its answers while most others queue, and stays so
 * while it works: the queues are gone precisely because it is lifted.
 */
static void judge_cap(struct weights_die *die, const struct usual *usual)
{
    struct weights_state *state = die->state;
    float latency_ms = is_measured(die) ? state->waited_ms / state->answers : 0;
    /* The mean alone would look plausible for a while after the die starts to fail. */
    float quickest_ms = MIN(latency_ms, state->last_latency_ms);
    /* One tick's mean is noisy, and queues return as soon as the cap does. */
    float most_lead = state->cap_lifted ? 1.5F * PLAUSIBLE_LEAD : PLAUSIBLE_LEAD;
    bool genuine = state->in_service >= WORKING && quickest_ms > 0 &&
                   quickest_ms * most_lead >= usual->best_high_ms &&
                   evidence_reset_share(state) < 0.05F && state->failed_checks < 0.1F;

    if (state->cap_lifted)
        state->cap_lifted = genuine && die->output.times.typical_ms <= usual->latency_ms;
    else
        state->cap_lifted = genuine && 2 * usual->queueing > usual->measured &&
                            latency_ms * QUEUEING <= usual->latency_ms &&
                            latency_ms <= 2 * quickest_ms;
}

static bool counts_as_slow(const struct weights_die *die)
{
    return die->output.speed > 0 && die->output.speed < 1;
}

/* Against the usual die. Equal dies must get exactly 1: on idle dies the least lead wins all. */
static float speed_by_latency(const struct weights_die *die, const struct usual *usual)
{
    if (!usual->die)
        return 1;

    /* A lower weight shortens the die's queue, which hides the very difference that caused it. */
    float caution = counts_as_slow(die) != counts_as_slow(usual->die) ? CAUTION_ONCE_SLOW : 1;

    return expf(LATENCY_POWER * times_lead(&die->output.times, &usual->die->output.times, caution));
}

static bool has_stalled(const struct weights_state *state, const struct usual *usual)
{
    if (!usual->any_answers)
        return false;

    /* Long polls have no ordinary answer, and the kernel misses some small ones. */
    float misses = MAX(usual->newcomers / usual->answers - 1, 0);

    return state->unanswered >= STALLED_REQUESTS + STALLED_PER_MISS * misses &&
           is_long_silent(state, usual->slow_ms) &&
           state->updated_ms < state->silent_since_ms + state->retry_after_ms;
}

static float judge_speed(struct weights_die *die, const struct usual *usual)
{
    struct weights_output *output = &die->output;
    struct penalties penalties = evidence_penalties(die->state, die->input.cpu_count);

    output->usual_latency_ms = usual->latency_ms;
    output->too_fast =
        is_measured(die) && output->times.typical_ms * PLAUSIBLE_LEAD < usual->best_low_ms;
    output->stalled = has_stalled(die->state, usual);

    float speed = output->stalled ? SLOWEST : speed_by_latency(die, usual);
    if (output->too_fast)
        speed = MIN(speed, IMPLAUSIBLE_LEAD);
    return speed * penalties.resets * penalties.failed_checks * penalties.cpu_use *
           penalties.accept_queue * penalties.remote_memory;
}

void speed_compare(struct weights_die *dies, size_t count)
{
    struct usual usual = find_usual(dies, count, summarize_times(dies, count));
    float speeds[MAX_DIES_PER_SERVICE];
    float fastest = 0;

    for (size_t i = 0; i < count; i++) {
        judge_cap(&dies[i], &usual);
        speeds[i] = judge_speed(&dies[i], &usual);
        if (dies[i].input.available && dies[i].input.weight < 0)
            fastest = MAX(fastest, speeds[i]);
    }
    for (size_t i = 0; i < count; i++) {
        float speed = dies[i].input.available && fastest > 0 ? speeds[i] / fastest : 1;

        dies[i].output.speed = speed >= NEARLY_FASTEST ? 1 : MAX(speed, SLOWEST);
    }
}

#include "policy/speed.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "dielb/terms.h"
#include "policy/evidence.h"

/*
 * With no queues, response time is inverse to speed. With full ones, it also follows the weight,
 * which hides half of a difference. This power is right in between.
 */
#define LATENCY_POWER 1.4F
/* A difference counts from this much, plus NOISE over the root of the number of answers. */
#define LEAST_DIFFERENCE 0.12F
#define NOISE 2.5F
#define OUTLIER 3.0F /* as a logarithm: 20 times, which even one request proves */
#define DOUBT_ONCE_SLOW 0.6F
#define JITTER_MS 0.2F /* added to both sides: the scheduler makes such differences */
#define NEARLY_FASTEST 0.9F
#define SLOWEST (1.0F / 16)

/* An answer this many times quicker than the others' at their best is probably an error. */
#define PLAUSIBLE_LEAD 8.0F
#define IMPLAUSIBLE_LEAD 2.0F /* what such a die is credited with */
#define QUEUEING 3.0F         /* times a die's best response time */
#define WORKING 0.4F          /* mean requests in service */

struct samples {
    float values[MAX_DIES_PER_SERVICE];
    size_t count;
};

/* Medians over the available dies that have answered; 0 if there are none. */
struct usual {
    float latency_ms;
    float best_low_ms, best_high_ms; /* the two middle values, which differ in an even count */
    size_t measured, queueing;
};

static int compare_floats(const void *left, const void *right)
{
    float a = *(const float *)left;
    float b = *(const float *)right;

    return (a > b) - (a < b);
}

static float lower_median(struct samples *samples)
{
    if (!samples->count)
        return 0;
    qsort(samples->values, samples->count, sizeof(float), compare_floats);
    return samples->values[(samples->count - 1) / 2];
}

static bool is_measured(const struct weights_die *die)
{
    return die->input.available && die->state->answers >= 1 && die->state->waited_ms > 0;
}

static float mean_latency_ms(const struct weights_state *state)
{
    return state->waited_ms / state->answers;
}

static struct usual find_usual(const struct weights_die *dies, size_t count)
{
    struct samples latencies;
    struct samples bests;
    struct usual usual = {0};

    latencies.count = bests.count = 0;
    for (const struct weights_die *die = dies; die < dies + count; die++) {
        if (!is_measured(die))
            continue;

        float latency_ms = mean_latency_ms(die->state);
        float best_ms = die->state->best_latency_ms > 0 ? die->state->best_latency_ms : latency_ms;

        latencies.values[latencies.count++] = latency_ms;
        bests.values[bests.count++] = best_ms;
        usual.queueing += latency_ms > QUEUEING * best_ms;
    }
    usual.measured = latencies.count;
    usual.latency_ms = lower_median(&latencies);
    usual.best_low_ms = lower_median(&bests);
    usual.best_high_ms = bests.count ? bests.values[bests.count / 2] : 0;
    return usual;
}

/*
 * The cap is lifted for a die that works for its answers while most others queue, and stays so
 * while it works: the queues are gone precisely because it is lifted.
 */
static void judge_cap(struct weights_die *die, const struct usual *usual)
{
    struct weights_state *state = die->state;
    float latency_ms = is_measured(die) ? mean_latency_ms(state) : 0;
    /* The mean alone would look plausible for a while after the die starts to fail. */
    float quickest_ms = MIN(latency_ms, state->last_latency_ms);
    bool genuine = state->in_service >= WORKING && quickest_ms > 0 &&
                   quickest_ms * PLAUSIBLE_LEAD >= usual->best_high_ms &&
                   evidence_reset_share(state) < 0.05F && state->failed_checks < 0.1F;

    if (state->cap_lifted)
        state->cap_lifted = genuine && latency_ms <= usual->latency_ms;
    else
        state->cap_lifted = genuine && 2 * usual->queueing > usual->measured &&
                            latency_ms * QUEUEING <= usual->latency_ms &&
                            latency_ms <= 2 * quickest_ms;
}

/* Against the usual die. Equal dies must get exactly 1: on idle dies the least lead wins all. */
static float speed_by_latency(const struct weights_die *die)
{
    const struct weights_output *output = &die->output;

    if (output->usual_latency_ms <= 0)
        return 1;

    float lead = logf((output->usual_latency_ms + JITTER_MS) / (output->latency_ms + JITTER_MS));
    float doubt = MIN(LEAST_DIFFERENCE + NOISE / sqrtf(die->state->answers + 0.1F), OUTLIER);

    /* A lower weight shortens the die's queue, which hides the very difference that caused it. */
    if (output->speed > 0 && output->speed < 1)
        doubt *= DOUBT_ONCE_SLOW;

    float belief = MIN(MAX(2 * fabsf(lead) / doubt - 1.5F, 0), 1);

    return expf(LATENCY_POWER * belief * lead);
}

static float judge_speed(struct weights_die *die, const struct usual *usual)
{
    const struct weights_state *state = die->state;
    struct weights_output *output = &die->output;
    struct penalties penalties = evidence_penalties(state, die->input.cpu_count);

    /* One made-up usual answer brings a die back to the usual as its own evidence fades. */
    output->latency_ms = (state->waited_ms + usual->latency_ms) / (state->answers + 1);
    output->usual_latency_ms = usual->latency_ms;
    output->too_fast =
        is_measured(die) && mean_latency_ms(state) * PLAUSIBLE_LEAD < usual->best_low_ms;

    float speed = speed_by_latency(die);
    if (output->too_fast)
        speed = MIN(speed, IMPLAUSIBLE_LEAD);
    return speed * penalties.resets * penalties.failed_checks * penalties.cpu_use *
           penalties.accept_queue * penalties.remote_memory;
}

void speed_compare(struct weights_die *dies, size_t count)
{
    struct usual usual = find_usual(dies, count);
    float fastest = 0;

    for (struct weights_die *die = dies; die < dies + count; die++) {
        judge_cap(die, &usual);
        die->output.speed = judge_speed(die, &usual);
        if (die->input.available && die->input.weight < 0)
            fastest = MAX(fastest, die->output.speed);
    }
    for (struct weights_die *die = dies; die < dies + count; die++) {
        float speed = die->input.available && fastest > 0 ? die->output.speed / fastest : 1;

        die->output.speed = speed >= NEARLY_FASTEST ? 1 : MAX(speed, SLOWEST);
    }
}

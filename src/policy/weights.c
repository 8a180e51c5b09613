#include "policy/weights.h"

#include <assert.h>
#include <sys/param.h>

#include "dielb/terms.h"
#include "policy/evidence.h"
#include "policy/speed.h"

#define FASTEST_WEIGHT 100.0F
#define FIRST_RAMP 0.1F
/* Under twice its share, with room for the kernel's bursts. */
#define CAP_FACTOR 1.85F
#define FAILING_RESET_SHARE 0.5F

enum {
    MOST_KERNEL_WEIGHT = 65535,
    /* Dies whose first checks pass within this time of one another start together. */
    SERVING_AFTER_MS = 1500,
};

/* What a die's own numbers are measured against. */
struct scales {
    bool by_cpus;                   /* every automatic die's CPUs are known */
    float most_size, most_capacity; /* among the automatic dies */
    float most_weight;              /* an agent can ask for more than the kernel's numbers hold */
};

static bool takes_connections(const struct weights_input *input)
{
    return input->available && input->weight != 0 && input->agent_percent;
}

static bool is_serving(const struct weights_die *die, uint64_t now_ms)
{
    const struct weights_state *state = die->state;

    return takes_connections(&die->input) && state->available_since_ms &&
           now_ms - state->available_since_ms >= SERVING_AFTER_MS;
}

static void follow_availability(struct weights_die *die, bool others_serve, uint32_t slow_start_ms,
                                uint64_t now_ms)
{
    struct weights_state *state = die->state;

    if (!die->input.available) {
        state->available_since_ms = 0;
    } else if (!state->available_since_ms) {
        evidence_forget(state);
        state->available_since_ms = MAX(now_ms, 1);
        state->slow_starting = others_serve;
    }

    uint64_t age_ms = now_ms - state->available_since_ms;
    if (!die->input.available || age_ms >= slow_start_ms)
        state->slow_starting = false;
    die->output.ramp = 1;
    if (state->slow_starting)
        die->output.ramp = FIRST_RAMP + (1 - FIRST_RAMP) * (float)age_ms / (float)slow_start_ms;
}

static float size_of(const struct weights_die *die, const struct scales *scales)
{
    return scales->by_cpus ? (float)die->input.cpu_count : 1;
}

static float agent_factor(const struct weights_input *input)
{
    return (float)input->agent_percent / 100;
}

static struct scales find_scales(const struct weights_die *dies, size_t count)
{
    struct scales scales = {.by_cpus = true};

    for (size_t i = 0; i < count; i++)
        scales.by_cpus &= dies[i].input.weight >= 0 || dies[i].input.cpu_count;
    for (const struct weights_die *die = dies; die < dies + count; die++) {
        const struct weights_input *input = &die->input;
        float weight = input->weight < 0 ? FASTEST_WEIGHT : (float)input->weight;

        scales.most_weight = MAX(scales.most_weight, weight * agent_factor(input));
        if (input->weight >= 0)
            continue;
        scales.most_size = MAX(scales.most_size, size_of(die, &scales));
        if (input->available)
            scales.most_capacity =
                MAX(scales.most_capacity, size_of(die, &scales) * die->output.speed);
    }
    return scales;
}

/* Only 0 gives 0. */
static uint32_t whole(float value, float most)
{
    return value > 0 ? (uint32_t)(MIN(MAX(value, 1), most) + 0.5F) : 0;
}

static bool store(uint32_t *field, uint32_t value)
{
    bool changed = *field != value;

    *field = value;
    return changed;
}

static bool set_weights(struct weights_die *die, const struct scales *scales)
{
    const struct weights_input *input = &die->input;
    struct weights_output *output = &die->output;
    float steady = (float)input->weight;
    float live = steady;
    float scale = 0;

    if (input->weight < 0) {
        steady = live = FASTEST_WEIGHT * size_of(die, scales) / scales->most_size;
        if (input->available)
            live = FASTEST_WEIGHT * size_of(die, scales) * output->speed / scales->most_capacity;
    }
    steady *= agent_factor(input);
    live *= agent_factor(input) * output->ramp;
    if (takes_connections(input))
        scale = MIN(WEIGHTS_KERNEL_SCALE, MOST_KERNEL_WEIGHT / scales->most_weight);
    output->shown = whole(live, MOST_KERNEL_WEIGHT);

    bool changed = store(&output->kernel, whole(live * scale, MOST_KERNEL_WEIGHT));
    changed |= store(&output->hash, whole(steady * scale, MOST_KERNEL_WEIGHT));
    return changed;
}

static bool is_failing(const struct weights_die *die)
{
    return evidence_reset_share(die->state) > FAILING_RESET_SHARE;
}

/* By weights that are not learned: a learned one would raise its own cap. */
static bool set_caps(struct weights_die *dies, size_t count)
{
    float total = 0;
    float sound_total = 0;
    bool changed = false;

    for (const struct weights_die *die = dies; die < dies + count; die++) {
        total += (float)die->output.hash;
        sound_total += is_failing(die) ? 0 : (float)die->output.hash;
    }
    for (struct weights_die *die = dies; die < dies + count; die++) {
        float share = 1;

        if (die->output.hash && sound_total > 0 && !die->state->cap_lifted)
            share =
                (float)die->output.hash * (is_failing(die) ? 1 / total : CAP_FACTOR / sound_total);
        changed |= store(&die->output.cap, whole(share * WEIGHTS_WHOLE_SHARE, WEIGHTS_WHOLE_SHARE));
    }
    return changed;
}

bool weights_update(struct weights_die *dies, size_t count, uint32_t slow_start_ms, uint64_t now_ms)
{
    bool others_serve = false;
    bool changed = false;

    assert(count <= MAX_DIES_PER_SERVICE);
    for (size_t i = 0; i < count && !others_serve; i++)
        others_serve = is_serving(&dies[i], now_ms);
    evidence_gather(dies, count, now_ms);
    for (struct weights_die *die = dies; die < dies + count; die++)
        follow_availability(die, others_serve, slow_start_ms, now_ms);
    speed_compare(dies, count);

    struct scales scales = find_scales(dies, count);
    for (size_t i = 0; i < count; i++)
        changed |= set_weights(&dies[i], &scales);
    return set_caps(dies, count) || changed;
}

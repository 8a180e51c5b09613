#include "policy/times.h"

#include <math.h>
#include <sys/param.h>

#define FIRST_EDGE_MS ((float)RESPONSE_BUCKET_NS / 1e6F)
#define LN_2 ((float)M_LN2)

/* Below this, times tell more about the scheduler and the network than about the die. */
#define FLOOR_MS 1.0F
/* So many answers prove nothing, however slow: each may be its client's doing. */
#define FREE_ANSWERS 2.0F
/* A few made-up answers of a wide spread, since a few real ones can agree by chance. */
#define ASSUMED_ANSWERS 4.0F
#define ASSUMED_VARIANCE 1.0F
/* As logarithms: a lead counts from the least, plus some errors. Past the most it is no surer. */
#define LEAST_LEAD 0.12F
#define ERRORS 2.5F
#define SUREST_LEAD 1.2F

static float edge_ms(unsigned bucket)
{
    return FIRST_EDGE_MS * (float)(1U << bucket);
}

float times_quantile_ms(const struct weights_state *state, float share)
{
    float left = share * state->answers;
    unsigned bucket = 0;

    while (bucket + 1 < RESPONSE_BUCKETS && (left -= state->responses[bucket]) > 0)
        bucket++;
    return edge_ms(bucket);
}

unsigned times_buckets_for(float ms)
{
    unsigned count = 1;

    while (count < RESPONSE_BUCKETS && edge_ms(count - 1) < ms)
        count++;
    return count;
}

struct moments {
    float count, mean, squares; /* of bucket numbers; `squares` is about the mean */
};

static struct moments moments_of(const float *responses, unsigned buckets)
{
    struct moments moments = {0};

    for (unsigned i = 0; i < buckets; i++) {
        if (responses[i] <= 0)
            continue;

        float distance = (float)i - moments.mean;

        moments.count += responses[i];
        moments.mean += distance * responses[i] / moments.count;
        moments.squares += responses[i] * distance * ((float)i - moments.mean);
    }
    return moments;
}

struct weights_times times_summarize(const struct weights_state *state, unsigned ordinary)
{
    struct moments moments = moments_of(state->responses, ordinary);

    if (moments.count <= 0 || state->answers <= 0)
        return (struct weights_times){0};

    float ordinary_ms = FIRST_EDGE_MS * exp2f(moments.mean);
    float variance = (moments.squares * LN_2 * LN_2 + ASSUMED_ANSWERS * ASSUMED_VARIANCE) /
                     (moments.count + ASSUMED_ANSWERS);

    return (struct weights_times){
        .answers = moments.count,
        .ordinary_ms = ordinary_ms,
        .all_ms = FIRST_EDGE_MS * exp2f(moments_of(state->responses, RESPONSE_BUCKETS).mean),
        .typical_ms = MIN(state->waited_ms / state->answers, ordinary_ms),
        .variance = variance,
        .crowd = state->crowd / state->answers,
    };
}

bool times_are_known(const struct weights_times *times)
{
    return times->answers > FREE_ANSWERS && times->typical_ms > 0;
}

static float lead_of(float own_ms, float other_ms)
{
    return logf(MAX(other_ms, FLOOR_MS) / MAX(own_ms, FLOOR_MS));
}

/* The one nearer to 0, or 0 if they disagree. */
static float agreed(float a, float b)
{
    return a > 0 ? MAX(MIN(a, b), 0) : MIN(MAX(a, b), 0);
}

static float squared_error(const struct weights_times *times)
{
    return times->variance / (times->answers - FREE_ANSWERS);
}

float times_lead(const struct weights_times *own, const struct weights_times *other, float caution)
{
    if (!times_are_known(own) || !times_are_known(other))
        return 0;

    /*
     * Each measure has a way to mislead. Long polls lengthen all answers. Leaving them out
     * flatters a die whose real work is that slow. Buckets set 7.9 ms and 8.1 ms far apart.
     */
    float lead = agreed(
        agreed(lead_of(own->all_ms, other->all_ms), lead_of(own->ordinary_ms, other->ordinary_ms)),
        lead_of(own->typical_ms, other->typical_ms));

    /* A die that is slower only by its longer queue is busier, which the kernel sees for itself. */
    lead = agreed(lead, lead + logf((own->crowd + 1) / (other->crowd + 1)));

    float doubt =
        caution * (LEAST_LEAD + ERRORS * sqrtf(squared_error(own) + squared_error(other)));
    float belief = 2 * MIN(fabsf(lead), SUREST_LEAD) / doubt - 1.5F;

    return lead * MIN(MAX(belief, 0), 1);
}

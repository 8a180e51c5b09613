/* What a die's recent response times say, and how surely they differ from another's. */
#pragma once

#include "policy/weights.h"

/* The upper edge of the bucket in which `share` of the recent answers is reached. */
float times_quantile_ms(const struct weights_state *state, float share);
/* How many buckets it takes to hold answers of up to `ms`. */
unsigned times_buckets_for(float ms);

/* `ordinary` is the number of buckets that hold ordinary answers. */
struct weights_times times_summarize(const struct weights_state *state, unsigned ordinary);
bool times_are_known(const struct weights_times *times);

/*
 * The logarithm of how many times quicker `own` is, as far as that stands out from chance: exactly
 * 0 for equal dies. `caution` scales the doubt.
 */
float times_lead(const struct weights_times *own, const struct weights_times *other, float caution);

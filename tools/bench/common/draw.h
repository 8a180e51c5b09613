/* Seeded random numbers. Any 64-bit value is a good seed. */
#pragma once

#include <stdint.h>

uint64_t draw_bits(uint64_t *state);
/* Above 0 and below 1. */
double draw_uniform(uint64_t *state);
double draw_exponential(uint64_t *state, double mean);
double draw_log_normal(uint64_t *state, double mean, double sigma);
/* From 0 to count - 1, where k comes up about in proportion to 1 / (k + 1). */
unsigned draw_zipf(uint64_t *state, unsigned count);

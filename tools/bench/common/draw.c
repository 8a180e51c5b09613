#include "draw.h"

#include <math.h>

/* SplitMix64. */
uint64_t draw_bits(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;

    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

double draw_uniform(uint64_t *state)
{
    return ((double)(draw_bits(state) >> 12) + 0.5) * 0x1p-52;
}

double draw_exponential(uint64_t *state, double mean)
{
    return -mean * log(draw_uniform(state));
}

double draw_log_normal(uint64_t *state, double mean, double sigma)
{
    double radius = sqrt(draw_exponential(state, 2));
    double normal = radius * cos(2 * M_PI * draw_uniform(state));

    return mean * exp(sigma * normal - sigma * sigma / 2);
}

/* Inverts the density 1 / x between 0.5 and count + 0.5, which needs no table. */
unsigned draw_zipf(uint64_t *state, unsigned count)
{
    return (unsigned)(0.5 * pow(2.0 * count + 1, draw_uniform(state)) - 0.5);
}

#pragma once

#include <stdint.h>
#include <time.h>

/* 0 if the clock cannot be read, as that of a process that has ended. */
static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;

    if (clock_gettime(clock, &now) < 0)
        return 0;
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Milliseconds since boot, so a stored time still holds in the next daemon. */
static inline uint64_t clock_ms(void)
{
    return clock_ns(CLOCK_MONOTONIC) / 1000000;
}

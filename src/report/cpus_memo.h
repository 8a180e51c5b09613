/* Services list the same few dies over and over, and writing out a set of CPUs is slow. */
#pragma once

#include "base/cpus.h"

enum {
    CPUS_MEMO_SIZE = 64
};

/* Starts zeroed, which is right: the empty set has an empty text. */
struct cpus_memo {
    cpu_set_t sets[CPUS_MEMO_SIZE];
    struct cpus_text texts[CPUS_MEMO_SIZE];
};

/* `position` is the die's within its service. */
static inline const char *cpus_memo_text(struct cpus_memo *memo, size_t position,
                                         const cpu_set_t *cpus)
{
    size_t i = position % CPUS_MEMO_SIZE;

    if (!cpus)
        return "";
    if (!CPU_EQUAL(cpus, &memo->sets[i])) {
        memo->sets[i] = *cpus;
        memo->texts[i] = cpus_text(cpus);
    }
    return memo->texts[i].text;
}

/* Sets of CPUs, numbered as the kernel numbers them. */
#pragma once

#include <sched.h>
#include <stdbool.h>

struct cpus_text {
    char text[CPU_SETSIZE * 3];
};

/* The kernel's list format, such as "0-7,64-71". An empty text is the empty set. */
bool cpus_parse(const char *text, cpu_set_t *cpus);
struct cpus_text cpus_text(const cpu_set_t *cpus);
bool cpus_within(const cpu_set_t *inner, const cpu_set_t *outer);

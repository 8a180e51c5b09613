/* The running kernel's version and settings. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct host_kernel {
    unsigned major, minor;
    char release[65];
};

struct host_kernel host_kernel(void);
bool host_kernel_at_least(unsigned major, unsigned minor);

/* Reads the first `count` numbers of a setting such as "net.core.somaxconn". */
bool host_sysctl(const char *name, long *values, size_t count);

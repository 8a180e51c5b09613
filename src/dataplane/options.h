#pragma once

#include <string.h>

/* libbpf refuses options whose padding is not zero, and an initializer need not clear it. */
#define OPTIONS(type, name)           \
    struct type name;                 \
    memset(&(name), 0, sizeof(name)); \
    (name).sz = sizeof(name)

/* The process's capabilities. A set is HOST_CAPABILITY(CAP_BPF) | HOST_CAPABILITY(...). */
#pragma once

#include <linux/capability.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define HOST_CAPABILITY(capability) (UINT64_C(1) << (capability))
#define HOST_TO_LOAD \
    (HOST_CAPABILITY(CAP_BPF) | HOST_CAPABILITY(CAP_NET_ADMIN) | HOST_CAPABILITY(CAP_PERFMON))
#define HOST_TO_FIND_LISTENERS \
    (HOST_CAPABILITY(CAP_SYS_PTRACE) | HOST_CAPABILITY(CAP_DAC_READ_SEARCH))

struct host_capabilities_text {
    char text[1024];
};

bool host_has_capability(int capability);
/* Those of `wanted` that are not in effect. */
uint64_t host_missing_capabilities(uint64_t wanted);
/* "CAP_NET_ADMIN, CAP_BPF" */
struct host_capabilities_text host_capabilities_text(uint64_t set);

/*
 * Gives up every other capability for good, and sets no_new_privs. Those of `keep` that are not
 * held stay missing. The bounding set shrinks too if CAP_SETPCAP is held. Capabilities belong to a
 * thread, so call this before starting any.
 */
int host_keep_capabilities(uint64_t keep, struct error *error);

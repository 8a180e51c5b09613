/* A handle on the network namespace that was current when it was opened. Calls never wait for
 * the network. Arrays that they return belong to the caller, who gives them to free(). */
#pragma once

#include "base/error.h"

struct host;

int host_open(struct host **host, struct error *error);
/* Takes NULL too. */
void host_close(struct host *host);

/* Notice of changes to links, addresses and routes. */
#pragma once

#include "base/error.h"

enum host_change {
    HOST_CHANGED_LINKS = 1,
    HOST_CHANGED_ADDRESSES = 2,
    HOST_CHANGED_ROUTES = 4, /* also routing rules, next hops and the forwarding switches */
    HOST_CHANGED_ALL = 7
};

/* A non-blocking descriptor that is readable after a change, or a negative errno. close() it. */
int host_watch_open(struct error *error);
/*
 * The host_change bits of what was queued, or all of them if the kernel lost some notices. Work
 * per call is bounded: the descriptor stays readable if more is left. The kernel removes IPv4
 * routes silently with their link or address, so look routes up again after any change.
 */
unsigned host_watch_drain(int descriptor);

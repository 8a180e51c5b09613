/* The destinations that the host does not simply send to a default gateway. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/address.h"

enum {
    HOST_MOST_ROUTES = 16384
};

/*
 * Lists what the routes and rules of the current namespace tell apart, in any table. A default
 * route with several next hops, or none, tells all apart. False past HOST_MOST_ROUTES or after a
 * failure. The caller frees the array in either case.
 */
bool host_route_exceptions(int family, struct prefix **prefixes, size_t *count);

/* The host's own addresses, its routes, and whether it forwards. */
#pragma once

#include <stddef.h>

#include "base/address.h"
#include "host/host.h"

enum host_scope {
    HOST_SCOPE_GLOBAL,
    HOST_SCOPE_LINK,
    HOST_SCOPE_HOST
};

struct host_address {
    struct prefix prefix; /* the address itself, and the length of its subnet */
    int ifindex;
    enum host_scope scope;
    bool tentative; /* duplicate detection is running, or has failed */
};

struct host_route {
    int ifindex;
    struct address gateway; /* family 0: on-link. An IPv4 route may have an IPv6 gateway */
    struct address source;  /* family 0: the host has no address to send from */
    bool local;             /* the destination is this host */
};

struct host_sysctl_name {
    char text[64];
};

int host_addresses(struct host *host, struct host_address **addresses, size_t *count,
                   struct error *error);
/* Fails as a connect() would: -ENETUNREACH, -EHOSTUNREACH and the like. */
int host_route(struct host *host, const struct address *destination, struct host_route *route);

/* Whether packets of `family` that arrive on the device are forwarded. */
bool host_forwards(struct host *host, int family, int ifindex);
/* What to set to 1 so that they are, as sysctl(8) spells it. */
struct host_sysctl_name host_forwarding_sysctl(int family, const char *device);

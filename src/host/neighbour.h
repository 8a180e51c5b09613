/* The ARP and NDP cache. A call costs a few microseconds and returns 0 or a negative errno. */
#pragma once

#include <linux/if_ether.h>
#include <linux/neighbour.h>

#include "base/address.h"
#include "host/host.h"

struct host_neighbour {
    uint16_t state; /* NUD_REACHABLE and so on */
    bool foreign;   /* permanent, noarp, or learned or managed by another program */
    uint8_t mac[ETH_ALEN];
};

/* -ENOENT if there is no entry. */
int host_neighbour_get(struct host *host, int ifindex, const struct address *address,
                       struct host_neighbour *neighbour);

/* Has the kernel verify a known MAC now, while it goes on using it. Does nothing to an entry that
 * is foreign, unresolved or missing. */
int host_neighbour_reprobe(struct host *host, int ifindex, const struct address *address);

/* Makes or replaces a NUD_NOARP entry, with a MAC that no station has. */
int host_neighbour_add(struct host *host, int ifindex, const struct address *address);
/* A missing entry is no failure. */
int host_neighbour_delete(struct host *host, int ifindex, const struct address *address);

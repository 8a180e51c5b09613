/* Network devices, and the ports that carry a configured interface's packets. */
#pragma once

#include <linux/if_ether.h>
#include <net/if.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "host/host.h"

enum host_xdp {
    HOST_XDP_NONE,
    HOST_XDP_NATIVE,
    HOST_XDP_GENERIC,
    HOST_XDP_OFFLOADED
};

struct host_link {
    char name[IF_NAMESIZE];
    char kind[16]; /* "veth", "bond", "vlan", "bridge" and so on; "" for a NIC */
    int ifindex;
    int master;       /* the bond, bridge or VRF that it belongs to, or 0 */
    int parent;       /* the device under a VLAN, or a veth's peer; else 0 */
    int parent_netns; /* the id of the namespace that `parent` is in, or -1 for this one */
    unsigned mtu;
    uint16_t vlan; /* the id of an 802.1Q device, or 0 */
    uint8_t mac[ETH_ALEN];
    bool ethernet, bond_member, bridge_member;
    bool up; /* set up, and with a carrier */
    enum host_xdp xdp;
    uint32_t xdp_program; /* the attached program's id, or 0 */
};

/* A device on which an interface's packets first appear. */
struct host_port {
    struct host_link link;
    int interface_index; /* the named device, which has the addresses and routes */
    uint16_t vlan;       /* the tag of the interface's packets on this port, or 0 */
    bool strips_vlan;    /* rx-vlan-offload is on, so native XDP does not see tags */
};

/* Both give -ENODEV when there is no such device. */
int host_link_by_index(struct host *host, int ifindex, struct host_link *link);
int host_link_by_name(struct host *host, const char *name, struct host_link *link);
int host_links(struct host *host, struct host_link **links, size_t *count, struct error *error);

/*
 * Appends the ports of `interface` to an array that starts as NULL and 0; a failure adds none.
 * A VLAN device gives its parent's ports, and a bond its members, which may be none. Any other
 * Ethernet device is its own port, and so is a VLAN device whose tag can't be told in one 802.1Q
 * id or whose parent is in another namespace. Two interfaces may share a port, with different
 * tags. Fails with -ENODEV for an unknown name, and -EMEDIUMTYPE for a device without Ethernet.
 */
int host_ports(struct host *host, const char *interface, struct host_port **ports, size_t *count,
               struct error *error);

/* Opens the namespace of a veth's peer. -ENOENT if it has no name and no visible process. */
int host_open_peer(struct host *host, const struct host_link *veth, struct host **peer,
                   struct error *error);

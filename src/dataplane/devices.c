/* What the programs need to know of this machine's devices. */
#include "dataplane/internal.h"

#include <stdlib.h>
#include <string.h>

static void list_macs(struct host *host, struct devices *devices)
{
    struct host_link *links = NULL;
    size_t count = 0;
    struct error ignored;

    if (host_links(host, &links, &count, &ignored) < 0)
        return;
    for (size_t i = 0; i < count; i++) {
        /* The veths of containers are many, and take no frames from our ports. */
        if (!links[i].ethernet || (links[i].bridge_member && links[i].xdp == HOST_XDP_NONE))
            continue;
        if (devices->mac_count == MAC_SLOTS) {
            devices->mac_count = 0;
            break;
        }
        memcpy(&devices->macs[devices->mac_count++], links[i].mac, ETH_ALEN);
    }
    free(links);
}

void dataplane_describe_devices(struct dataplane *dataplane, const struct dataplane_needs *needs)
{
    struct devices *devices = &dataplane->devices;
    bool any_native = false;

    *devices = (struct devices){.port_count = needs->port_count};
    for (size_t i = 0; i < dataplane->attachments.count; i++)
        any_native |= dataplane->attachments.items[i].native;
    for (size_t i = 0; i < needs->port_count; i++) {
        const struct host_port *port = &needs->ports[i];
        bool native = dataplane_attachment(dataplane, port->link.ifindex) == HOST_XDP_NATIVE;

        devices->ports[i] = (struct port){
            .ifindex = port->link.ifindex,
            .routed_ifindex = port->interface_index,
            .vlan = port->vlan,

            .hides_tags = port->strips_vlan,
            .bonded = port->link.bond_member,
            .takes_redirects = native || !any_native,
        };
    }
    list_macs(dataplane->host, devices);
}

#include "host/link.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/if.h>
#include <linux/rtnetlink.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "host/netlink.h"
#include "host/nic.h"

static const struct nlattr *find(const struct nlmsghdr *reply, uint16_t type)
{
    return netlink_find(reply, sizeof(struct ifinfomsg), type);
}

static void read_kind(const struct nlattr *info, struct host_link *link)
{
    const struct nlattr *data = netlink_find_nested(info, IFLA_INFO_DATA);
    const char *master_kind = netlink_text(netlink_find_nested(info, IFLA_INFO_SLAVE_KIND));
    uint16_t protocol = 0;

    snprintf(link->kind, sizeof(link->kind), "%s",
             netlink_text(netlink_find_nested(info, IFLA_INFO_KIND)));
    link->bond_member = strcmp(master_kind, "bond") == 0;
    link->bridge_member = strcmp(master_kind, "bridge") == 0;
    if (strcmp(link->kind, "vlan") == 0)
        netlink_copy(netlink_find_nested(data, IFLA_VLAN_PROTOCOL), &protocol, sizeof(protocol));
    if (protocol == htons(ETH_P_8021Q))
        netlink_copy(netlink_find_nested(data, IFLA_VLAN_ID), &link->vlan, sizeof(link->vlan));
}

static void read_xdp(const struct nlattr *xdp, struct host_link *link)
{
    static const uint16_t types[] = {[HOST_XDP_NATIVE] = IFLA_XDP_DRV_PROG_ID,
                                     [HOST_XDP_GENERIC] = IFLA_XDP_SKB_PROG_ID,
                                     [HOST_XDP_OFFLOADED] = IFLA_XDP_HW_PROG_ID};

    for (enum host_xdp mode = HOST_XDP_NATIVE; mode <= HOST_XDP_OFFLOADED; mode++) {
        link->xdp_program = netlink_u32(netlink_find_nested(xdp, types[mode]), 0);
        if (link->xdp_program) {
            link->xdp = mode;
            return;
        }
    }
}

static void read_link(const struct nlmsghdr *reply, void *context)
{
    const struct ifinfomsg *header = mnl_nlmsg_get_payload(reply);
    struct host_link *link = context;

    *link = (struct host_link){
        .ifindex = header->ifi_index,
        .master = (int)netlink_u32(find(reply, IFLA_MASTER), 0),
        .parent = (int)netlink_u32(find(reply, IFLA_LINK), 0),
        .parent_netns = (int)netlink_u32(find(reply, IFLA_LINK_NETNSID), UINT32_MAX),
        .mtu = netlink_u32(find(reply, IFLA_MTU), 0),
        .ethernet = header->ifi_type == ARPHRD_ETHER,
        .up = (header->ifi_flags & IFF_UP) && (header->ifi_flags & IFF_LOWER_UP),
    };
    snprintf(link->name, sizeof(link->name), "%s", netlink_text(find(reply, IFLA_IFNAME)));
    netlink_copy(find(reply, IFLA_ADDRESS), link->mac, sizeof(link->mac));
    read_kind(find(reply, IFLA_LINKINFO), link);
    read_xdp(find(reply, IFLA_XDP), link);
}

static void list_link(const struct nlmsghdr *reply, void *list)
{
    read_link(reply, netlink_append(list, sizeof(struct host_link)));
}

static void begin(struct netlink_request *request, int ifindex)
{
    struct ifinfomsg *header = netlink_begin(request, RTM_GETLINK, 0, sizeof(*header));

    header->ifi_index = ifindex;
    mnl_attr_put_u32(&request->header, IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
}

int host_link_by_index(struct host *host, int ifindex, struct host_link *link)
{
    struct netlink_request request;

    begin(&request, ifindex);
    return ifindex > 0 ? netlink_ask(host, &request, read_link, link) : -ENODEV;
}

int host_link_by_name(struct host *host, const char *name, struct host_link *link)
{
    struct netlink_request request;

    if (strlen(name) >= IF_NAMESIZE)
        return -ENODEV;
    begin(&request, 0);
    mnl_attr_put_strz(&request.header, IFLA_IFNAME, name);
    return netlink_ask(host, &request, read_link, link);
}

/* Every device, or with a `master` only its members. */
static int dump_links(struct host *host, int master, struct host_link **links, size_t *count)
{
    struct netlink_request request;
    struct netlink_list list = {0};

    begin(&request, 0);
    if (master)
        mnl_attr_put_u32(&request.header, IFLA_MASTER, (uint32_t)master);
    int result = netlink_dump(host, &request, list_link, &list);
    *links = list.items;
    *count = list.count;
    return result;
}

int host_links(struct host *host, struct host_link **links, size_t *count, struct error *error)
{
    int result = dump_links(host, 0, links, count);

    return result < 0 ? error_system(error, result, "can't list the network interfaces") : 0;
}

/* Follows `port.link` down to the ports. The kernel limits how deep devices stack. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int descend(struct host *host, struct host_port port, struct host_port **ports,
                   size_t *count)
{
    struct host_link *members, parent;
    size_t member_count;

    if (port.link.vlan && !port.vlan && port.link.parent_netns < 0) {
        int result = host_link_by_index(host, port.link.parent, &parent);
        if (result < 0)
            return result;
        if (strcmp(parent.kind, "vlan") != 0) {
            port.vlan = port.link.vlan;
            port.link = parent;
        }
    }
    if (strcmp(port.link.kind, "bond") != 0) {
        port.strips_vlan = host_nic(host, port.link.name).strips_vlan;
        *APPEND(*ports, *count) = port;
        return 0;
    }
    int result = dump_links(host, port.link.ifindex, &members, &member_count);
    for (size_t i = 0; i < member_count && !result; i++) {
        port.link = members[i];
        result = descend(host, port, ports, count);
    }
    free(members);
    return result;
}

static int refuse(struct host *host, const char *interface, int code, struct error *error)
{
    char names[320] = "";
    struct host_link *links;
    size_t count, length = 0;

    dump_links(host, 0, &links, &count);
    for (size_t i = 0; i < count; i++) {
        if (!links[i].ethernet)
            continue;
        bool full = length + IF_NAMESIZE + sizeof(", , ...") > sizeof(names);
        length += (size_t)snprintf(names + length, sizeof(names) - length, "%s%s",
                                   length ? ", " : "", full ? "..." : links[i].name);
        if (full)
            break;
    }
    free(links);
    return error_set(error, code, "interface \"%s\" %s; this host has %s", interface,
                     code == -ENODEV ? "does not exist" : "is not an Ethernet device",
                     length ? names : "no Ethernet device");
}

int host_ports(struct host *host, const char *interface, struct host_port **ports, size_t *count,
               struct error *error)
{
    struct host_port port = {0};
    size_t before = *count;
    int result = host_link_by_name(host, interface, &port.link);

    if (result == -ENODEV || (!result && !port.link.ethernet))
        return refuse(host, interface, result ? result : -EMEDIUMTYPE, error);
    port.interface_index = port.link.ifindex;
    if (!result)
        result = descend(host, port, ports, count);
    if (!result)
        return 0;
    *count = before;
    return error_system(error, result, "can't look up interface \"%s\"", interface);
}

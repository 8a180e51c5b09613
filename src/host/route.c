#include "host/route.h"

#include <linux/netconf.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

#include "host/netlink.h"

/* Of family 0 if the attribute is missing. */
static struct address read_address(const struct nlattr *attribute, uint16_t family)
{
    struct address address = {.family = family};

    if (!netlink_copy(attribute, address.bytes, address_size(&address)))
        address.family = 0;
    return address;
}

static void list_address(const struct nlmsghdr *reply, void *list)
{
    const struct ifaddrmsg *header = mnl_nlmsg_get_payload(reply);
    /* Where both are given, IFA_ADDRESS is the far end of a point-to-point link. */
    const struct nlattr *local = netlink_find(reply, sizeof(*header), IFA_LOCAL);

    if (header->ifa_family != AF_INET && header->ifa_family != AF_INET6)
        return;
    if (!local)
        local = netlink_find(reply, sizeof(*header), IFA_ADDRESS);

    struct host_address *address = netlink_append(list, sizeof(*address));
    address->prefix =
        (struct prefix){read_address(local, header->ifa_family), header->ifa_prefixlen};
    address->ifindex = (int)header->ifa_index;
    address->tentative = header->ifa_flags & (IFA_F_TENTATIVE | IFA_F_DADFAILED);
    if (header->ifa_scope == RT_SCOPE_LINK)
        address->scope = HOST_SCOPE_LINK;
    else if (header->ifa_scope > RT_SCOPE_LINK)
        address->scope = HOST_SCOPE_HOST;
}

int host_addresses(struct host *host, struct host_address **addresses, size_t *count,
                   struct error *error)
{
    struct netlink_request request;
    struct netlink_list list = {0};

    netlink_begin(&request, RTM_GETADDR, 0, sizeof(struct ifaddrmsg));
    int result = netlink_dump(host, &request, list_address, &list);
    *addresses = list.items;
    *count = list.count;
    return result < 0 ? error_system(error, result, "can't list the host's addresses") : 0;
}

static void read_route(const struct nlmsghdr *reply, void *context)
{
    const struct rtmsg *header = mnl_nlmsg_get_payload(reply);
    size_t size = sizeof(*header);
    struct host_route *route = context;

    route->ifindex = (int)netlink_u32(netlink_find(reply, size, RTA_OIF), 0);
    route->gateway = read_address(netlink_find(reply, size, RTA_GATEWAY), header->rtm_family);
    route->source = read_address(netlink_find(reply, size, RTA_PREFSRC), header->rtm_family);
    route->local = header->rtm_type == RTN_LOCAL;
    /* An IPv6 struct rtvia is laid out as struct address is. */
    netlink_copy(netlink_find(reply, size, RTA_VIA), &route->gateway, sizeof(route->gateway));
}

int host_route(struct host *host, const struct address *destination, struct host_route *route)
{
    struct netlink_request request;
    struct rtmsg *header = netlink_begin(&request, RTM_GETROUTE, 0, sizeof(*header));

    header->rtm_family = (uint8_t)destination->family;
    header->rtm_dst_len = (uint8_t)(8 * address_size(destination));
    mnl_attr_put(&request.header, RTA_DST, address_size(destination), destination->bytes);
    *route = (struct host_route){0};
    return netlink_ask(host, &request, read_route, route);
}

static void read_forwarding(const struct nlmsghdr *reply, void *forwards)
{
    *(bool *)forwards =
        netlink_u32(netlink_find(reply, sizeof(struct netconfmsg), NETCONFA_FORWARDING), 0);
}

bool host_forwards(struct host *host, int family, int ifindex)
{
    struct netlink_request request;
    struct netconfmsg *header = netlink_begin(&request, RTM_GETNETCONF, 0, sizeof(*header));
    bool forwards = false;

    header->ncm_family = (uint8_t)family;
    mnl_attr_put_u32(&request.header, NETCONFA_IFINDEX, (uint32_t)ifindex);
    netlink_ask(host, &request, read_forwarding, &forwards);
    return forwards;
}

struct host_sysctl_name host_forwarding_sysctl(int family, const char *device)
{
    struct host_sysctl_name name;
    char escaped[IF_NAMESIZE];

    snprintf(escaped, sizeof(escaped), "%s", device);
    for (char *dot = escaped; (dot = strchr(dot, '.'));)
        *dot = '/';
    snprintf(name.text, sizeof(name.text), "net.ipv%d.conf.%s.forwarding",
             family == AF_INET6 ? 6 : 4, escaped);
    return name;
}

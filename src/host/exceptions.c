#include "host/exceptions.h"

#include <errno.h>
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>

#include "host/netlink.h"

static void list_prefix(void *list, uint8_t family, const struct nlattr *address, uint8_t length)
{
    struct prefix *prefix = netlink_append(list, sizeof(*prefix));

    *prefix = (struct prefix){{.family = family}, length};
    netlink_copy(address, prefix->address.bytes, address_size(&prefix->address));
}

static void list_route(const struct nlmsghdr *reply, void *list)
{
    const struct rtmsg *header = mnl_nlmsg_get_payload(reply);
    size_t size = sizeof(*header);
    bool has_gateway = netlink_find(reply, size, RTA_GATEWAY) || netlink_find(reply, size, RTA_VIA);

    if (header->rtm_dst_len || (header->rtm_type == RTN_UNICAST && !has_gateway))
        list_prefix(list, header->rtm_family, netlink_find(reply, size, RTA_DST),
                    header->rtm_dst_len);
}

static void list_rule(const struct nlmsghdr *reply, void *list)
{
    const struct fib_rule_hdr *header = mnl_nlmsg_get_payload(reply);

    if (header->dst_len)
        list_prefix(list, header->family, netlink_find(reply, sizeof(*header), FRA_DST),
                    header->dst_len);
}

static int dump(uint16_t type, int family, netlink_reply_fn *visit, struct netlink_list *list)
{
    struct netlink_request request;
    /* A rule's header is laid out as a route's is. */
    struct rtmsg *header = netlink_begin(&request, type, 0, sizeof(*header));

    header->rtm_family = (uint8_t)family;
    return netlink_dump_briefly(&request, HOST_MOST_ROUTES, visit, list);
}

bool host_route_exceptions(int family, struct prefix **prefixes, size_t *count)
{
    struct netlink_list list = {0};
    int code = dump(RTM_GETROUTE, family, list_route, &list)
                   ?: dump(RTM_GETRULE, family, list_rule, &list);

    *prefixes = list.items;
    *count = list.count;
    /* Such a kernel has no rules. */
    return code == 0 || code == -EAFNOSUPPORT || code == -EOPNOTSUPP;
}

#include "host/watch.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>
#include <unistd.h>

#define GROUP(name) (1U << (RTNLGRP_##name - 1))

enum {
    NOTICES_PER_DRAIN = 1024
};

int host_watch_open(struct error *error)
{
    struct sockaddr_nl groups = {
        .nl_family = AF_NETLINK,
        .nl_groups = GROUP(LINK) | GROUP(IPV4_IFADDR) | GROUP(IPV6_IFADDR) | GROUP(IPV4_ROUTE) |
                     GROUP(IPV6_ROUTE) | GROUP(IPV4_RULE) | GROUP(IPV6_RULE) | GROUP(NEXTHOP) |
                     GROUP(IPV4_NETCONF) | GROUP(IPV6_NETCONF),
    };
    int descriptor = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);

    if (descriptor >= 0 && bind(descriptor, (struct sockaddr *)&groups, sizeof(groups)) == 0)
        return descriptor;

    int result = error_system(error, -errno, "can't watch the network for changes");
    if (descriptor >= 0)
        close(descriptor);
    return result;
}

static unsigned change_of(const struct nlmsghdr *notice)
{
    switch (notice->nlmsg_type) {
    case RTM_NEWLINK:
    case RTM_DELLINK:
        return HOST_CHANGED_LINKS;
    case RTM_NEWADDR:
    case RTM_DELADDR:
        return HOST_CHANGED_ADDRESSES;
    default:
        return HOST_CHANGED_ROUTES;
    }
}

unsigned host_watch_drain(int descriptor)
{
    unsigned changes = 0;

    for (int i = 0; i < NOTICES_PER_DRAIN; i++) {
        struct nlmsghdr notice; /* the rest of the datagram is discarded */

        if (recv(descriptor, &notice, sizeof(notice), 0) == sizeof(notice))
            changes |= change_of(&notice);
        else if (errno == ENOBUFS)
            changes = HOST_CHANGED_ALL;
        else
            break;
    }
    return changes;
}

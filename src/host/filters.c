#include "host/filters.h"

#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>

#include "host/netlink.h"

static bool has_filters_at(struct host *host, int ifindex, uint32_t direction)
{
    struct netlink_request request;
    struct tcmsg *header = netlink_begin(&request, RTM_GETTFILTER, NLM_F_DUMP, sizeof(*header));
    bool found = false;

    header->tcm_ifindex = ifindex;
    header->tcm_parent = TC_H_MAKE(TC_H_CLSACT, direction);
    return netlink_ask(host, &request, netlink_note_reply, &found) < 0 || found;
}

bool host_has_tc_filters(struct host *host, int ifindex)
{
    return has_filters_at(host, ifindex, TC_H_MIN_INGRESS) ||
           has_filters_at(host, ifindex, TC_H_MIN_EGRESS);
}

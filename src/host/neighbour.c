#include "host/neighbour.h"

#include <errno.h>
#include <linux/rtnetlink.h>

#include "host/netlink.h"

static struct ndmsg *begin(struct netlink_request *request, uint16_t type, uint16_t flags,
                           int ifindex, const struct address *address)
{
    struct ndmsg *header = netlink_begin(request, type, flags, sizeof(*header));

    header->ndm_family = (uint8_t)address->family;
    header->ndm_ifindex = ifindex;
    mnl_attr_put(&request->header, NDA_DST, address_size(address), address->bytes);
    return header;
}

static void read_neighbour(const struct nlmsghdr *reply, void *context)
{
    const struct ndmsg *header = mnl_nlmsg_get_payload(reply);
    struct host_neighbour *neighbour = context;

    neighbour->state = header->ndm_state;
    /* Every extended flag is some program's claim on the entry, and an update would clear it. */
    neighbour->foreign = (header->ndm_state & (NUD_PERMANENT | NUD_NOARP)) ||
                         (header->ndm_flags & NTF_EXT_LEARNED) ||
                         netlink_u32(netlink_find(reply, sizeof(*header), NDA_FLAGS_EXT), 0);
    netlink_copy(netlink_find(reply, sizeof(*header), NDA_LLADDR), neighbour->mac, ETH_ALEN);
}

int host_neighbour_get(struct host *host, int ifindex, const struct address *address,
                       struct host_neighbour *neighbour)
{
    struct netlink_request request;

    *neighbour = (struct host_neighbour){0};
    begin(&request, RTM_GETNEIGH, 0, ifindex, address);
    return netlink_ask(host, &request, read_neighbour, neighbour);
}

int host_neighbour_reprobe(struct host *host, int ifindex, const struct address *address)
{
    struct netlink_request request;
    struct host_neighbour neighbour;
    int result = host_neighbour_get(host, ifindex, address, &neighbour);

    if (result < 0 && result != -ENOENT)
        return result;
    if (neighbour.foreign || !(neighbour.state & (NUD_REACHABLE | NUD_STALE | NUD_DELAY)))
        return 0;
    /* Without NLM_F_REPLACE the entry keeps its MAC and its router flag. */
    begin(&request, RTM_NEWNEIGH, 0, ifindex, address)->ndm_state = NUD_PROBE;
    return netlink_ask(host, &request, NULL, NULL);
}

int host_neighbour_add(struct host *host, int ifindex, const struct address *address)
{
    static const uint8_t nobody[ETH_ALEN] = {0x02, 'd', 'i', 'e', 'l', 'b'};
    struct netlink_request request;

    begin(&request, RTM_NEWNEIGH, NLM_F_CREATE | NLM_F_REPLACE, ifindex, address)->ndm_state =
        NUD_NOARP;
    mnl_attr_put(&request.header, NDA_LLADDR, ETH_ALEN, nobody);
    return netlink_ask(host, &request, NULL, NULL);
}

int host_neighbour_delete(struct host *host, int ifindex, const struct address *address)
{
    struct netlink_request request;

    begin(&request, RTM_DELNEIGH, 0, ifindex, address);
    int result = netlink_ask(host, &request, NULL, NULL);
    return result == -ENOENT ? 0 : result;
}

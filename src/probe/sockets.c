#include "probe/sockets.h"

#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum {
    DUMP_BYTES = 32768
};

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

struct dump {
    uint64_t ports[(UINT16_MAX + 1) / 64];
    int protocol;
    struct listener *items;
    size_t count;
};

/* Sockets that compare equal here share their traffic. */
static int compare_groups(const struct listener *a, const struct listener *b)
{
    int order = ORDER(a->protocol, b->protocol);

    order = order ? order : memcmp(&a->bound, &b->bound, sizeof(a->bound));
    order = order ? order : ORDER(a->device, b->device);
    order = order ? order : ORDER(a->family, b->family);
    return order ? order : ORDER(a->v6only, b->v6only);
}

int sockets_compare(const struct listener *a, const struct listener *b)
{
    int order = compare_groups(a, b);

    return order ? order : ORDER(a->cookie, b->cookie);
}

static int compare_items(const void *a, const void *b)
{
    return sockets_compare(a, b);
}

static bool names_mptcp(const struct nlattr *upper_layer)
{
    const struct nlattr *attribute;

    mnl_attr_for_each_nested(attribute, upper_layer) {
        if (mnl_attr_get_type(attribute) == INET_ULP_INFO_NAME)
            return strcmp(mnl_attr_get_str(attribute), "mptcp") == 0;
    }
    return false;
}

static int take_attribute(const struct nlattr *attribute, void *context)
{
    struct listener *listener = context;

    /* The kernel sets v6only on any socket with a specific IPv6 address. */
    if (mnl_attr_get_type(attribute) == INET_DIAG_SKV6ONLY)
        listener->v6only = mnl_attr_get_u8(attribute);
    else if (mnl_attr_get_type(attribute) == INET_DIAG_ULP_INFO)
        listener->mptcp = names_mptcp(attribute);
    return MNL_CB_OK;
}

static struct address bound_address(const struct inet_diag_msg *socket)
{
    const uint32_t *words = socket->id.idiag_src;

    if (socket->idiag_family == AF_INET6 && !words[0] && !words[1] && words[2] == htonl(0xffff))
        return address_from_bytes(AF_INET, &words[3]);
    return address_from_bytes(socket->idiag_family, words);
}

static int take_socket(const struct nlmsghdr *header, void *context)
{
    const struct inet_diag_msg *socket = mnl_nlmsg_get_payload(header);
    struct dump *dump = context;
    uint16_t port = ntohs(socket->id.idiag_sport);

    if (!(dump->ports[port / 64] >> port % 64 & 1))
        return MNL_CB_OK;

    struct listener *listener = APPEND(dump->items, dump->count);
    *listener = (struct listener){
        .protocol = dump->protocol,
        .family = socket->idiag_family,
        .bound = {bound_address(socket), port},
        .device = socket->id.idiag_if,
        .cookie = (uint64_t)socket->id.idiag_cookie[1] << 32 | socket->id.idiag_cookie[0],
        .inode = socket->idiag_inode,
        .queue = socket->idiag_rqueue,
        .backlog = dump->protocol == IPPROTO_TCP ? socket->idiag_wqueue : 0,
    };
    return mnl_attr_parse(header, sizeof(*socket), take_attribute, listener);
}

static int dump_sockets(struct mnl_socket *netlink, int family, int protocol, struct dump *dump)
{
    _Alignas(struct nlmsghdr) char buffer[DUMP_BYTES];
    struct nlmsghdr *header = mnl_nlmsg_put_header(buffer);
    struct inet_diag_req_v2 *request = mnl_nlmsg_put_extra_header(header, sizeof(*request));
    int status = MNL_CB_OK;

    header->nlmsg_type = SOCK_DIAG_BY_FAMILY;
    header->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
    request->sdiag_family = (uint8_t)family;
    request->sdiag_protocol = (uint8_t)protocol;
    request->idiag_states = 1U << (protocol == IPPROTO_TCP ? TCP_LISTEN : TCP_CLOSE);
    request->idiag_ext = 1U << (INET_DIAG_INFO - 1); /* brings the upper layer's name */
    dump->protocol = protocol;
    if (mnl_socket_sendto(netlink, header, header->nlmsg_len) < 0)
        return -errno;
    while (status == MNL_CB_OK) {
        ssize_t size = mnl_socket_recvfrom(netlink, buffer, sizeof(buffer));

        status = size < 0 ? MNL_CB_ERROR : mnl_cb_run(buffer, size, 0, 0, take_socket, dump);
    }
    return status == MNL_CB_ERROR ? -errno : 0;
}

static int dump_all(struct dump *dump)
{
    struct mnl_socket *netlink = mnl_socket_open2(NETLINK_SOCK_DIAG, SOCK_CLOEXEC);
    int code = netlink ? 0 : -errno;

    for (int i = 0; i < 4 && code == 0; i++)
        code = dump_sockets(netlink, i % 2 ? AF_INET6 : AF_INET, i / 2 ? IPPROTO_UDP : IPPROTO_TCP,
                            dump);
    if (netlink)
        mnl_socket_close(netlink);
    return code;
}

/* A dump that is resumed while sockets come and go can report one twice. */
static size_t sort_uniquely(struct listener *items, size_t count)
{
    size_t kept = 0;

    if (count)
        qsort(items, count, sizeof(*items), compare_items);
    for (size_t i = 0; i < count; i++)
        if (!kept || items[i].cookie != items[kept - 1].cookie)
            items[kept++] = items[i];
    return kept;
}

int sockets_list(const uint16_t *ports, size_t port_count, struct listener **items, size_t *count,
                 struct error *error)
{
    struct dump dump = {0};

    for (size_t i = 0; i < port_count; i++)
        dump.ports[ports[i] / 64] |= UINT64_C(1) << ports[i] % 64;

    int code = port_count ? dump_all(&dump) : 0;
    if (code < 0) {
        free(dump.items);
        return error_system(error, code, "cannot list the listening sockets");
    }
    *items = dump.items;
    *count = sort_uniquely(dump.items, dump.count);
    return 0;
}

static struct listener_list find_group(struct listener_list all, const struct listener *key)
{
    size_t first = 0;

    for (size_t beyond = all.count; first < beyond;) {
        size_t middle = first + (beyond - first) / 2;

        if (compare_groups(&all.items[middle], key) < 0)
            first = middle + 1;
        else
            beyond = middle;
    }

    size_t end = first;
    while (end < all.count && compare_groups(&all.items[end], key) == 0)
        end++;
    return (struct listener_list){end > first ? &all.items[first] : NULL, end - first};
}

/* As the kernel scores them: bound to the device first, then IPv4 sockets before IPv6 ones. */
static struct listener_list find_best(struct listener_list all, struct listener key, int family)
{
    struct listener_list group = {0};

    for (int round = 0; round < 2 && !group.count; round++, key.device = 0) {
        for (int rank = 0; rank < 2 && !group.count; rank++) {
            struct listener variant = key;

            variant.family = rank ? AF_INET6 : family;
            variant.v6only = family == AF_INET6 && !rank;
            group = find_group(all, &variant);
            if (!group.count && rank && address_is_wildcard(&key.bound.address)) {
                variant.bound.address.family = AF_INET6; /* dual-stack */
                group = find_group(all, &variant);
            }
        }
    }
    return group;
}

struct listener_list listeners_match(struct listener_list all, int protocol,
                                     const struct endpoint *destination, unsigned device)
{
    struct listener key = {.protocol = protocol, .bound = *destination, .device = device};
    uint16_t family = destination->address.family;
    struct listener_list group = find_best(all, key, family);

    key.bound.address = (struct address){.family = family};
    return group.count ? group : find_best(all, key, family);
}

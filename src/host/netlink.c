#include "host/netlink.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum {
    REPLY_BYTES = 32768, /* the most that the kernel puts in one part of a dump */
    DUMP_ATTEMPTS = 16,
    MORE_TO_READ = 1
};

int netlink_open(int bus, struct host **host, struct error *error)
{
    struct mnl_socket *socket = mnl_socket_open2(bus, SOCK_CLOEXEC);

    *host = NULL;
    if (!socket)
        return error_system(error, -errno, "can't open a netlink socket");
    *host = NEW(struct host);
    (*host)->socket = socket;
    return 0;
}

int host_open(struct host **host, struct error *error)
{
    return netlink_open(NETLINK_ROUTE, host, error);
}

void host_close(struct host *host)
{
    if (host)
        mnl_socket_close(host->socket);
    free(host);
}

void *netlink_begin(struct netlink_request *request, uint16_t type, uint16_t flags, size_t size)
{
    *request = (struct netlink_request){
        .header = {.nlmsg_len = (uint32_t)(MNL_NLMSG_HDRLEN + MNL_ALIGN(size)),
                   .nlmsg_type = type,
                   .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags}};
    return request->payload;
}

/* Unlike mnl_cb_run(), reads an interrupted dump to its end, so the socket stays usable. */
static int read_part(struct host *host, netlink_reply_fn *visit, void *context, bool *interrupted)
{
    _Alignas(struct nlmsghdr) char buffer[REPLY_BYTES];
    int size = (int)TEMP_FAILURE_RETRY(mnl_socket_recvfrom(host->socket, buffer, sizeof(buffer)));

    if (size < 0)
        return -errno;
    for (const struct nlmsghdr *reply = (const struct nlmsghdr *)buffer; mnl_nlmsg_ok(reply, size);
         reply = mnl_nlmsg_next(reply, &size)) {
        if (reply->nlmsg_seq != host->sequence)
            continue;
        *interrupted |= (reply->nlmsg_flags & NLM_F_DUMP_INTR) != 0;
        if (reply->nlmsg_type == NLMSG_ERROR || reply->nlmsg_type == NLMSG_DONE) {
            const int *code = mnl_nlmsg_get_payload(reply);
            return *code < 0 ? *code : 0;
        }
        if (host->most_replies && ++host->replies > host->most_replies)
            return -E2BIG;
        if (visit)
            visit(reply, context);
    }
    return MORE_TO_READ;
}

int netlink_ask(struct host *host, struct netlink_request *request, netlink_reply_fn *visit,
                void *context)
{
    bool interrupted = false;
    int result = MORE_TO_READ;

    request->header.nlmsg_seq = ++host->sequence;
    if (mnl_socket_sendto(host->socket, request, request->header.nlmsg_len) < 0)
        return -errno;
    while (result == MORE_TO_READ)
        result = read_part(host, visit, context, &interrupted);
    return !result && interrupted ? -EAGAIN : result;
}

void netlink_note_reply(const struct nlmsghdr *reply, void *found)
{
    (void)reply;
    *(bool *)found = true;
}

int netlink_dump(struct host *host, struct netlink_request *request, netlink_reply_fn *visit,
                 struct netlink_list *list)
{
    int result = -EAGAIN;

    request->header.nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
    for (int attempt = 0; result == -EAGAIN && attempt < DUMP_ATTEMPTS; attempt++) {
        result = netlink_ask(host, request, visit, list);
        if (result < 0) {
            free(list->items);
            *list = (struct netlink_list){0};
        }
    }
    return result;
}

int netlink_dump_briefly(struct netlink_request *request, size_t most, netlink_reply_fn *visit,
                         struct netlink_list *list)
{
    struct host *own;
    struct error ignored;
    int result = host_open(&own, &ignored);

    if (!own)
        return result;
    own->most_replies = most;
    request->header.nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
    result = netlink_ask(own, request, visit, list);
    host_close(own);
    return result;
}

void *netlink_append(struct netlink_list *list, size_t size)
{
    list->items = memory_grow(list->items, list->count, size);
    return (char *)list->items + size * list->count++;
}

const struct nlattr *netlink_find(const struct nlmsghdr *reply, size_t header_size, uint16_t type)
{
    const struct nlattr *attribute;

    mnl_attr_for_each(attribute, reply, header_size)
        if (mnl_attr_get_type(attribute) == type)
            return attribute;
    return NULL;
}

const struct nlattr *netlink_find_nested(const struct nlattr *nest, uint16_t type)
{
    const struct nlattr *attribute;

    if (!nest)
        return NULL;
    mnl_attr_for_each_nested(attribute, nest)
        if (mnl_attr_get_type(attribute) == type)
            return attribute;
    return NULL;
}

bool netlink_copy(const struct nlattr *attribute, void *out, size_t size)
{
    if (!attribute || mnl_attr_get_payload_len(attribute) != size)
        return false;
    memcpy(out, mnl_attr_get_payload(attribute), size);
    return true;
}

uint32_t netlink_u32(const struct nlattr *attribute, uint32_t absent)
{
    netlink_copy(attribute, &absent, sizeof(absent));
    return absent;
}

const char *netlink_text(const struct nlattr *attribute)
{
    if (!attribute || mnl_attr_validate(attribute, MNL_TYPE_NUL_STRING) < 0)
        return "";
    return mnl_attr_get_str(attribute);
}

/* Requests and replies on a handle's netlink socket. Private to this module. */
#pragma once

#include <libmnl/libmnl.h>
#include <stdint.h>

#include "host/host.h"

struct host {
    struct mnl_socket *socket;
    uint32_t sequence;
    size_t replies, most_replies; /* past a limit that is not 0, the handle is of no more use */
};

struct netlink_request {
    struct nlmsghdr header;
    char payload[1024];
};

/* An array under construction, for netlink_append(). */
struct netlink_list {
    void *items;
    size_t count;
};

typedef void netlink_reply_fn(const struct nlmsghdr *reply, void *context);

int netlink_open(int bus, struct host **host, struct error *error);
/* Begins a request and returns its zeroed family header. */
void *netlink_begin(struct netlink_request *request, uint16_t type, uint16_t flags, size_t size);
/* Reads to the end of the answer. `visit` may be NULL, and must not use the handle. */
int netlink_ask(struct host *host, struct netlink_request *request, netlink_reply_fn *visit,
                void *context);
/* A `visit` that only sets the bool that it gets as context. */
void netlink_note_reply(const struct nlmsghdr *reply, void *found);
/* Runs a dump into an empty list, which `visit` gets as context. A failure leaves it empty. */
int netlink_dump(struct host *host, struct netlink_request *request, netlink_reply_fn *visit,
                 struct netlink_list *list);
/* Adds to the list, on a socket of its own, and gives up with -E2BIG past `most` replies. */
int netlink_dump_briefly(struct netlink_request *request, size_t most, netlink_reply_fn *visit,
                         struct netlink_list *list);
void *netlink_append(struct netlink_list *list, size_t size);

/* These give NULL or `absent` for an attribute that is not there, and take NULL for one. */
const struct nlattr *netlink_find(const struct nlmsghdr *reply, size_t header_size, uint16_t type);
const struct nlattr *netlink_find_nested(const struct nlattr *nest, uint16_t type);
uint32_t netlink_u32(const struct nlattr *attribute, uint32_t absent);
const char *netlink_text(const struct nlattr *attribute);
/* Copies the payload if it has exactly `size` bytes. */
bool netlink_copy(const struct nlattr *attribute, void *out, size_t size);

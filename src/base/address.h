/* IPv4 and IPv6 addresses as plain values without padding: memcmp and hashing work on them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

struct address {
    uint16_t family;   /* AF_INET or AF_INET6; 0 for none */
    uint8_t bytes[16]; /* IPv4 takes the first four and leaves zeros */
};

struct endpoint {
    struct address address;
    uint16_t port; /* host order; 0 for none */
};

struct prefix {
    struct address address;
    uint16_t length;
};

/* Returned by value, so that `address_text(&a).text` can be an argument of printf. */
struct address_text {
    char text[56];
};

struct address address_from_bytes(int family, const void *bytes);
unsigned address_size(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);
bool address_is_wildcard(const struct address *address);
bool address_is_loopback(const struct address *address);
bool address_is_link_local(const struct address *address);
bool endpoint_equal(const struct endpoint *a, const struct endpoint *b);
bool prefix_contains(const struct prefix *prefix, const struct address *address);

bool address_parse(const char *text, struct address *address);
/* ADDRESS, A.B.C.D:PORT, [ADDRESS] or [ADDRESS]:PORT. */
bool endpoint_parse(const char *text, struct endpoint *endpoint);
/* ADDRESS/LENGTH, or an address alone. */
bool prefix_parse(const char *text, struct prefix *prefix);

struct address_text address_text(const struct address *address);
struct address_text endpoint_text(const struct endpoint *endpoint);

socklen_t endpoint_to_sockaddr(const struct endpoint *endpoint, struct sockaddr_storage *storage);
struct endpoint endpoint_from_sockaddr(const struct sockaddr *sockaddr);

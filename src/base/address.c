#include "base/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

unsigned address_size(const struct address *address)
{
    return address->family == AF_INET6 ? 16 : 4;
}

struct address address_from_bytes(int family, const void *bytes)
{
    struct address address = {.family = (uint16_t)family};

    memcpy(address.bytes, bytes, address_size(&address));
    return address;
}

bool address_equal(const struct address *a, const struct address *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

bool address_is_wildcard(const struct address *address)
{
    return address_equal(address, &(struct address){.family = address->family});
}

bool address_is_loopback(const struct address *address)
{
    if (address->family == AF_INET)
        return address->bytes[0] == 127;
    return memcmp(address->bytes, &in6addr_loopback, 16) == 0;
}

bool address_is_link_local(const struct address *address)
{
    return address->family == AF_INET6 && address->bytes[0] == 0xfe &&
           (address->bytes[1] & 0xc0) == 0x80;
}

bool endpoint_equal(const struct endpoint *a, const struct endpoint *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

bool prefix_contains(const struct prefix *prefix, const struct address *address)
{
    unsigned whole = prefix->length / 8;
    unsigned rest = prefix->length % 8;

    if (prefix->address.family != address->family ||
        memcmp(prefix->address.bytes, address->bytes, whole) != 0)
        return false;
    return !rest || (prefix->address.bytes[whole] ^ address->bytes[whole]) >> (8 - rest) == 0;
}

bool address_parse(const char *text, struct address *address)
{
    *address = (struct address){.family = strchr(text, ':') ? AF_INET6 : AF_INET};
    return inet_pton(address->family, text, address->bytes) == 1;
}

static bool parse_part(const char *text, const char *end, struct address *address)
{
    char part[INET6_ADDRSTRLEN];

    return snprintf(part, sizeof(part), "%.*s", (int)(end - text), text) < (int)sizeof(part) &&
           address_parse(part, address);
}

static bool parse_number(const char *text, unsigned long least, unsigned long most, uint16_t *out)
{
    char *end;
    unsigned long value = strtoul(text, &end, 10);

    *out = (uint16_t)value;
    return *text >= '0' && *text <= '9' && !*end && value >= least && value <= most;
}

bool endpoint_parse(const char *text, struct endpoint *endpoint)
{
    bool bracketed = *text == '[';
    const char *end = strchr(text, bracketed ? ']' : ':');

    endpoint->port = 0;
    if (address_parse(text, &endpoint->address))
        return true;
    if (!end || !parse_part(text + bracketed, end, &endpoint->address) ||
        bracketed != (endpoint->address.family == AF_INET6))
        return false;
    end += bracketed;
    return !*end || (*end == ':' && parse_number(end + 1, 1, UINT16_MAX, &endpoint->port));
}

bool prefix_parse(const char *text, struct prefix *prefix)
{
    const char *end = strchrnul(text, '/');

    if (!parse_part(text, end, &prefix->address))
        return false;
    prefix->length = (uint16_t)(8 * address_size(&prefix->address));
    return !*end || parse_number(end + 1, 0, prefix->length, &prefix->length);
}

struct address_text address_text(const struct address *address)
{
    struct address_text out = {""};

    inet_ntop(address->family, address->bytes, out.text, sizeof(out.text));
    return out;
}

struct address_text endpoint_text(const struct endpoint *endpoint)
{
    struct address_text host = address_text(&endpoint->address);
    struct address_text out;

    if (!endpoint->port)
        return host;
    snprintf(out.text, sizeof(out.text),
             endpoint->address.family == AF_INET6 ? "[%.46s]:%u" : "%.46s:%u", host.text,
             endpoint->port);
    return out;
}

socklen_t endpoint_to_sockaddr(const struct endpoint *endpoint, struct sockaddr_storage *storage)
{
    struct sockaddr_in *v4 = (struct sockaddr_in *)storage;
    struct sockaddr_in6 *v6 = (struct sockaddr_in6 *)storage;

    memset(storage, 0, sizeof(*storage));
    if (endpoint->address.family == AF_INET) {
        *v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(endpoint->port)};
        memcpy(&v4->sin_addr, endpoint->address.bytes, 4);
        return sizeof(*v4);
    }
    *v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(endpoint->port)};
    memcpy(&v6->sin6_addr, endpoint->address.bytes, 16);
    return sizeof(*v6);
}

struct endpoint endpoint_from_sockaddr(const struct sockaddr *sockaddr)
{
    const struct sockaddr_in *v4 = (const struct sockaddr_in *)sockaddr;
    const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)sockaddr;

    if (sockaddr->sa_family == AF_INET)
        return (struct endpoint){address_from_bytes(AF_INET, &v4->sin_addr), ntohs(v4->sin_port)};
    return (struct endpoint){address_from_bytes(AF_INET6, &v6->sin6_addr), ntohs(v6->sin6_port)};
}

/* The keys of a service, and their defaults. */
#include <netinet/in.h>

#include "base/memory.h"
#include "config/keys.h"
#include "config/words.h"

enum {
    SECOND_MS = 1000,
    MINUTE_MS = 60 * SECOND_MS,
    HOUR_MS = 60 * MINUTE_MS,
    DAY_MS = 24 * HOUR_MS
};

static struct config_service default_service(const struct node *name)
{
    return (struct config_service){
        .name = memory_string(name->text),
        .line = name->line,
        .protocol = IPPROTO_TCP,
        .policy = POLICY_PENDING,
        .steer = STEER_AUTO,
        .pending_timeout_ms = 2 * SECOND_MS,
        .idle_timeout_ms = 3 * HOUR_MS,
        .slow_start_ms = 5 * SECOND_MS,
        .check = {.type = CHECK_TCP,
                  .interval_ms = 500,
                  .timeout_ms = SECOND_MS,
                  .fall = 3,
                  .rise = 2,
                  .status_min = 200,
                  .status_max = 399,
                  .path = memory_string("/"),
                  .host = memory_string(""),
                  .send = memory_string("")},
    };
}

static int read_protocol(const struct value *value)
{
    struct config_service *service = value->owner;
    int result = keys_keyword(value);
    bool udp = service->protocol == 1; /* the keyword's position, so far */

    service->protocol = udp ? IPPROTO_UDP : IPPROTO_TCP;
    if (udp) {
        service->idle_timeout_ms = 30 * SECOND_MS;
        service->check.type = CHECK_UDP;
    }
    return result;
}

static int read_listen(const struct value *value)
{
    struct config_service *service = value->owner;
    struct endpoint *listen = APPEND(service->listens, service->listen_count);
    struct value item = *value;

    item.field = listen;

    int result = keys_endpoint(&item);
    if (result)
        return result;
    if (!keys_is_unicast(&listen->address))
        return keys_refuse(value, "an address that is not " KEYS_NOT_UNICAST);
    if (service->mode != MODE_LOCAL && address_is_wildcard(&listen->address))
        return keys_refuse(value, "a wildcard only with mode: local; name the address");

    struct listen_key key = {*listen, (uint16_t)service->protocol};
    const struct node *first = table_get(value->reading->listens, &key, sizeof(key));
    if (first)
        return message_at(&value->reading->reader, value->node->line,
                          "repeated listen address %s, first on line %u; an address, port and "
                          "protocol are accepted once",
                          endpoint_text(listen).text, first->line);
    table_put(value->reading->listens, &key, sizeof(key), (void *)value->node);
    return keys_limit(value, table_count(value->reading->listens), MAX_LISTENS, "listen addresses");
}

static int read_listens(const struct value *value)
{
    return keys_read_list(value, read_listen);
}

static int read_prefix(const struct value *value)
{
    struct config_prefixes *prefixes = value->field;
    struct prefix *prefix = APPEND(prefixes->items, prefixes->count);

    if (!prefix_parse(value->node->text, prefix))
        return keys_refuse(value, "an IP address or a prefix, as in 192.0.2.0/24 or 2001:db8::/32");
    for (unsigned bit = prefix->length; bit < 8 * address_size(&prefix->address); bit++)
        prefix->address.bytes[bit / 8] &= (uint8_t) ~(0x80 >> bit % 8);
    return keys_limit(value, ++value->reading->prefixes, MAX_PREFIXES, "prefixes");
}

static int read_prefixes(const struct value *value)
{
    return keys_read_list(value, read_prefix);
}

#define FIELD(member) .offset = offsetof(struct config_service, member)

const struct key keys_of_service[] = {
    {"mode", keys_keyword, FIELD(mode), .words = words_modes,
     .example = "local, nat, direct, tunnel"},
    {"protocol", read_protocol, FIELD(protocol),
     .words = (const char *const[]){"tcp", "udp", NULL}},
    {"listen", read_listens, .least = 1, .most = MAX_LISTENS_PER_SERVICE,
     .example = "addresses with ports, as in 192.0.2.10:80"},
    /* An empty `allow` would read as "nobody" and mean "everybody". */
    {"allow", read_prefixes, FIELD(allow), .least = 1, .most = MAX_PREFIXES},
    {"deny", read_prefixes, FIELD(deny), .most = MAX_PREFIXES},
    {"tunnel-from", read_prefixes, FIELD(tunnel_from), .most = MAX_PREFIXES,
     .only = keys_only_local},
    {"policy", keys_keyword, FIELD(policy), .words = words_policies},
    {"steer", keys_keyword, FIELD(steer), .words = (const char *const[]){"auto", "on", "off", NULL},
     .only = keys_only_local},
    {"pending-timeout", keys_duration, FIELD(pending_timeout_ms), .least = 100,
     .most = 10 * MINUTE_MS},
    {"idle-timeout", keys_duration, FIELD(idle_timeout_ms), .least = SECOND_MS, .most = 7 * DAY_MS},
    {"slow-start", keys_duration, FIELD(slow_start_ms), .most = HOUR_MS},
    {"check", keys_check, FIELD(check)},
    {"dies", keys_dies, .most = MAX_DIES_PER_SERVICE,
     .example =
         "a map of names to dies, as in {0: {targets: 10.2.0.10}}; or auto with mode: local"},
    {0},
};

static int read_service(const struct value *value, const struct node *name)
{
    struct config *config = value->owner;
    struct config_service *service = APPEND(config->services, config->service_count);

    *service = default_service(name);
    value->reading->service = service;
    return keys_read(value->reading, keys_of_service, "a service", value->node, name->line,
                     service);
}

int keys_services(const struct value *value)
{
    if (value->node->kind != NODE_MAP)
        return keys_refuse(value, "%s", value->key->example);
    return keys_read_named(value, "service", read_service);
}

/* The keys of a die, and what its service's mode asks of it. */
#include <netinet/in.h>
#include <string.h>

#include "base/memory.h"
#include "config/keys.h"
#include "config/words.h"

static bool must_keep_port(const struct config_service *service)
{
    return service->mode == MODE_DIRECT || service->mode == MODE_TUNNEL ||
           (service->mode == MODE_LOCAL && service->protocol == IPPROTO_UDP);
}

static bool changes_port(const struct config_service *service, const struct endpoint *target)
{
    for (size_t i = 0; target->port && i < service->listen_count; i++)
        if (target->port != service->listens[i].port)
            return true;
    return false;
}

/* A target without a port takes that of each listen address. */
static bool same_target(const struct config_service *service, const struct endpoint *a,
                        const struct endpoint *b)
{
    if (!address_equal(&a->address, &b->address) || !a->port == !b->port)
        return endpoint_equal(a, b);
    for (size_t i = 0; i < service->listen_count; i++)
        if (service->listens[i].port == (a->port ? a->port : b->port))
            return true;
    return false;
}

static int read_target(const struct value *value)
{
    const struct config_service *service = value->reading->service;
    struct config_die *die = value->owner;
    struct endpoint target;

    if (!endpoint_parse(value->node->text, &target))
        return keys_refuse(value, "an IP address, with or without a port, as in 10.2.0.10, "
                                  "10.2.0.10:8080 or, with the quotes, \"[2001:db8::10]:8080\"");
    if (address_is_wildcard(&target.address) || !keys_is_unicast(&target.address))
        return keys_refuse(value, "the address of one host: not a wildcard, " KEYS_NOT_UNICAST);
    if (service->mode != MODE_LOCAL && address_is_loopback(&target.address))
        return keys_refuse(value, "a loopback address only with mode: local");
    if (must_keep_port(service) && changes_port(service, &target))
        return keys_refuse(value, "an address alone, since %s mode can't change the port%s",
                           config_mode_name(service->mode),
                           service->mode == MODE_LOCAL ? " of udp" : "");
    for (size_t i = 0; i < die->target_count; i++)
        if (same_target(service, &die->targets[i], &target))
            return keys_refuse(value, "each target once in a die, and this one repeats %s",
                               endpoint_text(&die->targets[i]).text);
    *APPEND(die->targets, die->target_count) = target;
    return 0;
}

static int read_targets(const struct value *value)
{
    return keys_read_list(value, read_target);
}

static int read_weight(const struct value *value)
{
    struct error error;

    if (config_parse_weight(value->node->text, value->field, &error) == 0)
        return 0;
    return message_at(&value->reading->reader, value->node->line, "%s", error.text);
}

static int read_cpu_range(const struct value *value)
{
    struct config_die *die = value->owner;
    cpu_set_t cpus;

    if (!cpus_parse(value->node->text, &cpus) || !CPU_COUNT(&cpus))
        return keys_refuse(value, "CPUs from 0 to %d, as in 0-7,64-71", CPU_SETSIZE - 1);
    if (!die->cpus)
        die->cpus = NEW(cpu_set_t);
    CPU_OR(die->cpus, die->cpus, &cpus);
    return 0;
}

static int read_cpus(const struct value *value)
{
    return keys_read_list(value, read_cpu_range);
}

#define FIELD(member) .offset = offsetof(struct config_die, member)

const struct key keys_of_die[] = {
    {"targets", read_targets, .most = MAX_TARGETS_PER_DIE},
    {"weight", read_weight, FIELD(weight)},
    {"cpus", read_cpus, .least = 1, .most = CPU_SETSIZE, .only = keys_only_local},
    {"agent", keys_endpoint, FIELD(agent)},
    {0},
};

static bool has_family(const struct config_die *die, int family)
{
    for (size_t i = 0; i < die->target_count; i++)
        if (die->targets[i].address.family == family)
            return true;
    return false;
}

static int check_front_die(const struct reading *reading, const struct config_die *die)
{
    const struct config_service *service = reading->service;

    if (!die->target_count)
        return message_at(&reading->reader, die->line,
                          "die %s has no targets; %s mode needs at least one address",
                          message_quote(die->name).text, config_mode_name(service->mode));
    for (size_t i = 0; service->mode != MODE_TUNNEL && i < service->listen_count; i++) {
        int family = service->listens[i].address.family;

        if (!has_family(die, family))
            return message_at(&reading->reader, die->line,
                              "die %s has no IPv%d target for %s; %s mode needs one of every "
                              "address family that the service listens on",
                              message_quote(die->name).text, family == AF_INET ? 4 : 6,
                              endpoint_text(&service->listens[i]).text,
                              config_mode_name(service->mode));
    }
    return 0;
}

static int check_local_die(const struct reading *reading, struct config_die *die)
{
    uint32_t index;

    if (words_number(die->name, 0, CPU_SETSIZE - 1, &index))
        die->index = (int)index;
    for (const struct config_die *other = reading->service->dies; other < die; other++)
        if (die->index >= 0 && other->index == die->index)
            return message_at(
                &reading->reader, die->line,
                "die %s has the same number as die %s on line %u; accepted: each number once",
                message_quote(die->name).text, message_quote(other->name).text, other->line);
    if (die->index >= 0 || die->cpus || die->target_count)
        return 0;
    return message_at(&reading->reader, die->line,
                      "die %s can't be found on the machine; accepted: a die's number as the name, "
                      "or cpus, or targets",
                      message_quote(die->name).text);
}

static int read_die(const struct value *value, const struct node *name)
{
    struct reading *reading = value->reading;
    struct config_service *service = reading->service;
    struct config_die *die = APPEND(service->dies, service->die_count);
    int result = keys_limit(value, ++reading->dies, MAX_DIES, "dies");

    *die = (struct config_die){
        .name = memory_string(name->text), .line = name->line, .weight = WEIGHT_AUTO, .index = -1};
    if (!result)
        result = keys_read(reading, keys_of_die, "a die", value->node, name->line, die);
    if (result)
        return result;
    return service->mode == MODE_LOCAL ? check_local_die(reading, die)
                                       : check_front_die(reading, die);
}

int keys_dies(const struct value *value)
{
    struct config_service *service = value->owner;

    if (value->node->kind == NODE_MAP && value->node->count)
        return keys_read_named(value, "die", read_die);
    if (service->mode != MODE_LOCAL || strcasecmp(value->node->text, "auto") != 0)
        return keys_refuse(value, "%s", value->key->example);
    service->auto_dies = true;
    return 0;
}

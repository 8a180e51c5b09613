#include "config/pairs.h"

struct walk {
    const struct reading *reading;
    const struct config_service *service;
    struct table *targets; /* a set */
    size_t pairs;
};

static int check_pair(struct walk *walk, const struct config_die *die, struct endpoint target)
{
    const struct reader *reader = &walk->reading->reader;
    struct listen_key key = {target, (uint16_t)walk->service->protocol};
    const struct node *listen = NULL;

    if (walk->service->mode == MODE_NAT)
        listen = table_get(walk->reading->listens, &key, sizeof(key));
    if (listen)
        return message_at(reader, die->line,
                          "the target %s is also a listen address, on line %u; nat mode accepts "
                          "only a server's own address",
                          endpoint_text(&target).text, listen->line);
    if (++walk->pairs > MAX_PAIRS)
        return message_at(reader, die->line,
                          "too many pairs of a listen address and a target in the file; at most %d "
                          "are accepted",
                          MAX_PAIRS);
    table_put(walk->targets, &target, sizeof(target), NULL);
    if (table_count(walk->targets) > MAX_TARGETS)
        return message_at(reader, die->line,
                          "too many distinct targets in the file; at most %d are accepted",
                          MAX_TARGETS);
    return 0;
}

static int check_listen(struct walk *walk, const struct config_die *die,
                        const struct endpoint *listen)
{
    enum mode mode = walk->service->mode;
    /* A local die without targets serves at the listen address itself. */
    int result = die->target_count ? 0 : check_pair(walk, die, *listen);

    for (size_t i = 0; !result && i < die->target_count; i++) {
        struct endpoint target = die->targets[i];

        if (!target.port)
            target.port = listen->port;
        if (mode == MODE_TUNNEL || mode == MODE_LOCAL ||
            target.address.family == listen->address.family)
            result = check_pair(walk, die, target);
    }
    return result;
}

int pairs_check(const struct reading *reading, const struct config *config)
{
    struct walk walk = {.reading = reading, .targets = table_new()};
    int result = 0;

    for (size_t s = 0; !result && s < config->service_count; s++) {
        const struct config_service *service = &config->services[s];

        walk.service = service;
        for (size_t d = 0; !result && d < service->die_count; d++)
            for (size_t l = 0; !result && l < service->listen_count; l++)
                result = check_listen(&walk, &service->dies[d], &service->listens[l]);
    }
    table_free(walk.targets);
    return result;
}

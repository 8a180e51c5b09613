/* The file's top level. */
#include "config/config.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "config/keys.h"
#include "config/pairs.h"
#include "config/words.h"

enum {
    DEFAULT_MAX_FLOWS = 1000000
};

static bool is_system_name(const struct node *node, size_t most_bytes)
{
    const char *text = node->text;

    return node->kind == NODE_TEXT && *text && strlen(text) <= most_bytes &&
           !strpbrk(text, " /:,") && !message_has_control(text);
}

static int read_interface(const struct value *value)
{
    struct config *config = value->owner;
    const char *name = value->node->text;

    if (!is_system_name(value->node, IF_NAMESIZE - 1))
        return keys_refuse(value, "%s, each of up to %d bytes", value->key->example,
                           IF_NAMESIZE - 1);
    for (size_t i = 0; i < config->interface_count; i++)
        if (!strcmp(config->interfaces[i], name))
            return keys_refuse(value, "each interface once, and this one is repeated");
    memcpy(APPEND(config->interfaces, config->interface_count), name, strlen(name) + 1);
    return 0;
}

static int read_interfaces(const struct value *value)
{
    return keys_read_list(value, read_interface);
}

static int read_group(const struct value *value)
{
    if (!is_system_name(value->node, MAX_NAME_BYTES))
        return keys_refuse(value, "the name of a group of users");
    *(char **)value->field = memory_string(value->node->text);
    return 0;
}

#define FIELD(member) .offset = offsetof(struct config, member)

static const struct key keys_of_file[] = {
    {"interfaces", read_interfaces, .least = 1, .most = MAX_INTERFACES,
     .example = "names of network devices, as in eth0 or [eth0, eth1]"},
    {"xdp-mode", keys_keyword, FIELD(xdp_mode),
     .words = (const char *const[]){"auto", "native", "generic", NULL}},
    {"max-flows", keys_number, FIELD(max_flows), .least = MIN_FLOWS, .most = MAX_FLOWS},
    {"metrics", keys_endpoint, FIELD(metrics)},
    {"die-unit", keys_keyword, FIELD(die_unit), .words = words_die_units},
    {"control-group", read_group, FIELD(control_group)},
    {"services", keys_services, .most = MAX_SERVICES,
     .example = "a map of names to services, or {} for none"},
    {0},
};

const char *config_key_name(size_t index)
{
    const struct key *tables[] = {keys_of_file, keys_of_service, keys_of_check, keys_of_die};

    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct key *key = tables[i]; key->name; key++)
            if (!index--)
                return key->name;
    return NULL;
}

static int read_file(struct reading *reading, const struct node *root, struct config *config)
{
    if (!root || root->kind == NODE_EMPTY)
        return message_at(&reading->reader, 1,
                          "the file is empty; it needs interfaces and services");

    int result = keys_read(reading, keys_of_file, "the file", root, root->line, config);
    return result ? result : pairs_check(reading, config);
}

int config_parse(const char *file_name, const void *bytes, size_t size, struct config **config,
                 struct error *error)
{
    struct reading reading = {.reader = {file_name, error}, .listens = table_new()};
    struct tree tree;
    int result = tree_parse(&reading.reader, bytes, size, &tree);

    *config = NEW(struct config);
    (*config)->max_flows = DEFAULT_MAX_FLOWS;
    if (!result)
        result = read_file(&reading, tree.root, *config);
    table_free(reading.listens);
    tree_free(&tree);
    if (result) {
        config_free(*config);
        *config = NULL;
    }
    return result;
}

int config_load(const char *path, struct config **config, struct error *error)
{
    FILE *file = fopen(path, "rbe");

    *config = NULL;
    if (!file)
        return error_system(error, -errno, "%s", path);

    /* Pages that the file does not reach are never touched. The extra byte shows an excess. */
    char *bytes = NEW_ARRAY(char, TREE_MAX_BYTES + 1);
    size_t size = fread(bytes, 1, TREE_MAX_BYTES + 1, file);
    int result = ferror(file) ? error_system(error, -errno, "%s", path)
                              : config_parse(path, bytes, size, config, error);

    free(bytes);
    fclose(file);
    return result;
}

static void free_service(struct config_service *service)
{
    for (size_t i = 0; i < service->die_count; i++) {
        free(service->dies[i].name);
        free(service->dies[i].targets);
        free(service->dies[i].cpus);
    }
    free(service->name);
    free(service->listens);
    free(service->allow.items);
    free(service->deny.items);
    free(service->tunnel_from.items);
    free(service->check.path);
    free(service->check.host);
    free(service->check.send);
    free(service->dies);
}

void config_free(struct config *config)
{
    if (!config)
        return;
    for (size_t i = 0; i < config->service_count; i++)
        free_service(&config->services[i]);
    free(config->services);
    free(config->interfaces);
    free(config->control_group);
    free(config);
}

bool config_forwards_family(const struct config_service *service, int family)
{
    for (size_t i = 0; service->mode != MODE_TUNNEL && i < service->listen_count; i++)
        if (service->listens[i].address.family == family)
            return service->mode != MODE_LOCAL;
    /* A tunnel is routed by its outer header. */
    for (size_t i = 0; service->mode == MODE_TUNNEL && i < service->die_count; i++)
        for (size_t j = 0; j < service->dies[i].target_count; j++)
            if (service->dies[i].targets[j].address.family == family)
                return true;
    return false;
}

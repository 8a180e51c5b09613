#include "config/keys.h"

#include <assert.h>
#include <netinet/in.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/suggest.h"
#include "config/words.h"

enum {
    MOST_KEYS = 16
};

static struct message_text describe(const struct node *node)
{
    switch (node->kind) {
    case NODE_EMPTY:
        return (struct message_text){"(no value)"};
    case NODE_LIST:
        return node->count ? (struct message_text){"(a list)"}
                           : (struct message_text){"(an empty list)"};
    case NODE_MAP:
        return node->count ? (struct message_text){"(a map)"}
                           : (struct message_text){"(an empty map)"};
    default:
        return message_quote(node->text);
    }
}

int keys_refuse(const struct value *value, const char *accepted_format, ...)
{
    struct message_text accepted;
    va_list arguments;

    va_start(arguments, accepted_format);
    vsnprintf(accepted.text, sizeof(accepted.text), accepted_format, arguments);
    va_end(arguments);
    return message_at(&value->reading->reader, value->node->line, "bad %s %s; accepted: %s",
                      value->key->name, describe(value->node).text, accepted.text);
}

static struct message_text key_names(const struct key *keys)
{
    struct message_text names = {""};

    for (; keys->name; keys++)
        message_list(&names, keys->name);
    return names;
}

static int refuse_unknown(const struct reader *reader, const struct key *keys, const char *what,
                          const struct node *name, const struct node *content)
{
    struct suggestion suggestion = {.typed = name->text};
    /* Between braces, `cpus: 0-7,64-71` ends at the comma, and the rest reads as a key. */
    bool stray = content->kind == NODE_EMPTY && *name->text >= '0' && *name->text <= '9';

    for (const struct key *key = keys; key->name; key++)
        suggest_offer(&suggestion, key->name);
    return message_at(reader, name->line, "unknown key %s in %s%s; accepted: %s",
                      message_quote(name->text).text, what,
                      stray ? " (between braces, a value with a comma needs quotes)"
                            : suggest_text(&suggestion).text,
                      key_names(keys).text);
}

static int refuse_repeated(const struct reader *reader, const char *what, const struct node *name,
                           const struct node *first)
{
    return message_at(reader, name->line, "repeated %s %s, first on line %u; each is accepted once",
                      what, message_quote(name->text).text, first->line);
}

/* Notes where in `map` each of `keys` is. */
static int find_pairs(const struct reader *reader, const struct key *keys, const char *what,
                      const struct node *map, const struct node **pairs[MOST_KEYS])
{
    for (size_t i = 0; i < map->count; i += 2) {
        const struct node *name = map->items[i];
        size_t k = 0;

        while (keys[k].name && strcasecmp(keys[k].name, name->text) != 0)
            k++;
        assert(k < MOST_KEYS);
        if (!keys[k].name)
            return refuse_unknown(reader, keys, what, name, map->items[i + 1]);
        if (!pairs[k])
            pairs[k] = &map->items[i];
        else if (i < map->own_count)
            return refuse_repeated(reader, "key", name, pairs[k][0]);
    }
    return 0;
}

static int read_pair(struct reading *reading, const struct key *key, const struct node **pair,
                     void *owner)
{
    const char *only = key->only ? key->only(reading) : NULL;

    if (only)
        return message_at(&reading->reader, pair[0]->line, "%s is accepted only with %s", key->name,
                          only);
    return key->read(&(struct value){reading, key, pair[1], owner, (char *)owner + key->offset});
}

int keys_read(struct reading *reading, const struct key *keys, const char *what,
              const struct node *map, unsigned line, void *owner)
{
    const struct node **pairs[MOST_KEYS] = {0};

    if (map->kind == NODE_TEXT || map->kind == NODE_LIST)
        return message_at(&reading->reader, map->line, "%s can't be %s; accepted: a map of %s",
                          what, map->kind == NODE_LIST ? "a list" : describe(map).text,
                          key_names(keys).text);

    int result = find_pairs(&reading->reader, keys, what, map, pairs);
    for (size_t k = 0; !result && keys[k].name; k++) {
        if (pairs[k])
            result = read_pair(reading, &keys[k], pairs[k], owner);
        else if (keys[k].example)
            result = message_at(&reading->reader, line, "%s lacks the key '%s'; accepted: %s", what,
                                keys[k].name, keys[k].example);
    }
    return result;
}

static const char *name_fault(const char *name)
{
    if (!*name)
        return "is empty";
    if (strlen(name) > MAX_NAME_BYTES)
        return "is too long";
    if (message_has_control(name))
        return "has a control character";
    return strcmp(name, "*") ? NULL : "means 'all' to dielbctl";
}

int keys_read_named(const struct value *value, const char *what,
                    int (*read)(const struct value *value, const struct node *name))
{
    const struct reader *reader = &value->reading->reader;
    const struct node *map = value->node;
    struct value item = *value;
    struct table *names = table_new();
    int result = 0;

    for (size_t i = 0; !result && i < map->count; i += 2) {
        const struct node *name = map->items[i];
        const struct node *first = table_get(names, name->text, strlen(name->text));
        const char *fault = name_fault(name->text);

        if (!first)
            table_put(names, name->text, strlen(name->text), (void *)name);
        item.node = map->items[i + 1];
        if (fault)
            result = message_at(reader, name->line,
                                "the %s name %s %s; accepted: 1 to %d bytes of printable text",
                                what, message_quote(name->text).text, fault, MAX_NAME_BYTES);
        else if (table_count(names) > value->key->most)
            result = message_at(reader, name->line, "too many %s; at most %u are accepted",
                                value->key->name, value->key->most);
        else if (!first)
            result = read(&item, name);
        else if (i < map->own_count)
            result = refuse_repeated(reader, what, name, first);
    }
    table_free(names);
    return result;
}

int keys_read_list(const struct value *value, int (*read)(const struct value *item))
{
    size_t count = tree_list_count(value->node);
    struct value item = *value;
    int result = 0;

    if (count < value->key->least)
        return keys_refuse(value, "at least one entry");
    if (count > value->key->most)
        return message_at(&value->reading->reader, value->node->line,
                          "too many entries in %s (%zu); at most %u are accepted", value->key->name,
                          count, value->key->most);
    for (size_t i = 0; !result && i < count; i++) {
        item.node = tree_list_item(value->node, i);
        result = read(&item);
    }
    return result;
}

int keys_limit(const struct value *value, size_t count, size_t most, const char *what)
{
    if (count <= most)
        return 0;
    return message_at(&value->reading->reader, value->node->line,
                      "too many %s in the file; at most %zu are accepted", what, most);
}

int keys_keyword(const struct value *value)
{
    struct error error;
    int found = words_find(value->key->words, value->key->name, value->node->text, &error);

    if (found < 0)
        return message_at(&value->reading->reader, value->node->line, "%s", error.text);
    memcpy(value->field, &found, sizeof(found));
    return 0;
}

int keys_number(const struct value *value)
{
    const struct key *key = value->key;

    if (words_number(value->node->text, key->least, key->most, value->field))
        return 0;
    return keys_refuse(value, "a whole number from %u to %u", key->least, key->most);
}

int keys_duration(const struct value *value)
{
    const struct key *key = value->key;
    uint32_t *ms = value->field;

    if (words_duration(value->node->text, ms) && *ms >= key->least && *ms <= key->most)
        return 0;
    return keys_refuse(value, "%s to %s, " WORDS_UNITS, words_duration_text(key->least).text,
                       words_duration_text(key->most).text);
}

int keys_endpoint(const struct value *value)
{
    struct endpoint *endpoint = value->field;

    if (endpoint_parse(value->node->text, endpoint) && endpoint->port)
        return 0;
    return keys_refuse(value, "an IP address and a port from 1 to 65535, as in 192.0.2.10:80 or, "
                              "with the quotes, \"[2001:db8::10]:80\"");
}

bool keys_is_unicast(const struct address *address)
{
    struct in6_addr v6;

    if (address->family == AF_INET)
        return address->bytes[0] >> 4 != 0xe && memcmp(address->bytes, "\xff\xff\xff\xff", 4) != 0;
    memcpy(&v6, address->bytes, sizeof(v6));
    return !IN6_IS_ADDR_MULTICAST(&v6) && !IN6_IS_ADDR_V4MAPPED(&v6) &&
           !address_is_link_local(address);
}

const char *keys_only_local(const struct reading *reading)
{
    return reading->service->mode == MODE_LOCAL ? NULL : "mode: local";
}

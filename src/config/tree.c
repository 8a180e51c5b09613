#include "config/tree.h"

#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#include "base/memory.h"
#include "base/table.h"

struct builder {
    const struct reader *reader;
    const char *bytes;
    size_t size;
    yaml_parser_t parser;
    struct tree *tree;
    struct table *anchors;
    struct node *open[TREE_MAX_DEPTH];
    size_t depth, expanded_nodes;
};

static unsigned line_at_offset(const struct builder *builder, size_t offset)
{
    unsigned line = 1;

    for (size_t i = 0; i < offset && i < builder->size; i++)
        line += builder->bytes[i] == '\n';
    return line;
}

/* Names the two commonest causes, which libyaml's own words do not. */
static const char *syntax_hint(const struct builder *builder, size_t lines_before)
{
    const char *start = builder->bytes;
    const char *end = start + builder->size;
    const char *newline;

    while ((newline = memchr(start, '\n', end - start)) && lines_before--)
        start = newline + 1;

    size_t length = (newline ? newline : end) - start;
    if (length && *start == '\t')
        return "; indent with spaces, not tabs";
    if (memmem(start, length, "]:", 2) || memmem(start, length, "::", 2))
        return "; an IPv6 address needs quotes, as in \"[2001:db8::10]:80\"";
    return "";
}

static int syntax_error(const struct builder *builder)
{
    const yaml_parser_t *parser = &builder->parser;
    const char *problem = parser->problem ? parser->problem : "out of memory";
    size_t line = parser->problem_mark.line;

    if (parser->error == YAML_READER_ERROR)
        return message_at(builder->reader, line_at_offset(builder, parser->problem_offset),
                          "%s; accepted: text in UTF-8", problem);
    if (!parser->context)
        return message_at(builder->reader, line + 1, "not valid YAML: %s%s", problem,
                          syntax_hint(builder, line));
    return message_at(builder->reader, line + 1, "not valid YAML: %s, %s from line %zu%s", problem,
                      parser->context, parser->context_mark.line + 1, syntax_hint(builder, line));
}

static int attach(struct builder *builder, const struct node *node, unsigned line)
{
    builder->expanded_nodes += node->expanded_nodes ? node->expanded_nodes : 1;
    if (builder->expanded_nodes > TREE_MAX_NODES)
        return message_at(
            builder->reader, line,
            "too many keys and values, with aliases expanded; at most %d are accepted",
            TREE_MAX_NODES);
    if (!builder->depth) {
        builder->tree->root = node;
        return 0;
    }

    struct node *parent = builder->open[builder->depth - 1];
    if (parent->kind == NODE_MAP && parent->count % 2 == 0 && node->kind >= NODE_LIST)
        return message_at(builder->reader, line,
                          "a key must be plain text; text with brackets needs quotes");
    *APPEND(parent->items, parent->count) = node;
    return 0;
}

static int add_node(struct builder *builder, enum node_kind kind, unsigned line, const char *text,
                    const yaml_char_t *anchor, const yaml_char_t *tag)
{
    static const char standard_tags[] = "tag:yaml.org,2002:";
    size_t length = strlen(text);
    struct node *node = memory_array(1, sizeof(*node) + length + 1);

    *node = (struct node){.kind = kind, .line = line, .older = builder->tree->newest};
    memcpy(node->text, text, length + 1);
    builder->tree->newest = node;
    if (tag && strncmp((const char *)tag, standard_tags, strlen(standard_tags)) != 0)
        return message_at(builder->reader, line,
                          "YAML tags are not accepted; text that starts with '!' needs quotes");
    if (anchor)
        table_put(builder->anchors, anchor, strlen((const char *)anchor), node);
    return attach(builder, node, line);
}

static int add_scalar(struct builder *builder, const yaml_event_t *event, unsigned line)
{
    const char *text = (const char *)event->data.scalar.value;
    bool empty = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                 (!*text || !strcmp(text, "~") || !strcasecmp(text, "null"));

    if (event->data.scalar.length > TREE_MAX_TEXT_BYTES)
        return message_at(builder->reader, line, "a text of %zu bytes; at most %d are accepted",
                          event->data.scalar.length, TREE_MAX_TEXT_BYTES);
    if (strlen(text) != event->data.scalar.length)
        return message_at(builder->reader, line, "the control character NUL is not accepted");

    int result = add_node(builder, empty ? NODE_EMPTY : NODE_TEXT, line, text,
                          event->data.scalar.anchor, event->data.scalar.tag);
    builder->tree->newest->expanded_nodes = 1;
    return result;
}

static int add_alias(struct builder *builder, const char *anchor, unsigned line)
{
    const struct node *node = table_get(builder->anchors, anchor, strlen(anchor));

    /* A node that is still open has no size yet: the alias would make a cycle. */
    if (!node || !node->expanded_nodes)
        return message_at(builder->reader, line, "the alias %s needs a complete &anchor above it",
                          message_quote(anchor).text);
    return attach(builder, node, line);
}

static int open_node(struct builder *builder, enum node_kind kind, unsigned line,
                     const yaml_char_t *anchor, const yaml_char_t *tag)
{
    if (builder->depth == TREE_MAX_DEPTH)
        return message_at(builder->reader, line,
                          "nested too deeply; at most %d levels are accepted", TREE_MAX_DEPTH);

    int result = add_node(builder, kind, line, "", anchor, tag);
    builder->open[builder->depth++] = builder->tree->newest;
    return result;
}

/* Replaces the pair `<<: *alias` by the pairs that it stands for, after the map's own. */
static int merge(struct builder *builder, struct node *map)
{
    const struct node *sources = NULL;

    for (size_t i = 0; i < map->count; i += 2) {
        if (strcmp(map->items[i]->text, "<<") != 0) {
            map->items[map->own_count++] = map->items[i];
            map->items[map->own_count++] = map->items[i + 1];
        } else if (sources) {
            return message_at(builder->reader, map->items[i]->line,
                              "repeated key '<<'; accepted: one, with a list of aliases");
        } else {
            sources = map->items[i + 1];
        }
    }
    map->count = map->own_count;
    for (size_t i = 0; sources && i < tree_list_count(sources); i++) {
        const struct node *source = tree_list_item(sources, i);

        if (source->kind != NODE_MAP)
            return message_at(builder->reader, source->line, "'<<' accepts only aliases of maps");
        for (size_t j = 0; j < source->count; j++)
            *APPEND(map->items, map->count) = source->items[j];
    }
    return 0;
}

static int close_node(struct builder *builder)
{
    struct node *node = builder->open[--builder->depth];

    node->expanded_nodes = 1;
    for (size_t i = 0; i < node->count; i++)
        node->expanded_nodes += node->items[i]->expanded_nodes;
    return node->kind == NODE_MAP ? merge(builder, node) : 0;
}

static int take_event(struct builder *builder, const yaml_event_t *event)
{
    unsigned line = (unsigned)event->start_mark.line + 1;

    switch (event->type) {
    case YAML_DOCUMENT_START_EVENT:
        if (builder->tree->root)
            return message_at(builder->reader, line, "a second YAML document; one is accepted");
        return 0;
    case YAML_SCALAR_EVENT:
        return add_scalar(builder, event, line);
    case YAML_ALIAS_EVENT:
        return add_alias(builder, (const char *)event->data.alias.anchor, line);
    case YAML_SEQUENCE_START_EVENT:
        return open_node(builder, NODE_LIST, line, event->data.sequence_start.anchor,
                         event->data.sequence_start.tag);
    case YAML_MAPPING_START_EVENT:
        return open_node(builder, NODE_MAP, line, event->data.mapping_start.anchor,
                         event->data.mapping_start.tag);
    case YAML_SEQUENCE_END_EVENT:
    case YAML_MAPPING_END_EVENT:
        return close_node(builder);
    default:
        return 0;
    }
}

static int take_events(struct builder *builder)
{
    int result = 0;

    for (bool ended = false; !ended && !result;) {
        yaml_event_t event;

        if (!yaml_parser_parse(&builder->parser, &event))
            return syntax_error(builder);
        ended = event.type == YAML_STREAM_END_EVENT;
        result = take_event(builder, &event);
        yaml_event_delete(&event);
    }
    return result;
}

int tree_parse(const struct reader *reader, const void *bytes, size_t size, struct tree *tree)
{
    struct builder builder = {
        .reader = reader, .bytes = size ? bytes : "", .size = size, .tree = tree};

    *tree = (struct tree){0};
    if (size > TREE_MAX_BYTES)
        return message_at(reader, 1, "the file is too large; at most %d MiB are accepted",
                          TREE_MAX_BYTES >> 20);
    if (!yaml_parser_initialize(&builder.parser))
        return syntax_error(&builder);
    yaml_parser_set_input_string(&builder.parser, (const unsigned char *)builder.bytes, size);
    builder.anchors = table_new();

    int result = take_events(&builder);
    yaml_parser_delete(&builder.parser);
    table_free(builder.anchors);
    return result;
}

void tree_free(struct tree *tree)
{
    while (tree->newest) {
        struct node *node = tree->newest;

        tree->newest = node->older;
        free(node->items);
        free(node);
    }
}

size_t tree_list_count(const struct node *node)
{
    return node->kind == NODE_LIST ? node->count : 1;
}

const struct node *tree_list_item(const struct node *node, size_t index)
{
    return node->kind == NODE_LIST ? node->items[index] : node;
}

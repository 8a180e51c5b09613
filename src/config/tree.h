/* One YAML document as a tree with line numbers. Aliases and merge keys are already resolved. */
#pragma once

#include <stddef.h>

#include "config/message.h"

enum {
    TREE_MAX_BYTES = 16 << 20,
    TREE_MAX_NODES = 1000000, /* with an alias counted as all that it stands for */
    TREE_MAX_DEPTH = 16,
    TREE_MAX_TEXT_BYTES = 4096,
};

enum node_kind {
    NODE_EMPTY,
    NODE_TEXT,
    NODE_LIST,
    NODE_MAP
};

struct node {
    enum node_kind kind;
    unsigned line;
    const struct node **items; /* of a map: key, value, key, value...; a key is text or empty */
    size_t count;
    size_t own_count; /* later items came from a merge key, and give way to earlier ones */
    size_t expanded_nodes;
    struct node *older; /* chains every node, for tree_free() */
    char text[];        /* "" in a list or map */
};

struct tree {
    const struct node *root;
    struct node *newest;
};

/* The caller frees the tree, also after a failure. */
int tree_parse(const struct reader *reader, const void *bytes, size_t size, struct tree *tree);
void tree_free(struct tree *tree);

/* One value stands for a list of one. */
size_t tree_list_count(const struct node *node);
const struct node *tree_list_item(const struct node *node, size_t index);

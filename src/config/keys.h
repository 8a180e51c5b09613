/* Reads a YAML map into a struct, by a table that defines each key once. */
#pragma once

#include "base/table.h"
#include "config/config.h"
#include "config/tree.h"

struct listen_key {
    struct endpoint endpoint;
    uint16_t protocol;
};

/* What is being read. Counts run over the whole file. */
struct reading {
    struct reader reader;
    struct config_service *service;
    struct table *listens; /* struct listen_key to its node */
    size_t dies, prefixes;
};

struct key;

struct value {
    struct reading *reading;
    const struct key *key;
    const struct node *node;
    void *owner; /* the struct being filled */
    void *field; /* in it, at the key's offset */
};

struct key {
    const char *name; /* NULL ends a table */
    int (*read)(const struct value *value);
    size_t offset;
    uint32_t least, most;     /* for numbers, durations and the length of lists */
    const char *const *words; /* for keywords */
    const char *example;      /* set if the key is required */
    /* If the key does not apply to what has been read so far, gives where it would. */
    const char *(*only)(const struct reading *reading);
};

/* Reads in the table's order, so that a key may depend on those above it. */
int keys_read(struct reading *reading, const struct key *keys, const char *what,
              const struct node *map, unsigned line, void *owner);

/* Reads a map whose keys are the user's names for things of kind `what`. */
int keys_read_named(const struct value *value, const char *what,
                    int (*read)(const struct value *value, const struct node *name));
/* Calls `read` with each item of a list, or with the one value that stands for it. */
int keys_read_list(const struct value *value, int (*read)(const struct value *item));

int keys_refuse(const struct value *value, const char *accepted_format, ...)
    __attribute__((format(printf, 2, 3)));
/* For something that the whole file may hold `most` of. */
int keys_limit(const struct value *value, size_t count, size_t most, const char *what);

int keys_keyword(const struct value *value);  /* into an enum */
int keys_number(const struct value *value);   /* into a uint32_t */
int keys_duration(const struct value *value); /* into a uint32_t of ms */
int keys_endpoint(const struct value *value); /* into a struct endpoint; the port is required */

bool keys_is_unicast(const struct address *address);
#define KEYS_NOT_UNICAST "multicast, broadcast, link-local IPv6 or IPv4-mapped"

const char *keys_only_local(const struct reading *reading);

extern const struct key keys_of_service[];
extern const struct key keys_of_check[];
extern const struct key keys_of_die[];

int keys_services(const struct value *value);
int keys_check(const struct value *value);
int keys_dies(const struct value *value);

/* The folder of pinned objects: PIN_DIR/vN/, where N is the version of their layout. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct store {
    char *top, *folder;
    int lock;
    bool made_top, mounted;
};

struct store_path {
    char text[PATH_MAX];
};

/* An open map, and its memory if it can be shared. */
struct mapping {
    int fd; /* -1: none */
    uint32_t entries, value_size;
    uint32_t id; /* the kernel's; later maps have higher ones */
    void *memory;
    size_t size;
};

#define NO_MAPPING ((struct mapping){.fd = -1})

/* Fails with -EBUSY if another process has it, and -ENOENT if it is missing and not to be made. */
int store_lock(struct store *store, const char *top, bool make, struct error *error);
/* Makes this layout's folder, unless there is one of another layout. */
int store_enter(struct store *store, struct error *error);
void store_unlock(struct store *store);
/* Removes every layout's folder, and what store_lock made. */
int store_remove(struct store *store, struct error *error);

struct store_path store_path(const struct store *store, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* The numbers that follow `prefix` in the names of entries. Gives how many were put in `numbers`.
 */
size_t store_list(const struct store *store, const char *prefix, uint32_t *numbers, size_t most);
/* Calls `visit` with each layout's folder in turn as store->folder. Gives how many there are. */
size_t store_visit_layouts(struct store *store, void (*visit)(const struct store *, void *),
                           void *context);
/* Replaces what has that name in one step. */
int store_pin(const struct store *store, int fd, const char *name, struct error *error);

/* Takes `fd` over, also when it fails. */
int mapping_adopt(struct mapping *mapping, int fd, struct error *error);
/* Leaves NO_MAPPING if nothing has that name. */
int mapping_open(struct mapping *mapping, const struct store *store, const char *name,
                 struct error *error);
void mapping_close(struct mapping *mapping);

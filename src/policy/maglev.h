/* Weighted consistent hashing, after Maglev (Eisenbud et al., NSDI 2016). */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "dielb/terms.h"

struct maglev_die {
    const char *name; /* distinct within the list */
    uint32_t weight;  /* 0: takes none */
};

/*
 * Fills `table` with positions in `dies`, of which there are at most MAX_DIES_PER_SERVICE. Which
 * name owns an entry depends on the names and weights alone, not on their order or on the machine.
 * If every weight is 0, gives false and a table of zeros.
 */
bool maglev_fill(uint8_t table[HASH_TABLE_SIZE], const struct maglev_die *dies, size_t count);

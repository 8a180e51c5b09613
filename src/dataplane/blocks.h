/* Sets of addresses, to the nearest 16 bits. */
#pragma once

#include <stdint.h>

#include "dielb/plan.h"

/* Adds each block that the prefix touches. */
void blocks_add(struct blocks *blocks, const uint8_t *address, uint32_t length);

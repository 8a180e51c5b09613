#include "dataplane/blocks.h"

#include <sys/param.h>

void blocks_add(struct blocks *blocks, const uint8_t *address, uint32_t length)
{
    uint32_t count = BLOCK_COUNT >> MIN(length, 16);
    uint32_t first = (address[0] << 8 | address[1]) & -count;

    for (uint32_t at = first; at < first + count; at += 64)
        blocks->bits[at / 64] |= ~0ULL >> (64 - MIN(count, 64)) << at % 64;
}

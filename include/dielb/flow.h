/* The flow table. Pinned: a change here is a new STATE_VERSION. */
#pragma once

#include "dielb/hash.h"

/*
 * A flow's state is one word, changed by compare-and-swap, so that only the winner adjusts the
 * die's counts. It is 0 while the slot is free or being filled. What packets test most is in the
 * low 31 bits, whose masks fit in an instruction.
 */

/* Which lane of its die counts the flow as pending: see load.h. */
#define FLOW_EPOCH 0xfffULL
#define FLOW_PENDING_BRIEFLY (1ULL << 12)
#define FLOW_PENDING_FULLY (1ULL << 13)
#define FLOW_PENDING (FLOW_EPOCH | FLOW_PENDING_BRIEFLY | FLOW_PENDING_FULLY)
#define FLOW_WAITING (1ULL << 14) /* a request is being timed */

#define FLOW_OPENING (1ULL << 15) /* nothing yet proves that the client is real */
#define FLOW_OPEN (2ULL << 15)
#define FLOW_CLOSED (3ULL << 15) /* kept a little for the last packets */
#define FLOW_PHASE (3ULL << 15)

#define FLOW_PLAIN (1ULL << 17)
#define FLOW_TLS (2ULL << 17)
#define FLOW_HTTP2 (3ULL << 17)  /* in the clear */
#define FLOW_FRAMED (2ULL << 17) /* set in both of those */
#define FLOW_DIALECT (3ULL << 17)

#define FLOW_SEEN_REPLY (1ULL << 19) /* otherwise the client's ACK numbers stand for replies */
#define FLOW_CLIENT_FIN (1ULL << 20)
#define FLOW_SERVER_FIN (1ULL << 21)
#define FLOW_CLIENT_RESET (1ULL << 22)
#define FLOW_QUIET (1ULL << 23)  /* expires unless a packet comes: see upkeep.h */
#define FLOW_TWIN (1ULL << 24)   /* another slot has this key; sequence numbers tell them apart */
#define FLOW_MOVING (1ULL << 25) /* frozen while it is copied to another slot */
#define FLOW_SMALL_REPLY (1ULL << 26) /* a count of 0 to 4 */
#define FLOW_SMALL_REPLIES_SPENT (4ULL << 26)

#define FLOW_MODE_SHIFT 29
#define FLOW_MODE (3ULL << FLOW_MODE_SHIFT)
#define FLOW_ADOPTED (1ULL << 31) /* first seen after its start */
#define FLOW_DIE_SHIFT 32
/* 0: a client that reaches a target directly, left as it is. */
#define FLOW_DIE (0x7fffULL << FLOW_DIE_SHIFT)
#define FLOW_SPILLED (1ULL << 47) /* lies beyond its home bucket, and is counted in `spills` */
#define FLOW_TARGET_SHIFT 48
#define FLOW_IDENTITY (FLOW_MODE | FLOW_DIE | ~0ULL << FLOW_TARGET_SHIFT)

#define FLOW_KEY_PORT_SHIFT 32
#define FLOW_KEY_ENDPOINT_SHIFT 48
#define FLOW_KEY_CLIENT ((1ULL << FLOW_KEY_ENDPOINT_SHIFT) - 1)

/* All that most packets need. */
struct flow {
    __u64 key; /* folded client address, client port, and the endpoint it dialled; 0: free */
    __u64 state;
};

struct flow_notes {
    __u32 client_seq, server_seq; /* what each side should send next */
    __u32 started_us;             /* the flow, then its latest request */
    __u32 expires;                /* jiffies */
};

enum {
    BUCKET_WAYS = 4,
    /* A flow lies in its home bucket or, when that was full, in one of the next seven. */
    WINDOW_BUCKETS = 8,
    WINDOW_SLOTS = BUCKET_WAYS * WINDOW_BUCKETS,
    /*
     * Or it lies in the porch: a few more buckets, each shared by this many homes. While flows are
     * few they lie close together there, and so stay in a CPU's cache.
     */
    HOMES_PER_PORCH = 20,
    /* Bytes that count spilled flows by a hash of the client. At 0, a search ends at home. */
    SPILL_COUNTERS = 1 << 20,
};

/* A table holds each part for all its buckets, then the next part, which keeps the first dense. */
enum table_part {
    PART_FLOWS,
    PART_NOTES,
    PART_CLIENTS, /* IPv6 only */
    PART_COUNT
};

union bucket {
    struct flow flows[BUCKET_WAYS];
    struct flow_notes notes[BUCKET_WAYS];
    struct ip clients[BUCKET_WAYS];
};

_Static_assert(sizeof(union bucket) == 64, "one cache line");

/* The last home bucket has a whole window too, and the porch follows that. */
DIELB_INLINE __u32 porch_start(__u32 home_buckets)
{
    return home_buckets + WINDOW_BUCKETS - 1;
}

DIELB_INLINE __u32 porch_buckets(__u32 home_buckets)
{
    return home_buckets / HOMES_PER_PORCH + 1;
}

DIELB_INLINE __u32 table_buckets(__u32 home_buckets)
{
    return porch_start(home_buckets) + porch_buckets(home_buckets);
}

DIELB_INLINE __u32 flow_die(__u64 state)
{
    return (state & FLOW_DIE) >> FLOW_DIE_SHIFT;
}

DIELB_INLINE __u32 flow_target(__u64 state)
{
    return state >> FLOW_TARGET_SHIFT;
}

DIELB_INLINE __u32 flow_mode(__u64 state)
{
    return state >> FLOW_MODE_SHIFT & 3;
}

DIELB_INLINE int flow_is_in(__u64 state, __u64 mode)
{
    return (state & FLOW_MODE) == mode << FLOW_MODE_SHIFT;
}

DIELB_INLINE __u64 flow_identity(__u64 die, __u64 target, __u64 mode)
{
    return (die << FLOW_DIE_SHIFT & FLOW_DIE) | target << FLOW_TARGET_SHIFT |
           (mode << FLOW_MODE_SHIFT & FLOW_MODE);
}

/* Whether the flow is among its die's connections. A stray packet alone does not make one. */
DIELB_INLINE int flow_is_counted(__u64 state)
{
    return (state & FLOW_PHASE) == FLOW_OPEN ||
           (state & (FLOW_PHASE | FLOW_ADOPTED)) == FLOW_OPENING;
}

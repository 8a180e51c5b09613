/* What the daemon tells the programs it loaded. Not pinned, so any release may change it. */
#pragma once

#include <linux/if_ether.h>

#include "dielb/hash.h"
#include "dielb/terms.h"

/* Fixed when the programs are loaded, so the kernel removes the code that is not needed. */
struct settings {
    __u64 seed, mark;             /* secret, and the same for as long as the state lives */
    __u32 buckets, other_buckets; /* home buckets; the other table exists only during a resize */
    __u32 porch_start, porch_buckets, table_buckets; /* as flow.h has them, worked out once */
    __u32 accounts;                                  /* that `counters` has rows for */
    __u32 hz, brief_epoch;
    __u32 flood_rate;
    __u32 sweep_buckets, sweep_interval_us;
    __u8 empties_other;
    __u8 vlans, unwraps;
    __u8 one_way; /* some service is in direct or tunnel mode */
};

enum {
    INDEX_SLOTS = 1 << 17,
    FRONTEND_SLOTS = 1 << 14,
    PAIR_SLOTS = 1 << 17,
    PORT_SLOTS = 128,
    MAC_SLOTS = 128,
    NEIGHBOUR_SLOTS = 4096,
    BLOCK_COUNT = 1 << 16,
    /* Stand where a protocol would, in the tag of an endpoint that is only an address. */
    PROTOCOL_HOP = 253,
    PROTOCOL_UNWRAP = 254,
};

/* The XDP programs that call each other: see bpf/ways.h. */
enum way_through {
    WAY_FIRST,
    WAY_STEPPING,
    WAY_UNWRAPPING,
    WAY_LONG,
    WAY_COUNT
};

/* An entry of the index: an endpoint's id, its roles, and the frontend that it is or serves. */
#define INDEX_FRONTEND_SHIFT 16
#define INDEX_IS_FRONTEND (1U << 30)
#define INDEX_IS_NAT_TARGET (1U << 31) /* its frontend is 0 if it serves several */

enum {
    FRONTEND_BYPASSED = 1,
    FRONTEND_RETIRED = 2, /* gone from the file, and kept for its flows */
    FRONTEND_ALLOWS = 4,  /* has a list of that name */
    FRONTEND_WILDCARD = 8,
    FRONTEND_SHARES_TARGETS = 16,
    FRONTEND_DENIES = 32,
};

/* One address and port of a service. 0 is unused. */
struct frontend {
    __u32 first_member, member_count;
    __u32 hash_table;
    __u32 rotation_length, rotation_step;
    __u16 endpoint, service;
    __u8 mode, policy, flags;
    __u8 padding[5];
};

/* A die that takes a frontend's new connections, with its healthy targets. */
struct member {
    __u32 first_target;
    __u32 rotation_end; /* the sum of the weights up to this one */
    __u16 die, target_count;
    __u32 padding;
};

struct port {
    __u32 ifindex, routed_ifindex; /* the latter is the bond or VLAN device, if there is one */
    __u16 vlan;
    __u8 hides_tags, bonded, takes_redirects;
    __u8 padding[3];
};

struct devices {
    __u32 port_count, mac_count; /* no MACs: any is ours */
    __u64 macs[MAC_SLOTS];
    struct port ports[PORT_SLOTS];
};

/* A bit for each value of an address's first 16 bits. */
struct blocks {
    __u64 bits[BLOCK_COUNT / 64];
};

/* Clients that only a default route leads to. Replies to them all can share one cached route. */
struct gateway_clients {
    __u64 until_period;      /* the daemon keeps moving it, while it knows of no change of routes */
    struct blocks blocks[2]; /* for each family */
};

/* Built aside and switched to in one store. */
struct plan {
    __u64 index_seed;
    __u32 index_mask;
    __u32 filter_generation;
    __u32 frontend_count;
    __u32 assigns_by_lookup; /* some listener is one that a SOCKMAP can't hold */
    /* For each family, those that some `deny` touches. They spare most lookups. */
    struct blocks denied_blocks[2];
    struct devices devices;
    __u32 index[INDEX_SLOTS];
    struct frontend frontends[FRONTEND_SLOTS];
    struct member members[PAIR_SLOTS + MAX_DIES_PER_SERVICE]; /* so any position is in bounds */
    /* Each frontend's dies twice over, so that a contest may begin at any of them. */
    __u16 contestants[2 * (PAIR_SLOTS + MAX_DIES_PER_SERVICE)];
    __u16 targets[PAIR_SLOTS];
};

/* An endpoint is in one of two places in the index. */
DIELB_INLINE __u32 index_slot(__u64 hash, int choice, __u32 mask)
{
    return hash >> (choice ? 30 : 47) & mask & (INDEX_SLOTS - 1);
}

/* Positions among a frontend's members. */
struct hash_table {
    __u8 members[HASH_TABLE_SIZE];
    __u8 padding[3];
};

enum filter_kind {
    FILTER_CLIENTS,
    FILTER_TUNNELS
};

struct filter_key {
    __u32 bits;
    __u16 owner; /* a service's account, or the endpoint of an address that is unwrapped */
    __u8 kind, v6;
    __u32 generation;
    __u8 address[16];
};

enum {
    FILTER_SCOPE_BITS = 64
};

/* A next hop that the programs used, for the daemon to keep fresh. */
struct neighbour {
    struct ip address;
    __u32 ifindex;
    __u16 v6, used;
};

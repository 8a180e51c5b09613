/* The pinned maps other than flows and loads. A change here is a new STATE_VERSION. */
#pragma once

#include "dielb/counters.h"
#include "dielb/hash.h"

enum {
    STATE_VERSION = 3,
    /* Services and dies share one range of ids, accounts. 0 belongs to neither. */
    ACCOUNT_SLOTS = 32768,
    ENDPOINT_SLOTS = 65536,
    CPU_SLOTS = 1024,
    CPU_SET_SLOTS = 512,
    NO_CPU = 0xffff,
};

/* Anything that a flow names: a listen address, a target or a listening socket. 0 is unused. */
struct endpoint_slot {
    struct ip address;
    __u32 tag;
    __u16 address_sum; /* for checksums */
    __u8 down;         /* a target that UDP flows should leave */
    __u8 by_lookup;    /* a listener that a SOCKMAP can't hold */
    union {
        struct {                   /* what clients dial */
            __u32 idle, epoch;     /* jiffies */
            __u32 last_unrecorded; /* when a packet last left with no flow; the programs write it */
        };
        struct { /* a tunnel's far end; the programs write the path's MTU */
            struct ip source;
            __u32 path_mtu, path_mtu_learned;
        };
        struct {           /* a listener */
            __u16 cpu_set; /* 0: no steering */
            __u16 cpu;     /* its worker's only CPU, or NO_CPU */
        };
        __u8 padding[40];
    };
};

_Static_assert(sizeof(struct endpoint_slot) == 64, "one cache line");

struct cpu_set {
    __u64 bits[CPU_SLOTS / 64];
    __u64 count;
    __u16 list[CPU_SLOTS];
};

struct volume {
    __u64 packets, bytes;
};

struct die_counters {
    __u64 connections, requests, resets, response_us;
    __u64 responses[RESPONSE_BUCKETS];
};

union counter_row {
    struct die_counters die;
    __u64 fallbacks[FALLBACK_COUNT];
};

/*
 * Each CPU has a set of counters, and a last set holds what a smaller map had counted. A set holds
 * each part for all accounts, then the next, so that what every packet writes takes little cache.
 */
enum counter_part {
    COUNTERS_IN, /* these two are volumes */
    COUNTERS_OUT,
    COUNTERS_ROW,
    COUNTER_PARTS
};

enum {
    ACCOUNT_COUNTERS_SIZE = 2 * sizeof(struct volume) + sizeof(union counter_row)
};

DIELB_INLINE __u64 counter_size(enum counter_part part)
{
    return part == COUNTERS_ROW ? sizeof(union counter_row) : sizeof(struct volume);
}

DIELB_INLINE __u64 counter_offset(__u64 accounts, enum counter_part part, __u64 account)
{
    return accounts * part * sizeof(struct volume) + account * counter_size(part);
}

/* One per CPU, with room for the lists to grow. */
struct totals {
    __u64 drops[32], events[32];
};

/* With many flows a look in the porch only costs time, so the sweeper then empties it. */
enum porch_use {
    PORCH_OPEN,
    PORCH_CLOSING,
    PORCH_EMPTY
};

/* The first line is read by packets, and seldom written. The sweeper writes the second. */
struct sweep_status {
    __u64 route_period; /* grows by NEXT_ROUTE_PERIOD, and every CPU then learns its routes again */
    __u64 trace_until_ns;
    __u32 porch_use;
    __u32 padding[11];
    __u32 jiffies_offset; /* jiffies less the monotonic clock in jiffies */
    __u32 cursor;
    __u32 porch_cursor, porch_left;       /* of the pass under way over the porch */
    __u32 move_cursor, move_left;         /* of the pass under way over the other table */
    __u32 emptied_buckets;                /* the other table's size, once a pass found it empty */
    __u32 credits_returned, routes_ended; /* jiffies */
};

#define NEXT_ROUTE_PERIOD (1ULL << 32)

/* A health check's socket, registered so that it takes the path that clients take. */
struct probe_key {
    struct ip own;
    __be16 own_port, peer_port;
    __u32 protocol;
};

struct probe {
    struct ip peer; /* as the socket sees it */
    __u64 until_ns;
    __u32 ifindex; /* tunnel: the way out */
    __u16 listen, target;
    __u8 mode;
    __u8 padding[7];
};

struct trace_score {
    __u16 die, capped;
    __u32 pending, connections, cost;
};

enum {
    CHOICE_SAMPLES = 8
};
enum trace_kind {
    TRACE_KIND_CHOICE,
    TRACE_KIND_FALLBACK,
    TRACE_KIND_DROP
};

struct trace_record {
    struct ip client;
    __be16 client_port;
    __u16 endpoint, die;
    __u8 kind, reason;
    __u32 score_count, v6;
    struct trace_score scores[CHOICE_SAMPLES];
};

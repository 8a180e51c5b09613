/* Every counter of the packet path: its name in metrics and traces, and what it means. */
#pragma once

#include "dielb/terms.h"

/* Packets that dielb dropped or answered with an error. Only ever add to the end of a list. */
#define DIELB_DROPS(X)                                                                      \
    X(DROP_DENIED, "denied", "allow or deny rules out the client")                          \
    X(DROP_NO_DIE, "no_die", "no die takes new connections")                                \
    X(DROP_TABLE_FULL, "table_full", "the flow table has no slot for the connection")       \
    X(DROP_PORT_CLASH, "port_clash", "the client's port already has a flow to that target") \
    X(DROP_NO_ROUTE, "no_route", "there is no route to the next hop, or forwarding is off") \
    X(DROP_TOO_BIG, "too_big", "the packet exceeds the route's MTU; the sender is told")    \
    X(DROP_TTL, "ttl_exceeded", "the packet has no hops left")                              \
    X(DROP_MALFORMED, "malformed", "a packet for a service has a broken header")            \
    X(DROP_NO_HEADROOM, "no_headroom", "the driver leaves no room for another header")      \
    X(DROP_REDIRECT, "redirect_failed", "the packet could not be queued for a port or CPU") \
    X(DROP_FLOW_BUSY, "flow_busy", "another CPU was changing or moving the flow")

/* Connections that the service's policy did not place. */
#define DIELB_FALLBACKS(X)                                                                 \
    X(FALLBACK_FLOOD, "flood", "placed by hash during a flood")                            \
    X(FALLBACK_TABLE_FULL, "table_full", "placed without a slot in the flow table")        \
    X(FALLBACK_UNKNOWN_FLOW, "unknown_flow", "began elsewhere or expired; placed by hash") \
    X(FALLBACK_NO_DIE, "no_die", "left to the kernel: no die takes new connections")       \
    X(FALLBACK_BYPASS, "bypass", "left to the kernel: the service is bypassed")            \
    X(FALLBACK_NO_LISTENER, "no_listener",                                                 \
      "the die's socket was gone; given to another, or left to the kernel")                \
    X(FALLBACK_OTHER_LISTENER, "other_listener", "left to a listener on a more specific address")

#define DIELB_EVENTS(X)                                                                  \
    X(EVENT_SLOW_PATH, "slow_path", "packets sent through the kernel's neighbour layer") \
    X(EVENT_STEERED, "steered", "packets queued for a CPU of their die")                 \
    X(EVENT_STEER_ARRIVED, "steer_arrived", "steered packets that reached that CPU")     \
    X(EVENT_ICMP, "icmp_forwarded", "ICMP errors passed on to a flow's sender")          \
    X(EVENT_UNWRAPPED, "unwrapped", "tunnelled packets unwrapped")                       \
    X(EVENT_STRAY_FRAGMENT, "stray_fragment",                                            \
      "fragments left to the kernel: no service's first part came before them")          \
    X(EVENT_EVICTED, "evicted", "unconfirmed flows that gave way to new ones")           \
    X(EVENT_EXPIRED, "expired", "open flows that reached their timeout")                 \
    X(EVENT_TRACE_LOST, "trace_lost", "trace records that found the buffer full")

enum drop {
    DIELB_DROPS(DIELB_AS_ENUM) DROP_COUNT
};
enum fallback {
    DIELB_FALLBACKS(DIELB_AS_ENUM) FALLBACK_COUNT
};
enum event {
    DIELB_EVENTS(DIELB_AS_ENUM) EVENT_COUNT
};

/* Bucket i holds answers faster than RESPONSE_BUCKET_NS << i; the last holds the rest. */
enum {
    RESPONSE_BUCKETS = 16,
    RESPONSE_BUCKET_NS = 250000,
};

/* What each CPU keeps to itself. It is one value, so that a packet looks it up once. */
#pragma once

#include "maps.h"

enum {
    ROUTE_SLOTS = 4096
};

/*
 * A route's stamp tells in one word whether it fits: the period in which it was learned, its
 * owner, which is its target or the source of its replies, and these flags. 0 fits no packet.
 */
enum {
    ROUTE_RETURNS = 1,     /* the port can only send back what it received */
    ROUTE_FOR_GATEWAY = 2, /* serves all of gateway_clients */
    ROUTE_OWNER_SHIFT = 6, /* which makes it its route's offset too */
};

/* All that it takes to send a packet to one target, or a service's reply to a client. */
struct route {
    __u64 stamp;
    struct ip destination;
    struct ip source; /* of a reply, or of a tunnel */
    __u64 macs_head;  /* the destination and the source, as in a frame */
    __u32 macs_tail;
    __u32 ifindex; /* 0: through the kernel */
    __u16 length;  /* packets that come with up to this size fit; after ROUTE_TOO_BIG, the most */
    __be16 port;   /* of the side that nat rewrites */
    __u16 address_sum; /* of that side, or of both ends of a tunnel */
    __u16 vlan : 12, v6 : 1;
};

_Static_assert(sizeof(struct route) == 64, "one cache line");

struct cpu_state {
    __u32 clock_jiffy, clock_uses, clock_next_read, clock_us;
    __u32 flood_window, flood_seen;
    __s32 strangers;
    bool flooded, datagram_was_new;
    /* The flow that a packet has changed already, on its way from one program to the next. */
    struct flow tracked;
    __u32 score_count;
    struct trace_score scores[CHOICE_SAMPLES];
    __u8 scratch[256];
    struct route to_targets[ROUTE_SLOTS] __attribute__((aligned(64)));
    struct route to_tunnels[ROUTE_SLOTS];
    struct route to_clients[ROUTE_SLOTS];
};

/* A per-CPU map's values can't be this large. */
SHARED_ARRAY(cpu_states, struct cpu_state, 1);

INLINE struct cpu_state *this_cpu(void)
{
    return array_at(&cpu_states, bpf_get_smp_processor_id());
}

/* Next hops, from the kernel's own routes and neighbours, cached briefly on each CPU. */
#pragma once

#include "count.h"

enum {
    FAMILY_V4 = 2, /* AF_INET and AF_INET6, which no UAPI header has */
    FAMILY_V6 = 10,
    ROUTE_SLOTS = 4096, /* for targets, and as many for clients */
    ROUTE_LIFE_PER_SECOND = 4,
};

struct route {
    struct ip address;
    __u32 owner;     /* the endpoint whose packets take it: a target, or the source of replies */
    __u32 learned;   /* jiffies */
    __u32 length;    /* packets up to this size are known to fit; after ROUTE_TOO_BIG, the MTU */
    __u32 ifindex;   /* 0: through the kernel */
    __u64 macs_head; /* the destination and the source, as in a frame */
    __u32 macs_tail;
    __u16 vlan;
    __u16 returns; /* the port can only send back what it received */
    __u32 routed_ifindex;
    __u8 padding[12];
};

MAP(routes, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct route, 2 * ROUTE_SLOTS, 0);

enum route_result {
    ROUTE_FOUND,
    ROUTE_TOO_BIG,
    ROUTE_NONE
};

INLINE bool route_is_fresh(const struct route *route, __u32 owner, __u32 length, __u32 now)
{
    return route->owner == owner && length <= route->length &&
           now - route->learned < seconds(1) / ROUTE_LIFE_PER_SECOND;
}

INLINE struct route *route_to_target(__u32 target)
{
    return array_at(&routes, target % ROUTE_SLOTS);
}

INLINE struct route *route_to_client(const struct packet *p)
{
    __u64 key = p->key & ~(0xffffULL << FLOW_KEY_PORT_SHIFT);

    return array_at(&routes, ROUTE_SLOTS + (hash_mix(key, settings.seed) >> 32) % ROUTE_SLOTS);
}

/* The kernel doubts a neighbour only when it sends to it itself, so the daemon asks it to. */
INLINE void note_neighbour(const struct ip *address, __u32 ifindex, bool v6)
{
    __u64 hash = hash_endpoint(address, ifindex, v6, settings.seed);
    struct neighbour *neighbour = array_at(&neighbours, (hash >> 32) % NEIGHBOUR_SLOTS);

    if (neighbour && !neighbour->used)
        *neighbour = (struct neighbour){*address, ifindex, v6, true};
}

/* Leaves `ifindex` 0 unless XDP can send there: by a port that has our program, in one mode. */
GLOBAL int route_pick_port(const struct packet *p, struct route *route, __u32 ingress)
{
    if (!p || !route)
        return 0;
    const struct devices *devices = &plan_of(p)->devices;

    for (__u32 i = 0; i < PORT_SLOTS && i < devices->port_count; i++) {
        const struct port *port = &devices->ports[i];

        /* The member of a bond that just received a packet is one that may send. */
        if (port->routed_ifindex != route->routed_ifindex ||
            (port->ifindex != ingress && (port->bonded || !port->takes_redirects)))
            continue;
        route->ifindex = port->ifindex;
        route->vlan = port->vlan;
        route->returns = port->bonded || !port->takes_redirects;
        break;
    }
    return 0;
}

INLINE void fib_ask(struct bpf_fib_lookup *fib, const struct ip *address, bool v6, __u32 ifindex)
{
    fib->family = v6 ? FAMILY_V6 : FAMILY_V4;
    fib->ifindex = ifindex;
    __builtin_memcpy(fib->ipv6_dst, address, sizeof(*address));
}

/* Fills `route` for its address and length, which the caller has set. */
GLOBAL int route_learn(struct xdp_md *context, const struct packet *p, struct route *route,
                       __u32 owner)
{
    struct endpoint_slot *endpoint = endpoint_at(owner);
    struct bpf_fib_lookup fib = {};

    if (!p || !route || !endpoint)
        return ROUTE_NONE;
    bool v6 = endpoint_is_v6(endpoint);

    route->owner = route->ifindex = route->vlan = route->returns = 0;
    fib_ask(&fib, &route->address, v6, routed_ingress(p, context->ingress_ifindex));
    fib.tot_len = route->length < 0xffff ? route->length : 0xffff;
    if (p->from_server)
        __builtin_memcpy(fib.ipv6_src, &endpoint->address, sizeof(endpoint->address));
    long result = bpf_fib_lookup(context, &fib, sizeof(fib), 0);
    if (result == BPF_FIB_LKUP_RET_FRAG_NEEDED) {
        route->length = fib.mtu_result;
        return ROUTE_TOO_BIG;
    }
    if (result != BPF_FIB_LKUP_RET_SUCCESS && result != BPF_FIB_LKUP_RET_NO_NEIGH)
        return ROUTE_NONE;
    struct ip hop = {};
    __builtin_memcpy(&hop, fib.ipv6_dst, sizeof(hop));
    v6 = fib.family == FAMILY_V6;
    /* A gateway would send the unchanged packet straight back. */
    if (flow_mode(p->state) == MODE_DIRECT && !ip_equal(&hop, &route->address, v6))
        return ROUTE_NONE;
    route->routed_ifindex = fib.ifindex;
    if (result == BPF_FIB_LKUP_RET_NO_NEIGH)
        return ROUTE_FOUND;
    __u8 *macs = (__u8 *)&route->macs_head;
    __builtin_memcpy(macs, fib.dmac, ETH_ALEN);
    __builtin_memcpy(macs + ETH_ALEN, fib.smac, ETH_ALEN);
    route->owner = owner;
    route->learned = p->now;
    route_pick_port(p, route, context->ingress_ifindex);
    note_neighbour(&hop, fib.ifindex, v6);
    return ROUTE_FOUND;
}

/* Whether replies to this client would leave by one of our ports; so not for the box itself. */
GLOBAL int client_is_behind_port(struct xdp_md *context, const struct packet *p)
{
    struct bpf_fib_lookup fib = {};

    if (!p)
        return false;
    const struct devices *devices = &plan_of(p)->devices;

    fib_ask(&fib, client_address(p), p->v6, routed_ingress(p, context->ingress_ifindex));
    long result = bpf_fib_lookup(context, &fib, sizeof(fib), 0);
    if (result != BPF_FIB_LKUP_RET_SUCCESS && result != BPF_FIB_LKUP_RET_NO_NEIGH)
        return false;
    for (__u32 i = 0; i < PORT_SLOTS && i < devices->port_count; i++) {
        if (devices->ports[i].routed_ifindex == fib.ifindex)
            return true;
    }
    return false;
}

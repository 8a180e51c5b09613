/* Next hops, from the kernel's own routes and neighbours, cached briefly on each CPU. */
#pragma once

#include "count.h"

enum {
    FAMILY_V4 = 2, /* AF_INET and AF_INET6, which no UAPI header has */
    FAMILY_V6 = 10,
    PORT_STRIDE = 517, /* far enough to pass the ids that most boxes use */
};

enum route_result {
    ROUTE_FOUND,
    ROUTE_TOO_BIG,
    ROUTE_NONE
};

INLINE __u64 route_owner(const struct packet *p, bool is_reply)
{
    return is_reply ? p->key >> FLOW_KEY_ENDPOINT_SHIFT : flow_target(p->state);
}

/* Where a packet's route would be, and the stamp that it would have. */
struct route_place {
    struct route *table;
    __u64 offset, stamp;
};

INLINE struct route_place place_of_reply_route(struct cpu_state *cpu, const struct packet *p)
{
    __u64 period = READ_ONCE(sweep_status.route_period);
    __u64 owner = route_owner(p, true) << ROUTE_OWNER_SHIFT;

    if (likely(period < gateway_clients.until_period &&
               is_in_blocks(&gateway_clients.blocks[p->v6 ? 1 : 0], &p->destination)))
        return (struct route_place){cpu->to_clients, owner, period | owner | ROUTE_FOR_GATEWAY};
    __u64 client = p->key & ~(0xffffULL << FLOW_KEY_PORT_SHIFT);

    return (struct route_place){cpu->to_clients, hash_mix(client, settings.seed) >> 32,
                                period | owner};
}

INLINE struct route_place place_of_target_route(struct cpu_state *cpu, const struct packet *p,
                                                enum mode mode)
{
    __u64 owner = route_owner(p, false) << ROUTE_OWNER_SHIFT;

    OPAQUE(owner);
    return (struct route_place){mode == MODE_TUNNEL ? cpu->to_tunnels : cpu->to_targets, owner,
                                READ_ONCE(sweep_status.route_period) | owner};
}

INLINE struct route *route_in(void *table, __u64 offset)
{
    OPAQUE(table);
    OPAQUE(offset);
    struct route *route = table + (offset & (ROUTE_SLOTS - 1) * sizeof(struct route));

    OPAQUE(route);
    return route;
}

/* A route that returns serves one port, so the other members of a bond keep theirs elsewhere. */
INLINE struct route *route_at(struct route_place place, const struct xdp_md *context)
{
    struct route *route = route_in(place.table, place.offset);

    if (likely(route->stamp == place.stamp) || route->stamp != (place.stamp | ROUTE_RETURNS) ||
        route->ifindex == context->ingress_ifindex)
        return route;
    return route_in(place.table,
                    place.offset + context->ingress_ifindex * PORT_STRIDE * sizeof(*route));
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
INLINE void route_pick_port(const struct devices *devices, struct route *route,
                            __u32 routed_ifindex, __u32 ingress)
{
    for (__u32 i = 0; i < PORT_SLOTS && i < devices->port_count; i++) {
        const struct port *port = &devices->ports[i];

        /* The member of a bond that just received a packet is one that may send. */
        if (port->routed_ifindex != routed_ifindex ||
            (port->ifindex != ingress && (port->bonded || !port->takes_redirects)))
            continue;
        route->ifindex = port->ifindex;
        route->vlan = port->vlan;
        if (port->bonded || !port->takes_redirects)
            route->stamp |= ROUTE_RETURNS;
        return;
    }
}

INLINE void fib_ask(struct bpf_fib_lookup *fib, const struct ip *address, bool v6, __u32 ifindex)
{
    fib->family = v6 ? FAMILY_V6 : FAMILY_V4;
    fib->ifindex = ifindex;
    __builtin_memcpy(fib->ipv6_dst, address, sizeof(*address));
}

/* What learning a route needs to know of the packet. */
struct route_query {
    struct ip client;
    __u64 stamp;
    __u16 length, vlan;
    __u8 overhead, plan;
    bool is_reply, needs_neighbour;
};

INLINE struct route_query route_query_for(const struct packet *p, __u64 stamp, __u32 overhead)
{
    return (struct route_query){
        .client = p->destination,
        .stamp = stamp,
        .length = at_most(p->length, 0xffff),
        .vlan = p->vlan,
        .overhead = overhead,
        .plan = p->plan,
        .is_reply = p->from_server,
        .needs_neighbour = flow_is_in(p->state, MODE_DIRECT),
    };
}

INLINE void route_begin(struct route *route, const struct route_query *query)
{
    const struct endpoint_slot *owner = endpoint_at(query->stamp >> ROUTE_OWNER_SHIFT);

    route->stamp = route->ifindex = route->vlan = 0;
    route->destination = query->is_reply ? query->client : owner->address;
    route->source = query->is_reply ? owner->address : owner->source;
    route->length = query->length;
    route->port = endpoint_port(owner);
    route->address_sum =
        sum_fold(owner->address_sum + (query->overhead ? sum_of_ip(&owner->source) : 0));
    route->v6 = endpoint_is_v6(owner);
}

GLOBAL int route_learn(struct xdp_md *context, struct route *route, const struct route_query *query)
{
    struct bpf_fib_lookup fib = {};

    if (!route || !query)
        return ROUTE_NONE;
    route_begin(route, query);
    fib_ask(&fib, &route->destination, route->v6,
            routed_ingress(query->plan, context->ingress_ifindex, query->vlan));
    fib.tot_len = at_most(query->length + query->overhead, 0xffff);
    if (query->is_reply)
        __builtin_memcpy(fib.ipv6_src, &route->source, sizeof(route->source));
    long result = bpf_fib_lookup(context, &fib, sizeof(fib), 0);
    if (result == BPF_FIB_LKUP_RET_FRAG_NEEDED) {
        route->length = fib.mtu_result - query->overhead;
        return ROUTE_TOO_BIG;
    }
    if (result != BPF_FIB_LKUP_RET_SUCCESS && result != BPF_FIB_LKUP_RET_NO_NEIGH)
        return ROUTE_NONE;
    struct ip hop = {};
    __builtin_memcpy(&hop, fib.ipv6_dst, sizeof(hop));
    bool v6 = fib.family == FAMILY_V6;
    /* A gateway would send the unchanged packet straight back. */
    if (query->needs_neighbour && !ip_equal(&hop, &route->destination, v6))
        return ROUTE_NONE;
    if (result == BPF_FIB_LKUP_RET_NO_NEIGH)
        return ROUTE_FOUND;
    __u8 *macs = (__u8 *)&route->macs_head;
    __builtin_memcpy(macs, fib.dmac, ETH_ALEN);
    __builtin_memcpy(macs + ETH_ALEN, fib.smac, ETH_ALEN);
    route->stamp = query->stamp;
    route_pick_port(&SLOT(plans, query->plan)->devices, route, fib.ifindex,
                    context->ingress_ifindex);
    note_neighbour(&hop, fib.ifindex, v6);
    return ROUTE_FOUND;
}

/* Whether this reply would leave by one of our ports; so not for the box itself. */
GLOBAL int client_is_behind_port(struct xdp_md *context, const struct packet *p)
{
    struct bpf_fib_lookup fib = {};

    if (!p)
        return false;
    const struct devices *devices = &plan_of(p)->devices;

    fib_ask(&fib, &p->destination, p->v6,
            routed_ingress(p->plan, context->ingress_ifindex, p->vlan));
    long result = bpf_fib_lookup(context, &fib, sizeof(fib), 0);
    if (result != BPF_FIB_LKUP_RET_SUCCESS && result != BPF_FIB_LKUP_RET_NO_NEIGH)
        return false;
    for (__u32 i = 0; i < PORT_SLOTS && i < devices->port_count; i++) {
        if (devices->ports[i].routed_ifindex == fib.ifindex)
            return true;
    }
    return false;
}

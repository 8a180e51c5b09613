/* Questions to the plan: is this packet ours, and whose? */
#pragma once

#include "packet.h"

INLINE struct plan *plan_of(const struct packet *p)
{
    return SLOT(plans, p->plan);
}

/* The frontend that a packet is for, and the plan that has it. */
struct service {
    const struct plan *plan;
    const struct frontend *frontend;
};

INLINE struct service service_in(__u32 plan, __u32 entry)
{
    struct service service = {SLOT(plans, plan)};

    service.frontend = SLOT(service.plan->frontends, entry >> INDEX_FRONTEND_SHIFT);
    return service;
}

INLINE struct service service_of(const struct packet *p)
{
    return service_in(p->plan, p->entry);
}

INLINE const struct frontend *frontend_of(const struct packet *p)
{
    return service_of(p).frontend;
}

INLINE const struct member *members_of(struct service service)
{
    const struct member *members =
        &service.plan->members[masked(service.frontend->first_member, PAIR_SLOTS)];

    OPAQUE(members);
    return members;
}

INLINE const struct member *member_at(const struct member *members, __u32 position)
{
    return &members[masked(position, MAX_DIES_PER_SERVICE)];
}

INLINE struct endpoint_slot *endpoint_at(__u32 id)
{
    return SLOT(endpoints, id);
}

INLINE struct endpoint_slot *dialled_endpoint(const struct packet *p)
{
    return endpoint_at(p->key >> FLOW_KEY_ENDPOINT_SHIFT);
}

INLINE bool target_is_down(__u64 state)
{
    return flow_die(state) && endpoint_at(flow_target(state))->down;
}

INLINE __be16 endpoint_port(const struct endpoint_slot *endpoint)
{
    return (__be16)endpoint->tag;
}

INLINE bool endpoint_is_v6(const struct endpoint_slot *endpoint)
{
    return endpoint_tag_is_v6(endpoint->tag);
}

struct found {
    __u32 entry; /* of the index; 0 if there is none */
    const struct endpoint_slot *endpoint;
};

INLINE struct found index_probe(__u32 entry, const struct ip *address, __u32 tag, bool v6)
{
    if (!entry)
        return (struct found){};
    const struct endpoint_slot *endpoint = endpoint_at(entry);

    OPAQUE(endpoint);
    if (likely(endpoint->tag == tag && ip_equal(&endpoint->address, address, v6)))
        return (struct found){entry, endpoint};
    return (struct found){};
}

INLINE struct found index_find(const struct plan *plan, const struct ip *address, __u32 tag,
                               bool v6)
{
    __u64 hash = hash_endpoint(address, tag, v6, plan->index_seed);
    struct found found =
        index_probe(plan->index[index_slot(hash, 0, plan->index_mask)], address, tag, v6);

    if (likely(found.entry))
        return found;
    return index_probe(plan->index[index_slot(hash, 1, plan->index_mask)], address, tag, v6);
}

INLINE struct found find_destination(const struct packet *p, bool v6)
{
    return index_find(plan_of(p), &p->destination,
                      endpoint_tag(p->destination_port, p->protocol, v6), v6);
}

INLINE struct found find_source(const struct packet *p, bool v6)
{
    return index_find(plan_of(p), &p->source, endpoint_tag(p->source_port, p->protocol, v6), v6);
}

/* For the rare paths, where one copy of the code matters more than a call. */
GLOBAL int find_endpoint(const struct packet *p, const struct ip *address, __u32 tag)
{
    return p && address ? (int)index_find(plan_of(p), address, tag, p->v6).entry : 0;
}

INLINE bool filter_admits(const struct packet *p, __u32 kind, __u32 owner)
{
    struct {
        __u32 padding;
        struct filter_key key;
    } aligned __attribute__((aligned(8)));

    aligned.key.bits = FILTER_SCOPE_BITS + 128;
    /* The kernel reads the scope as one word, and would stall if it had been written in parts. */
    *(__u64 *)&aligned.key.owner =
        (__u16)owner | kind << 16 | p->v6 << 24 | (__u64)plan_of(p)->filter_generation << 32;
    *(struct ip *)aligned.key.address = p->source;
    __u8 *admitted = bpf_map_lookup_elem(&filters, &aligned.key);
    return admitted && *admitted;
}

INLINE bool is_in_blocks(const struct blocks *blocks, const struct ip *address)
{
    __u32 block = bpf_ntohs((__be16)address->word[0]);

    return *SLOT(blocks->bits, block / 64) >> block % 64 & 1;
}

INLINE bool client_is_admitted(const struct packet *p, struct service service)
{
    const struct frontend *frontend = service.frontend;

    if (frontend->flags & FRONTEND_ALLOWS ||
        (frontend->flags & FRONTEND_DENIES &&
         is_in_blocks(&service.plan->denied_blocks[p->v6 ? 1 : 0], &p->source)))
        return filter_admits(p, FILTER_CLIENTS, frontend->service);
    return true;
}

/* Gives the device that the packet would enter the IP stack by, or 0 for another VLAN's. */
GLOBAL int routed_ingress(__u32 plan, __u32 ifindex, __u32 vlan)
{
    const struct devices *devices = &SLOT(plans, plan)->devices;
    __u32 found = ifindex;

    for (__u32 i = 0; i < PORT_SLOTS && i < devices->port_count; i++) {
        const struct port *port = &devices->ports[i];

        if (port->ifindex != ifindex)
            continue;
        if (port->vlan == vlan || (port->hides_tags && !vlan))
            return (int)port->routed_ifindex;
        found = 0;
    }
    return (int)found;
}

INLINE bool is_on_our_vlan(struct xdp_md *context, const struct packet *p)
{
    return !settings.vlans || routed_ingress(p->plan, context->ingress_ifindex, p->vlan);
}

/* XDP also sees frames for other hosts: flooded by a switch, or while tcpdump runs. */
INLINE bool has_our_mac(struct frame frame, const struct devices *devices)
{
    __u64 *start = frame_start(frame);

    if (!start)
        return false;
    __u64 mac = *start << 16 >> 16;

    if (likely(devices->macs[0] == mac))
        return true;
    for (__u32 i = 1; i < MAC_SLOTS && i < devices->mac_count; i++) {
        if (devices->macs[i] == mac)
            return true;
    }
    return !devices->mac_count;
}

GLOBAL int is_addressed_to_us(struct xdp_md *context, const struct packet *p)
{
    return p && has_our_mac(FRAME(context), &plan_of(p)->devices);
}

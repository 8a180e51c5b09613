/* Questions to the plan: is this packet ours, and whose? */
#pragma once

#include "packet.h"

INLINE struct plan *plan_of(const struct packet *p)
{
    return SLOT(plans, p->plan);
}

INLINE struct frontend *frontend_of(const struct packet *p)
{
    return SLOT(plan_of(p)->frontends, p->entry >> INDEX_FRONTEND_SHIFT);
}

INLINE struct endpoint_slot *endpoint_at(__u32 id)
{
    return array_at(&endpoints, (__u16)id);
}

INLINE struct endpoint_slot *dialled_endpoint(const struct packet *p)
{
    return endpoint_at(p->key >> FLOW_KEY_ENDPOINT_SHIFT);
}

INLINE bool target_is_down(__u64 state)
{
    struct endpoint_slot *target = endpoint_at(flow_target(state));

    return flow_die(state) && target && target->down;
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
    const struct endpoint_slot *endpoint = entry ? endpoint_at(entry) : NULL;

    if (likely(endpoint && endpoint->tag == tag && ip_equal(&endpoint->address, address, v6)))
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

GLOBAL int filter_admits(const struct packet *p, __u32 kind, __u32 owner)
{
    if (!p)
        return false;
    struct filter_key key = {
        .bits = FILTER_SCOPE_BITS + 128,
        .owner = owner,
        .kind = kind,
        .v6 = p->v6,
        .generation = plan_of(p)->filter_generation,
    };
    __builtin_memcpy(key.address, &p->source, sizeof(key.address));
    __u8 *admitted = bpf_map_lookup_elem(&filters, &key);
    return admitted && *admitted;
}

/* Gives the device that the packet would enter the IP stack by, or 0 for another VLAN's. */
GLOBAL int routed_ingress(const struct packet *p, __u32 ifindex)
{
    if (!p)
        return 0;
    const struct devices *devices = &plan_of(p)->devices;
    __u32 found = ifindex;

    for (__u32 i = 0; i < PORT_SLOTS && i < devices->port_count; i++) {
        const struct port *port = &devices->ports[i];

        if (port->ifindex != ifindex)
            continue;
        if (port->vlan == p->vlan || (port->hides_tags && !p->vlan))
            return (int)port->routed_ifindex;
        found = 0;
    }
    return (int)found;
}

/* XDP also sees frames for other hosts: flooded by a switch, or while tcpdump runs. */
GLOBAL int is_addressed_to_us(struct xdp_md *context, const struct packet *p)
{
    __u64 *start = frame_at(FRAME(context), 0, sizeof(*start));

    if (!p || !start)
        return false;
    const struct devices *devices = &plan_of(p)->devices;
    __u64 mac = *start << 16 >> 16;

    for (__u32 i = 0; i < MAC_SLOTS && i < devices->mac_count; i++) {
        if (devices->macs[i] == mac)
            return true;
    }
    return !devices->mac_count;
}

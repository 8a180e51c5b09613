/* Only a packet's first fragment has ports. The others borrow them, and so follow its flow. */
#pragma once

#include "packet.h"

struct fragment_key {
    struct ip source, destination;
    __u32 id, protocol;
};

struct fragment {
    __be16 source_port, destination_port;
    __u32 seen; /* jiffies */
};

MAP(fragments, BPF_MAP_TYPE_LRU_HASH, struct fragment_key, struct fragment, 16384, 0);

INLINE struct fragment_key fragment_key_of(const struct packet *p)
{
    return (struct fragment_key){p->source, p->destination, p->fragment_id, p->protocol};
}

GLOBAL int fragment_remember(const struct packet *p)
{
    if (!p)
        return 0;
    struct fragment_key key = fragment_key_of(p);
    struct fragment fragment = {p->source_port, p->destination_port, p->now};

    bpf_map_update_elem(&fragments, &key, &fragment, BPF_ANY);
    return 0;
}

GLOBAL int fragment_recall(struct packet *p)
{
    if (!p)
        return false;
    struct fragment_key key = fragment_key_of(p);
    struct fragment *fragment = bpf_map_lookup_elem(&fragments, &key);

    /* Ids come round again, perhaps for a packet that is not ours. */
    if (!fragment || p->now - fragment->seen > seconds(1))
        return false;
    p->source_port = fragment->source_port;
    p->destination_port = fragment->destination_port;
    return true;
}

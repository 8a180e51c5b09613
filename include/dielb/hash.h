/* Addresses as the packet path holds them, and the hashes that both sides compute. */
#pragma once

#include <linux/types.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "keys are packed for little-endian CPUs");

#define DIELB_INLINE static inline __attribute__((always_inline))

/* Network order. IPv4 takes the first four bytes and leaves zeros. */
struct ip {
    __u64 word[2];
};

/* The port, protocol and family of an endpoint, in one word that is compared at once. */
DIELB_INLINE __u32 endpoint_tag(__be16 port, __u8 protocol, int v6)
{
    return port | (__u32)protocol << 16 | (__u32)v6 << 24;
}

DIELB_INLINE int endpoint_tag_is_v6(__u32 tag)
{
    return tag >> 24 != 0;
}

/* One's-complement sums, as checksums use. */
DIELB_INLINE __u16 sum_fold(__u32 sum)
{
    /* The product adds the two halves, and then their carry. */
    return sum * 0x100010001ULL >> 32;
}

DIELB_INLINE __u16 sum_of_ip(const struct ip *ip)
{
    __u64 sum = (ip->word[0] >> 32) + (__u32)ip->word[0] + (ip->word[1] >> 32) + (__u32)ip->word[1];

    return sum_fold((sum & 0xffff) + (sum >> 16));
}

/* `seed` is odd. Every input bit reaches the upper half of the result. */
DIELB_INLINE __u64 hash_mix(__u64 value, __u64 seed)
{
    return (value ^ value >> 32) * seed;
}

/* An IPv4 address as it is; an IPv6 address hashed to as many bits. */
DIELB_INLINE __u64 hash_fold(const struct ip *ip, int v6, __u64 seed)
{
    if (!v6)
        return ip->word[0];
    return hash_mix(hash_mix(ip->word[0], seed) + ip->word[1], seed) >> 32;
}

DIELB_INLINE __u64 hash_endpoint(const struct ip *ip, __u32 tag, int v6, __u64 seed)
{
    return hash_mix(hash_fold(ip, v6, seed) | (__u64)tag << 32, seed);
}

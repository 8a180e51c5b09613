/* The keywords and size limits that the config, the daemon and the packet path share. */
#pragma once

#define DIELB_MODES(X)       \
    X(MODE_LOCAL, "local")   \
    X(MODE_NAT, "nat")       \
    X(MODE_DIRECT, "direct") \
    X(MODE_TUNNEL, "tunnel")

#define DIELB_POLICIES(X)                \
    X(POLICY_PENDING, "pending")         \
    X(POLICY_CONNECTIONS, "connections") \
    X(POLICY_ROUND_ROBIN, "round-robin") \
    X(POLICY_HASH, "hash")               \
    X(POLICY_SOURCE, "source")

#define DIELB_AS_ENUM(id, ...) id,
#define DIELB_AS_NAME(id, name, ...) name,

enum mode {
    DIELB_MODES(DIELB_AS_ENUM) MODE_COUNT
};
enum policy {
    DIELB_POLICIES(DIELB_AS_ENUM) POLICY_COUNT
};

enum {
    MAX_NAME_BYTES = 63,
    MAX_INTERFACES = 64,
    MAX_SERVICES = 2048,
    MAX_LISTENS_PER_SERVICE = 64,
    MAX_LISTENS = 8192,
    MAX_DIES_PER_SERVICE = 256,
    MAX_DIES = 24576,
    MAX_TARGETS_PER_DIE = 256,
    MAX_TARGETS = 20000,  /* distinct addresses and ports */
    MAX_PAIRS = 131072,   /* a listen address with a target that can serve it */
    MAX_PREFIXES = 65536, /* allow, deny and tunnel-from together */
    MAX_WEIGHT = 1000,
    MIN_FLOWS = 16,
    MAX_FLOWS = 32000000,
    HASH_TABLE_SIZE = 16381, /* a prime; boxes of one cluster must agree on it */
};

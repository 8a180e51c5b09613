/* What the daemon knows at one moment, as plain data. Strings belong to the daemon. */
#pragma once

#include <stddef.h>

#include "base/address.h"
#include "base/cpus.h"
#include "dielb/state.h"

enum die_state {
    DIE_UP,
    DIE_DOWN,
    DIE_DRAINING
};

enum by_hand {
    BY_HAND_DRAIN = 1,
    BY_HAND_WEIGHT = 2,
    BY_HAND_POLICY = 4,
    BY_HAND_BYPASS = 8,
};

struct snapshot_target {
    struct endpoint endpoint;
    bool healthy;
    const char *detail; /* the last check's result in words */
};

/* Read on the server itself. A negative value is a reading that this machine does not give. */
struct snapshot_local {
    const cpu_set_t *cpus; /* NULL outside local mode, and then the rest is unset */
    double cpu_use;        /* 0 to 1, over the die's CPUs */
    uint32_t listeners, accept_queue;
    int64_t local_pages_total, remote_pages_total;
};

struct snapshot_die {
    const char *name;
    enum die_state state;
    bool healthy;
    bool removed; /* no longer in the file; shown until its connections have ended */
    unsigned by_hand;
    char reason[200]; /* for the state and the weight */
    uint32_t weight, pending, connections;
    uint64_t connections_total, requests_total, resets_total;
    uint64_t packets_in_total, bytes_in_total, packets_out_total, bytes_out_total;
    uint64_t checks_passed_total, checks_failed_total;
    uint64_t response_ns_total, responses[RESPONSE_BUCKETS]; /* not cumulative */
    struct snapshot_local local;
    struct snapshot_target *targets;
    size_t target_count;
};

struct snapshot_service {
    const char *name;
    enum mode mode;
    enum policy policy;
    int protocol;
    unsigned by_hand;
    bool bypassed, ready, steering;
    const char *note; /* something to mend, such as an unpinned worker; or "" */
    const struct endpoint *listens;
    size_t listen_count;
    uint64_t fallbacks[FALLBACK_COUNT];
    struct snapshot_die *dies;
    size_t die_count;
};

/* A device that carries the programs. */
struct snapshot_port {
    const char *name;
    const char *interface; /* as the file names it: itself, or a bond or VLAN above it */
    bool attached, native;
};

struct snapshot {
    uint64_t flows, flows_limit;
    bool resizing, last_reload_successful;
    uint64_t drops[DROP_COUNT], events[EVENT_COUNT];
    struct snapshot_port *ports;
    size_t port_count;
    struct snapshot_service *services;
    size_t service_count;
};

struct snapshot_flow {
    const char *service, *die;
    const char *state; /* "opening", "established", "closing" or "closed" */
    int protocol;
    struct endpoint client, listen, target;
    bool pending;
    uint32_t expires_in_ms;
};

struct snapshot_score {
    const char *die;
    uint32_t pending, connections;
    double weight;
    bool capped; /* passed over: it has had its greatest share */
};

struct snapshot_trace {
    enum trace_kind verdict;
    unsigned reason;     /* an enum policy, enum fallback or enum drop, by verdict */
    const char *service; /* or "" */
    const char *die;     /* or "" */
    int protocol;
    struct endpoint client, listen;
    struct snapshot_score scores[CHOICE_SAMPLES];
    size_t score_count;
};

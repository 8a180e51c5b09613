/* A client and a server that speak through the rig. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <linux/bpf.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "rig.h"

#define TWO_DIES \
    "{a: {targets: [10.2.1.0, '2001:db8:2::1:0']}, b: {targets: [10.2.1.1, '2001:db8:2::1:1']}}"
#define ONE_DIE "{a: {targets: [10.2.1.0, '2001:db8:2::1:0']}}"
#define SERVICE(mode, dies, more)                                                          \
    "{listen: [192.0.2.10:80, '[2001:db8::10]:80'], mode: " mode ", check: {type: none}, " \
    "slow-start: 0s, pending-timeout: 10min, dies: " dies more "}"
#define CONFIG(mode, dies, more) "max-flows: 20000\nservices:\n  web: " SERVICE(mode, dies, more)

static const int families[] = {AF_INET, AF_INET6};
#define EACH_FAMILY(family) for (const int *family = families; family < families + 2; family++)

struct peers {
    struct rig *rig;
    struct endpoint client, service, target;
    uint32_t client_seq, server_seq;
    int protocol;
};

static inline struct peers peers_of(struct rig *rig, int family, uint32_t number)
{
    bool v4 = family == AF_INET;
    struct peers peers = {.rig = rig,
                          .client = frame_endpoint(v4 ? "198.51.0.0" : "2001:db8:c::"),
                          .service = frame_endpoint(v4 ? "192.0.2.10:80" : "[2001:db8::10]:80"),
                          .client_seq = 0xfffffff0 - number * 7919,
                          .server_seq = 0x7ffffff0 + number * 104729};

    peers.client.port = 10000 + number % 1000;
    peers.client.address.bytes[2] = number / 1000 >> 8;
    peers.client.address.bytes[3] = number / 1000;
    return peers;
}

static inline struct segment request_of(const struct peers *peers, uint8_t flags, size_t payload)
{
    return (struct segment){.from = peers->client,
                            .to = peers->service,
                            .protocol = peers->protocol,
                            .flags = flags,
                            .seq = peers->client_seq,
                            .ack = flags & ACK ? peers->server_seq : 0,
                            .payload = payload};
}

static inline struct segment reply_of(const struct peers *peers, uint8_t flags, size_t payload)
{
    return (struct segment){.from = peers->target,
                            .to = peers->client,
                            .protocol = peers->protocol,
                            .flags = flags,
                            .seq = peers->server_seq,
                            .ack = peers->client_seq,
                            .payload = payload};
}

static inline int send_segment(struct rig *rig, enum side side, struct segment segment)
{
    struct frame frame = frame_of(segment);

    return rig_send(rig, side, &frame);
}

/* Gives the position in the file of the die that the frame went to. */
static inline unsigned client_says(struct peers *peers, uint8_t flags, size_t payload,
                                   const char *text)
{
    struct segment segment = request_of(peers, flags, payload);

    segment.text = text;
    struct frame frame = frame_of(segment);
    assert_int_equal(rig_send(peers->rig, FRONT, &frame), XDP_REDIRECT);
    peers->client_seq += payload + !!(flags & (SYN | FIN));
    peers->target = frame_destination(&frame);
    return frame.bytes[5];
}

static inline unsigned client_sends(struct peers *peers, uint8_t flags, size_t payload)
{
    return client_says(peers, flags, payload, NULL);
}

static inline void server_says(struct peers *peers, uint8_t flags, size_t payload, const char *text)
{
    struct segment segment = reply_of(peers, flags, payload);

    segment.text = text;
    /* In direct and tunnel mode the target has the service's address, and replies pass by. */
    if (!endpoint_equal(&peers->target, &peers->service))
        assert_int_equal(send_segment(peers->rig, BACK, segment), XDP_REDIRECT);
    peers->server_seq += payload + !!(flags & (SYN | FIN));
}

static inline void server_sends(struct peers *peers, uint8_t flags, size_t payload)
{
    server_says(peers, flags, payload, NULL);
}

static inline unsigned shake_hands(struct peers *peers)
{
    unsigned die = client_sends(peers, SYN, 0);

    server_sends(peers, SYN | ACK, 0);
    assert_int_equal(client_sends(peers, ACK, 0), die);
    return die;
}

/* Leaves the connection idle, and so not pending. */
static inline unsigned connect_and_ask(struct peers *peers)
{
    unsigned die = shake_hands(peers);

    client_sends(peers, ACK | PSH, 100);
    server_sends(peers, ACK | PSH, 1000);
    client_sends(peers, ACK, 0);
    return die;
}

#define TOTAL(rig, field) \
    total_of(rig, offsetof(struct snapshot_die, field), sizeof(((struct snapshot_die *)0)->field))

static inline uint64_t total_of(struct rig *rig, size_t offset, size_t size)
{
    const struct snapshot_service *service = &rig_look(rig)->services[0];
    uint64_t total = 0;

    for (size_t i = 0; i < service->die_count; i++) {
        uint64_t value = 0;

        memcpy(&value, (const char *)&service->dies[i] + offset, size);
        total += value;
    }
    return total;
}

#define assert_counts(rig, open, waiting)                \
    do {                                                 \
        assert_int_equal(TOTAL(rig, connections), open); \
        assert_int_equal(TOTAL(rig, pending), waiting);  \
    } while (0)

#define WAIT_UNTIL(rig, condition)                                \
    do {                                                          \
        for (int tries = 0; tries < 600 && !(condition); tries++) \
            rig_wait(rig, 100);                                   \
        assert_true(condition);                                   \
    } while (0)

/* Sends `in`, and expects `out` to leave by the other side, or by the same, for `next_hop`. */
static inline void expect_forwarded(struct rig *rig, enum side side, struct frame in,
                                    struct frame out, const uint8_t *next_hop)
{
    enum side way_out = next_hop == rig_router_mac ? FRONT : BACK;

    assert_int_equal(rig_send(rig, side, &in), way_out == side ? XDP_TX : XDP_REDIRECT);
    frame_address(&out, next_hop, rig_own_macs[way_out]);
    assert_int_equal(in.size, out.size);
    assert_memory_equal(in.bytes, out.bytes, out.size);
}

static inline void expect_untouched(struct rig *rig, enum side side, struct frame frame)
{
    frame_address(&frame, rig_own_macs[side], rig_router_mac);
    struct frame sent = frame;

    assert_int_equal(rig_send(rig, side, &sent), XDP_PASS);
    assert_int_equal(sent.size, frame.size);
    assert_memory_equal(sent.bytes, frame.bytes, frame.size);
}

static inline struct rig *start(void **state, const char *yaml)
{
    return *state = rig_open(yaml);
}

static inline int stop(void **state)
{
    if (*state)
        rig_close(*state);
    return 0;
}

#define TEST(name) cmocka_unit_test_teardown(name, stop)

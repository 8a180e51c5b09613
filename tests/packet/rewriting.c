/* The verdict and every byte of what leaves, against frames built from scratch. */
#include "support.h"

static struct segment to_target(struct segment segment, struct endpoint target)
{
    segment.to = target;
    segment.hops_used++;
    return segment;
}

static struct segment from_service(struct segment segment, const struct peers *peers)
{
    segment.from = peers->service;
    segment.hops_used++;
    return segment;
}

static void expect_translated(struct peers *peers, struct segment request, struct segment reply)
{
    expect_forwarded(peers->rig, FRONT, frame_of(request),
                     frame_of(to_target(request, peers->target)), rig_target_mac(0).bytes);
    expect_forwarded(peers->rig, BACK, frame_of(reply), frame_of(from_service(reply, peers)),
                     rig_router_mac);
}

#define OTHER_PORTS "{a: {targets: [10.2.1.0:8080, '[2001:db8:2::1:0]:8080']}}"

static void nat_translates_address_and_port_both_ways(void **state)
{
    struct rig *rig = start(state, CONFIG("nat", OTHER_PORTS, ""));
    uint64_t bytes = 0;

    EACH_FAMILY(family) {
        struct peers peers = peers_of(rig, *family, 1);
        struct segment syn = request_of(&peers, SYN | ECE | CWR, 0);

        peers.target = rig_target(0, *family, 8080);
        peers.client_seq++;
        expect_translated(&peers, syn, reply_of(&peers, SYN | ACK | ECE, 0));
        peers.server_seq++;
        bytes += frame_of(syn).size - LINK_BYTES;
        for (size_t size = 0; size < 1400; size += 7) {
            struct segment request = request_of(&peers, ACK, size);

            request.traffic_class = size;
            request.options = size % 5 ? 0 : 16;
            expect_translated(&peers, request, reply_of(&peers, ACK, size));
            bytes += frame_of(request).size - LINK_BYTES;
        }
    }
    assert_int_equal(TOTAL(rig, packets_in_total), 402);
    assert_int_equal(TOTAL(rig, packets_out_total), 402);
    assert_int_equal(TOTAL(rig, bytes_in_total), bytes);
    assert_int_equal(TOTAL(rig, connections_total), 2);
}

/* Every value of the checksum comes up, also the one that UDP must send as all ones. */
static void udp_checksums_hold_for_every_sum(void **state)
{
    struct rig *rig = start(state, CONFIG("nat", OTHER_PORTS, ", protocol: udp"));
    struct peers peers = peers_of(rig, AF_INET, 1);

    peers.protocol = IPPROTO_UDP;
    peers.target = rig_target(0, AF_INET, 8080);
    struct segment request = request_of(&peers, 0, 20), reply = reply_of(&peers, 0, 20);

    for (unsigned word = 0; word < 0x20000; word++) {
        char text[] = {(char)(word >> 9 | 1), (char)(word | 1), (char)(1 + (word >> 8 & 1)),
                       (char)(1 + (word & 1)), 0};

        request.text = text;
        expect_forwarded(rig, FRONT, frame_of(request), frame_of(to_target(request, peers.target)),
                         rig_target_mac(0).bytes);
    }
    request.text = NULL;
    request.no_checksum = reply.no_checksum = true;
    expect_translated(&peers, request, reply);
}

static void direct_changes_only_the_link_addresses(void **state)
{
    struct rig *rig = start(state, CONFIG("direct", ONE_DIE, ""));

    EACH_FAMILY(family) {
        for (enum side side = FRONT; side <= BACK; side++) {
            struct peers peers = peers_of(rig, *family, side);

            for (int i = 0; i < 3; i++) {
                struct frame frame = frame_of(request_of(&peers, i ? ACK : SYN, 0));

                expect_forwarded(rig, side, frame, frame, rig_target_mac(0).bytes);
                peers.client_seq += !i;
            }
        }
    }
}

static struct frame wrapped(struct segment inner, int outer_family)
{
    struct frame frame = frame_of(inner);
    struct segment outer = {
        .from = frame_endpoint(outer_family == AF_INET ? "10.2.0.1" : "2001:db8:2::1"),
        .to = rig_target(0, outer_family, 0),
        .protocol = inner.to.address.family == AF_INET ? IPPROTO_IPIP : IPPROTO_IPV6,
        .traffic_class = inner.traffic_class};

    return frame_around(outer, frame.bytes + LINK_BYTES, frame.size - LINK_BYTES);
}

static void expect_wrapped(struct rig *rig, struct segment segment, int outer_family)
{
    struct frame in = frame_of(segment), out = wrapped(segment, outer_family);

    /* IPv6's flow label is a secret hash, the same for all of a flow. */
    if (outer_family == AF_INET6) {
        struct frame first = in;

        rig_send(rig, FRONT, &first);
        out.bytes[LINK_BYTES + 1] |= first.bytes[LINK_BYTES + 1] & 0xf;
        memcpy(out.bytes + LINK_BYTES + 2, first.bytes + LINK_BYTES + 2, 2);
    }
    expect_forwarded(rig, FRONT, in, out, rig_target_mac(0).bytes);
}

static void tunnel_wraps_either_family_in_either(void **state)
{
    struct rig *rig = start(state, CONFIG("tunnel", "{a: {targets: 10.2.1.0}}", ""));

    EACH_FAMILY(outer) {
        EACH_FAMILY(inner) {
            struct peers peers = peers_of(rig, *inner, *outer);

            for (int i = 0; i < 3; i++) {
                struct segment segment = request_of(&peers, i ? ACK : SYN, i == 2 ? 999 : 0);

                segment.traffic_class = 0xb9;
                expect_wrapped(rig, segment, *outer);
                peers.client_seq += !i;
            }
        }
        rig_reload(rig, CONFIG("tunnel", "{a: {targets: '2001:db8:2::1:0'}}", ""));
    }
}

static void other_traffic_is_untouched(void **state)
{
    struct rig *rig = start(state, CONFIG("nat", ONE_DIE, ""));
    struct frame arp = {.size = 60, .bytes = {[12] = 8, 6}};

    expect_untouched(rig, FRONT, arp);
    EACH_FAMILY(family) {
        struct peers peers = peers_of(rig, *family, 1);
        struct segment syn = request_of(&peers, SYN, 0), other = syn;
        struct frame frame = frame_of(syn);

        other.to.port++;
        expect_untouched(rig, FRONT, frame_of(other));
        other = syn;
        other.to.address.bytes[address_size(&other.to.address) - 1]++;
        expect_untouched(rig, FRONT, frame_of(other));
        other = syn;
        other.protocol = IPPROTO_UDP;
        expect_untouched(rig, FRONT, frame_of(other));
        expect_untouched(rig, FRONT,
                         frame_icmp(syn, *family == AF_INET ? 8 : 128, 0, 0, &frame, 8));
        /* A reply to a health check, and one to a client that reaches the target directly. */
        peers.target = rig_target(0, *family, 80);
        expect_untouched(rig, BACK, frame_of(reply_of(&peers, SYN | ACK, 0)));
        peers.client.address =
            frame_endpoint(*family == AF_INET ? "10.2.0.1" : "2001:db8:2::1").address;
        expect_untouched(rig, BACK, frame_of(reply_of(&peers, SYN | ACK, 0)));
        /* A frame for another host, as a switch floods them. */
        frame_address(&frame, rig_target_mac(9).bytes, rig_router_mac);
        assert_int_equal(rig_run(rig->xdp, rig->ifindex[FRONT], &frame, 1), XDP_PASS);
    }
    assert_int_equal(rig_look(rig)->flows, 0);
}

static void broken_headers_are_dropped_and_counted(void **state)
{
    struct rig *rig = start(state, CONFIG("nat", ONE_DIE, ""));
    struct peers peers = peers_of(rig, AF_INET, 1);
    struct frame short_offset = frame_of(request_of(&peers, SYN, 0));
    struct frame cut = short_offset, short_length = short_offset;

    short_offset.bytes[LINK_BYTES + 20 + 12] = 4 << 4;
    cut.size -= 8;
    short_length.bytes[LINK_BYTES + 3] = 30;
    assert_int_equal(rig_send(rig, FRONT, &short_offset), XDP_DROP);
    assert_int_equal(rig_send(rig, FRONT, &cut), XDP_DROP);
    assert_int_equal(rig_send(rig, FRONT, &short_length), XDP_DROP);
    assert_int_equal(rig_look(rig)->drops[DROP_MALFORMED], 3);
}

static void fragments_follow_their_first(void **state)
{
    struct rig *rig = start(state, CONFIG("nat", OTHER_PORTS, ", protocol: udp"));

    EACH_FAMILY(family) {
        struct peers peers = peers_of(rig, *family, 1);

        peers.protocol = IPPROTO_UDP;
        peers.target = rig_target(0, *family, 8080);
        struct segment request = request_of(&peers, 0, 2040), reply = reply_of(&peers, 0, 2040);

        request.label = reply.label = 77;
        expect_untouched(rig, FRONT, frame_fragment(request, 1024, 1024));
        for (size_t offset = 0; offset <= 1024; offset += 1024)
            expect_forwarded(rig, FRONT, frame_fragment(request, offset, 1024),
                             frame_fragment(to_target(request, peers.target), offset, 1024),
                             rig_target_mac(0).bytes);
        for (size_t offset = 0; offset <= 1024; offset += 1024)
            expect_forwarded(rig, BACK, frame_fragment(reply, offset, 1024),
                             frame_fragment(from_service(reply, &peers), offset, 1024),
                             rig_router_mac);
    }
    assert_int_equal(rig_look(rig)->events[EVENT_STRAY_FRAGMENT], 2);
}

static struct frame too_big(struct endpoint from, struct endpoint to, uint8_t hops_used,
                            uint32_t mtu, struct segment about, size_t quoted)
{
    struct frame quote = frame_of(about);
    bool v4 = to.address.family == AF_INET;

    return frame_icmp((struct segment){.from = from, .to = to, .hops_used = hops_used}, v4 ? 3 : 2,
                      v4 ? 4 : 0, mtu, &quote, quoted);
}

static void icmp_errors_are_translated_with_their_quotes(void **state)
{
    struct rig *rig = start(state, CONFIG("nat", OTHER_PORTS, ""));

    EACH_FAMILY(family) {
        struct peers peers = peers_of(rig, *family, 1);
        struct endpoint router = rig_target(200, *family, 0);

        shake_hands(&peers);
        struct segment reply = reply_of(&peers, ACK, 1400), as_seen = reply;
        struct segment request = request_of(&peers, ACK, 1400), as_sent = request;

        as_seen.from = peers.service;
        as_sent.to = peers.target;
        /* The least quote ends before TCP's checksum. */
        for (size_t quoted = *family == AF_INET ? 28 : 48; quoted < 600; quoted += 501) {
            expect_forwarded(rig, FRONT, too_big(router, peers.service, 0, 1300, as_seen, quoted),
                             too_big(router, peers.target, 1, 1300, reply, quoted),
                             rig_target_mac(0).bytes);
            expect_forwarded(rig, BACK, too_big(router, peers.client, 0, 1300, as_sent, quoted),
                             too_big(peers.service, peers.client, 1, 1300, request, quoted),
                             rig_router_mac);
        }
    }
    assert_int_equal(rig_look(rig)->events[EVENT_ICMP], 8);
}

static void a_packet_too_big_for_the_tunnel_is_answered(void **state)
{
    struct rig *rig = start(state, CONFIG("tunnel", ONE_DIE, ""));

    EACH_FAMILY(family) {
        struct peers peers = peers_of(rig, *family, 1);
        size_t header = *family == AF_INET ? 20 : 40;
        size_t most = 1500 - 2 * header - 20;
        struct segment big = request_of(&peers, ACK, most + 1);

        assert_int_equal(send_segment(rig, FRONT, request_of(&peers, ACK, most)), XDP_REDIRECT);
        expect_forwarded(rig, FRONT, frame_of(big),
                         too_big(peers.service, peers.client, 0, 1500 - header, big, 128),
                         rig_router_mac);
    }
    assert_int_equal(rig_look(rig)->drops[DROP_TOO_BIG], 2);
}

static void a_packet_out_of_hops_is_answered(void **state)
{
    struct rig *rig = start(state, CONFIG("nat", ONE_DIE, ""));

    EACH_FAMILY(family) {
        struct peers peers = peers_of(rig, *family, 1);

        connect_and_ask(&peers);
        struct segment last = request_of(&peers, ACK, 0);
        last.hops_used = 63;
        struct frame frame = frame_of(last);
        expect_forwarded(rig, FRONT, frame,
                         frame_icmp((struct segment){.from = last.to, .to = last.from},
                                    *family == AF_INET ? 11 : 3, 0, 0, &frame,
                                    frame.size - LINK_BYTES),
                         rig_router_mac);
    }
    assert_int_equal(rig_look(rig)->drops[DROP_TTL], 2);
}

static void with_no_die_a_connection_is_reset(void **state)
{
    struct rig *rig =
        start(state, CONFIG("nat", "{a: {weight: 0, targets: [10.2.1.0, '2001:db8:2::1:0']}}", ""));

    EACH_FAMILY(family) {
        struct peers peers = peers_of(rig, *family, 1);
        struct segment reset = {.from = peers.service,
                                .to = peers.client,
                                .flags = RST | ACK,
                                .ack = peers.client_seq + 1};

        expect_forwarded(rig, FRONT, frame_of(request_of(&peers, SYN, 0)), frame_of(reset),
                         rig_router_mac);
        assert_int_equal(send_segment(rig, FRONT, request_of(&peers, RST, 0)), XDP_DROP);
    }
    assert_int_equal(rig_look(rig)->drops[DROP_NO_DIE], 4);
}

static void the_longest_prefix_decides(void **state)
{
    struct rig *rig = start(state, CONFIG("nat", ONE_DIE,
                                          ", allow: [198.51.0.0/16, 198.51.0.3], "
                                          "deny: 198.51.0.2/31"));
    static const int verdicts[] = {XDP_REDIRECT, XDP_REDIRECT, XDP_DROP, XDP_REDIRECT};
    struct peers v6 = peers_of(rig, AF_INET6, 1);

    for (size_t i = 0; i < COUNT_OF(verdicts); i++) {
        struct peers peers = peers_of(rig, AF_INET, 1000 * i);

        assert_int_equal(send_segment(rig, FRONT, request_of(&peers, SYN, 0)), verdicts[i]);
    }
    assert_int_equal(send_segment(rig, FRONT, request_of(&v6, SYN, 0)), XDP_DROP);
    assert_int_equal(rig_look(rig)->drops[DROP_DENIED], 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(nat_translates_address_and_port_both_ways),
        TEST(udp_checksums_hold_for_every_sum),
        TEST(direct_changes_only_the_link_addresses),
        TEST(tunnel_wraps_either_family_in_either),
        TEST(other_traffic_is_untouched),
        TEST(broken_headers_are_dropped_and_counted),
        TEST(fragments_follow_their_first),
        TEST(icmp_errors_are_translated_with_their_quotes),
        TEST(a_packet_too_big_for_the_tunnel_is_answered),
        TEST(a_packet_out_of_hops_is_answered),
        TEST(with_no_die_a_connection_is_reset),
        TEST(the_longest_prefix_decides),
    };

    rig_enter();
    return cmocka_run_group_tests(tests, NULL, NULL);
}

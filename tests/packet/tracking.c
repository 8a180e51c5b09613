/* What counts as a connection and as a pending request, and what can end a flow. */
#include "support.h"

static const char *const modes[] = {CONFIG("nat", TWO_DIES, ""), CONFIG("direct", TWO_DIES, "")};

/* Runs a scene in nat mode, where replies are seen, and in direct mode, where they are inferred. */
static void play(void **state, void (*scene)(struct peers *peers))
{
    struct rig *rig = start(state, modes[0]);

    for (size_t mode = 0; mode < COUNT_OF(modes); mode++) {
        rig_reload(rig, modes[mode]);
        EACH_FAMILY(family) {
            struct peers peers = peers_of(rig, *family, mode);

            scene(&peers);
            assert_counts(rig, 0, 0);
        }
    }
}

/* The client's ACK is what shows a reply in direct mode. */
static void answer(struct peers *peers, size_t size, const char *text)
{
    server_says(peers, ACK | PSH, size, text);
    client_sends(peers, ACK, 0);
}

static void keep_alive_scene(struct peers *peers)
{
    uint64_t requests = TOTAL(peers->rig, requests_total);

    connect_and_ask(peers);
    for (int i = 0; i < 3; i++) {
        assert_counts(peers->rig, 1, 0);
        client_sends(peers, ACK, 1400);
        client_sends(peers, ACK | PSH, 50);
        server_sends(peers, ACK, 0);
        assert_counts(peers->rig, 1, 1);
        answer(peers, 20, NULL);
    }
    assert_int_equal(TOTAL(peers->rig, requests_total), requests + 4);
    /* A retransmission, and a keep-alive probe. */
    peers->client_seq -= 50;
    client_sends(peers, ACK | PSH, 50);
    peers->client_seq--;
    client_sends(peers, ACK, 1);
    assert_counts(peers->rig, 1, 0);
    server_sends(peers, ACK | FIN, 0);
    client_sends(peers, ACK | FIN, 0);
    server_sends(peers, ACK, 0);
}

static void an_idle_connection_is_not_pending(void **state)
{
    play(state, keep_alive_scene);
}

static void half_close_scene(struct peers *peers)
{
    unsigned die = shake_hands(peers);

    client_sends(peers, ACK | PSH, 100);
    client_sends(peers, ACK | FIN, 0);
    assert_counts(peers->rig, 1, 1);
    server_sends(peers, ACK | FIN, 1000);
    assert_int_equal(client_sends(peers, ACK, 0), die);
}

static void a_half_closed_request_stays_pending(void **state)
{
    play(state, half_close_scene);
}

static void download_scene(struct peers *peers)
{
    connect_and_ask(peers);
    /* Further than half of all sequence numbers. */
    for (int i = 0; i < 300; i++) {
        peers->server_seq += 10000000;
        answer(peers, 1400, NULL);
    }
    client_sends(peers, ACK | PSH, 100);
    assert_counts(peers->rig, 1, 1);
    answer(peers, 1000, NULL);
    assert_counts(peers->rig, 1, 0);
    client_sends(peers, RST, 0);
}

static void a_request_after_a_huge_download_is_followed(void **state)
{
    play(state, download_scene);
}

static void a_long_reply_with_no_push_is_followed_to_its_end(void **state)
{
    struct peers peers = peers_of(start(state, modes[0]), AF_INET, 1);

    connect_and_ask(&peers);
    /* Further than a FIN may lie from the last number that was noted. */
    for (int i = 0; i < 13000; i++)
        server_sends(&peers, ACK, 1400);
    client_sends(&peers, ACK | FIN, 0);
    assert_counts(peers.rig, 1, 0);
    server_sends(&peers, ACK | FIN, 0);
    assert_counts(peers.rig, 0, 0);
}

static void a_datagram_is_pending_until_its_reply(void **state)
{
    struct rig *rig = start(state, CONFIG("nat", TWO_DIES, ", protocol: udp"));
    uint64_t flows = 0, requests = 0;

    EACH_FAMILY(family) {
        struct peers peers = peers_of(rig, *family, 1);

        peers.protocol = IPPROTO_UDP;
        unsigned die = client_sends(&peers, 0, 20);

        flows++;
        for (int i = 0; i < 3; i++) {
            assert_int_equal(TOTAL(rig, requests_total), ++requests);
            assert_counts(rig, flows, 1);
            server_sends(&peers, 0, 20);
            assert_counts(rig, flows, 0);
            if (i < 2)
                assert_int_equal(client_sends(&peers, 0, 20), die);
        }
    }
    assert_int_equal(TOTAL(rig, packets_in_total), requests);
    assert_int_equal(TOTAL(rig, packets_out_total), requests);
}

/* So many that some lie beyond their home bucket. */
static void each_client_of_a_one_way_udp_service_has_one_flow(void **state)
{
    enum {
        CLIENTS = 15000
    };
    struct rig *rig = start(state, CONFIG("direct", TWO_DIES, ", protocol: udp"));
    uint8_t dies[CLIENTS];

    for (uint32_t i = 0; i < 3 * CLIENTS; i++) {
        uint32_t client = i % CLIENTS;
        struct peers peers = peers_of(rig, families[client % 2], client);

        peers.protocol = IPPROTO_UDP;
        unsigned die = client_sends(&peers, 0, 20);

        if (i < CLIENTS)
            dies[client] = die;
        assert_int_equal(die, dies[client]);
    }
    assert_int_equal(TOTAL(rig, connections_total), CLIENTS);
    assert_int_equal(TOTAL(rig, connections), CLIENTS);
}

static void tls_scene(struct peers *peers)
{
    shake_hands(peers);
    client_says(peers, ACK, 300, "\x16\x03\x01");
    answer(peers, 1400, NULL);
    client_sends(peers, ACK, 80);
    answer(peers, 250, NULL); /* a ticket */
    client_sends(peers, ACK, 100);
    assert_counts(peers->rig, 1, 1);
    answer(peers, 1200, NULL);
    client_sends(peers, ACK, 31); /* HTTP/2's acknowledgement of settings */
    assert_counts(peers->rig, 1, 0);
    client_sends(peers, RST, 0);
}

static void tickets_and_acknowledgements_in_tls_are_no_requests(void **state)
{
    play(state, tls_scene);
}

static void forgery_scene(struct peers *peers)
{
    static const uint8_t kinds[] = {RST, RST | ACK, FIN | ACK, SYN, ACK};
    unsigned die = connect_and_ask(peers);

    for (uint32_t i = 1; i < 200; i++) {
        struct peers forger = *peers;

        forger.client_seq += i * 0x1470001;
        forger.server_seq += i * 0x2d31003;
        assert_int_equal(client_sends(&forger, kinds[i % COUNT_OF(kinds)], 0), die);
    }
    assert_counts(peers->rig, 1, 0);
    client_sends(peers, ACK, 100);
    assert_counts(peers->rig, 1, 1);
    client_sends(peers, RST | ACK, 0);
}

static void forged_segments_neither_end_nor_move_a_flow(void **state)
{
    play(state, forgery_scene);
}

static void a_reset_that_the_server_challenges_is_undone(void **state)
{
    struct peers peers = peers_of(start(state, modes[0]), AF_INET, 1);

    connect_and_ask(&peers);
    struct peers forger = peers;
    forger.client_seq += 5000;
    client_sends(&forger, RST, 0);
    server_sends(&peers, ACK, 0);
    assert_counts(peers.rig, 1, 0);
    assert_int_equal(TOTAL(peers.rig, connections_total), 1);

    forger.server_seq += 1U << 30;
    server_sends(&forger, RST, 0);
    assert_counts(peers.rig, 1, 0);
    client_sends(&peers, ACK, 100);
    server_sends(&peers, RST, 0);
    assert_counts(peers.rig, 0, 0);
    assert_int_equal(TOTAL(peers.rig, resets_total), 1);
}

static void fast_open_data_is_a_request(void **state)
{
    struct peers peers = peers_of(start(state, modes[0]), AF_INET6, 1);

    client_sends(&peers, SYN, 200);
    server_sends(&peers, SYN | ACK, 0);
    rig_wait(peers.rig, 400);
    assert_counts(peers.rig, 1, 1);
    server_sends(&peers, ACK, 500);
    assert_counts(peers.rig, 1, 0);
}

static void requests_and_flows_expire(void **state)
{
    struct rig *rig = start(state, "max-flows: 100\nservices:\n  web: {listen: 192.0.2.10:80, "
                                   "mode: nat, check: {type: none}, pending-timeout: 200ms, "
                                   "idle-timeout: 1s, dies: " TWO_DIES "}");
    struct peers unanswered = peers_of(rig, AF_INET, 1), unfinished = peers_of(rig, AF_INET, 2);

    shake_hands(&unanswered);
    client_sends(&unanswered, ACK, 100);
    client_sends(&unfinished, SYN, 0);
    WAIT_UNTIL(rig, TOTAL(rig, pending) == 0);
    WAIT_UNTIL(rig, TOTAL(rig, connections) == 0);
    assert_int_equal(rig_look(rig)->events[EVENT_EXPIRED], 1);
    /* More data reaches some die, whose reset reaches the client. */
    client_sends(&unanswered, ACK, 100);
    server_sends(&unanswered, RST, 0);
    assert_counts(rig, 0, 0);
}

static void bare_acknowledgements_keep_a_flow_from_expiring(void **state)
{
    struct rig *rig = start(state, "max-flows: 100\nservices:\n  web: " SERVICE(
                                       "direct", TWO_DIES, ", idle-timeout: 2s"));
    struct peers busy = peers_of(rig, AF_INET, 1), idle = peers_of(rig, AF_INET6, 2);
    unsigned die = connect_and_ask(&busy);

    connect_and_ask(&idle);
    for (int i = 0; i < 50; i++) {
        rig_wait(rig, 100);
        assert_int_equal(client_sends(&busy, ACK, 0), die);
    }
    assert_counts(rig, 1, 0);
    assert_int_equal(rig_look(rig)->events[EVENT_EXPIRED], 1);
    WAIT_UNTIL(rig, TOTAL(rig, connections) == 0);
}

static void a_reused_port_leaves_a_removed_die_and_its_flow_alone(void **state)
{
    struct rig *rig = start(state, CONFIG("nat", ONE_DIE, ""));
    struct peers old = peers_of(rig, AF_INET, 1), fresh = old;

    connect_and_ask(&old);
    rig_reload(rig, CONFIG("nat", "{b: {targets: [10.2.1.1, '2001:db8:2::1:1']}}", ""));
    fresh.client_seq += 1U << 30;
    assert_int_equal(connect_and_ask(&fresh), 1);
    assert_int_equal(client_sends(&old, ACK, 100), 0);
    server_sends(&old, ACK, 100);
    assert_int_equal(client_sends(&fresh, ACK, 100), 1);
}

static void one_port_never_reaches_a_target_twice(void **state)
{
    struct rig *rig = start(state, "services:\n  web: {listen: [192.0.2.10:80, 192.0.2.11:80], "
                                   "mode: nat, check: {type: none}, policy: source, dies: " TWO_DIES
                                   "}\n  one: {listen: 192.0.2.12:80, mode: nat, "
                                   "check: {type: none}, dies: " ONE_DIE "}\nmax-flows: 100");
    struct peers first = peers_of(rig, AF_INET, 1), second = first, third = first;

    second.service = frame_endpoint("192.0.2.11:80");
    third.service = frame_endpoint("192.0.2.12:80");
    assert_int_not_equal(shake_hands(&first), shake_hands(&second));
    for (struct peers *peers = &first; peers; peers = peers == &first ? &second : NULL) {
        struct segment reply = reply_of(peers, ACK, 10), as_seen = reply;

        as_seen.from = peers->service;
        as_seen.hops_used = 1;
        expect_forwarded(rig, BACK, frame_of(reply), frame_of(as_seen), rig_router_mac);
    }
    assert_int_equal(send_segment(rig, FRONT, request_of(&third, SYN, 0)), XDP_DROP);
    assert_int_equal(rig_look(rig)->drops[DROP_PORT_CLASH], 1);
}

static void under_hash_a_reply_alone_finds_its_service(void **state)
{
    struct rig *rig = start(state, CONFIG("nat", ONE_DIE, ", policy: hash"));
    struct peers taken_over = peers_of(rig, AF_INET, 1), direct = peers_of(rig, AF_INET, 2);

    taken_over.target = direct.target = direct.service = rig_target(0, AF_INET, 80);
    server_sends(&taken_over, ACK, 1000);
    assert_counts(rig, 1, 0);
    expect_untouched(rig, FRONT, frame_of(request_of(&direct, SYN, 0)));
    expect_untouched(rig, BACK, frame_of(reply_of(&direct, SYN | ACK, 0)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_idle_connection_is_not_pending),
        TEST(a_half_closed_request_stays_pending),
        TEST(a_request_after_a_huge_download_is_followed),
        TEST(a_long_reply_with_no_push_is_followed_to_its_end),
        TEST(a_datagram_is_pending_until_its_reply),
        TEST(each_client_of_a_one_way_udp_service_has_one_flow),
        TEST(tickets_and_acknowledgements_in_tls_are_no_requests),
        TEST(forged_segments_neither_end_nor_move_a_flow),
        TEST(a_reset_that_the_server_challenges_is_undone),
        TEST(fast_open_data_is_a_request),
        TEST(requests_and_flows_expire),
        TEST(bare_acknowledgements_keep_a_flow_from_expiring),
        TEST(a_reused_port_leaves_a_removed_die_and_its_flow_alone),
        TEST(one_port_never_reaches_a_target_twice),
        TEST(under_hash_a_reply_alone_finds_its_service),
    };

    rig_enter();
    return cmocka_run_group_tests(tests, NULL, NULL);
}

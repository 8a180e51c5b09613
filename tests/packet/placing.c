/* The policies, and the table under pressure. */
#include "support.h"

#define WEIGHTED                                                          \
    "{a: {weight: 10, targets: [10.2.1.0, '2001:db8:2::1:0']}, "          \
    "b: {weight: 30, targets: [10.2.1.1, 10.2.1.2, '2001:db8:2::1:1']}, " \
    "c: {weight: 0, targets: [10.2.1.3, '2001:db8:2::1:3']}}"

static void spread(struct rig *rig, unsigned count, unsigned taken[4])
{
    for (unsigned i = 0; i < count; i++) {
        struct peers peers = peers_of(rig, AF_INET, i * 37);

        taken[connect_and_ask(&peers)]++;
    }
}

static void round_robin_follows_the_weights_exactly(void **state)
{
    unsigned taken[4] = {0};

    spread(start(state, CONFIG("nat", WEIGHTED, ", policy: round-robin")), 400, taken);
    assert_int_equal(taken[0], 100);
    assert_in_range(taken[1], 100, 200);
    assert_int_equal(taken[1] + taken[2], 300);
}

static void least_connections_follows_the_weights(void **state)
{
    unsigned taken[4] = {0};

    spread(start(state, CONFIG("nat", WEIGHTED, ", policy: connections")), 400, taken);
    assert_in_range(taken[0], 99, 101);
    assert_int_equal(taken[3], 0);
}

static void pending_avoids_the_die_that_does_not_answer(void **state)
{
    struct rig *rig = start(state, CONFIG("nat", TWO_DIES, ""));
    unsigned taken[2] = {0};

    for (unsigned i = 0; i < 200; i++) {
        struct peers peers = peers_of(rig, AF_INET6, i);
        unsigned die = shake_hands(&peers);

        client_sends(&peers, ACK, 100);
        if (die == 1)
            server_sends(&peers, ACK, 100);
        taken[die]++;
    }
    /* The share cap gives it a few. */
    assert_in_range(taken[0], 1, 25);
    assert_counts(rig, 200, taken[0]);
}

static void source_keeps_a_client_on_one_target(void **state)
{
    struct rig *rig = start(state, CONFIG("nat", WEIGHTED, ", policy: source"));
    unsigned targets_seen = 0;

    for (unsigned client = 0; client < 100; client++) {
        struct peers peers = peers_of(rig, AF_INET, client * 1000);
        unsigned target = client_sends(&peers, SYN, 0);

        peers.client.port++;
        assert_int_equal(client_sends(&peers, SYN, 0), target);
        targets_seen |= 1U << target;
    }
    assert_int_equal(targets_seen, 7);
}

static void the_table_holds_max_flows_in_128_bytes_each(void **state)
{
    enum {
        FLOWS = 100000
    };
    struct rig *rig =
        start(state, "max-flows: 100000\nservices:\n  web: " SERVICE("direct", TWO_DIES, ""));

    for (unsigned i = 0; i < FLOWS; i++) {
        struct peers peers = peers_of(rig, families[i % 2], i);

        shake_hands(&peers);
    }
    assert_in_range(rig_look(rig)->flows, FLOWS - FLOWS / 10000 + 1, FLOWS);
    rig_command("bpftool --json map show pinned /run/pins/v*/flows_* | "
                "grep -Eq '\"bytes_value\":64,\"max_entries\":1875[0-9]{2},'");
}

static void a_denied_prefix_of_any_length_ends_at_its_edges(void **state)
{
    static const struct {
        const char *client;
        bool denied;
    } cases[] = {
        {"11.255.255.255", false}, {"12.0.0.0", true},       {"13.255.255.255", true},
        {"14.0.0.0", false},       {"20.63.255.255", false}, {"20.64.0.0", true},
        {"20.127.255.255", true},  {"20.128.0.0", false},    {"30.7.255.255", false},
        {"30.8.0.0", true},        {"30.15.255.255", true},  {"30.16.0.0", false},
        {"40.63.0.1", true},       {"40.64.0.1", false},     {"50.1.2.3", true},
        {"50.1.3.3", false},       {"2001:db8:d::1", true},  {"2001:db8:e::1", false},
        {"3fff::1", true},         {"c00::1", false},
    };
    struct rig *rig =
        start(state, CONFIG("direct", TWO_DIES,
                            ", deny: [12.0.0.0/7, 20.64.0.0/10, 30.8.0.0/13, "
                            "40.63.0.0/16, 50.1.2.0/24, '2001:db8:d::/48', '3000::/4']"));

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address client = frame_endpoint(cases[i].client).address;
        struct peers peers = peers_of(rig, client.family, i);

        peers.client.address = client;
        assert_int_equal(send_segment(rig, FRONT, request_of(&peers, SYN, 0)),
                         cases[i].denied ? XDP_DROP : XDP_REDIRECT);
    }
}

static void flood(struct rig *rig, unsigned first, unsigned count)
{
    for (unsigned i = first; i < first + count; i++) {
        struct peers forger = peers_of(rig, AF_INET, i);

        send_segment(rig, FRONT, request_of(&forger, i % 3 ? SYN : ACK, 0));
    }
}

static void a_flood_displaces_no_flow_and_keeps_no_client_out(void **state)
{
    enum {
        QUIET = 200,
        REAL = 100
    };
    static struct peers quiet[QUIET];
    struct rig *rig =
        start(state, "max-flows: 500\nservices:\n  web: " SERVICE("nat", TWO_DIES, ""));
    unsigned dies[QUIET];

    for (unsigned i = 0; i < QUIET; i++) {
        quiet[i] = peers_of(rig, AF_INET, i);
        dies[i] = connect_and_ask(&quiet[i]);
    }
    flood(rig, 1000, 20000);
    for (unsigned i = 0; i < REAL; i++) {
        struct peers peers = peers_of(rig, AF_INET, QUIET + i);
        unsigned die = client_sends(&peers, SYN, 0);

        server_sends(&peers, SYN | ACK, 0);
        flood(rig, 100000 + i * 2000, 2000);
        assert_int_equal(client_sends(&peers, ACK, 100), die);
        server_sends(&peers, ACK, 100);
    }
    for (unsigned i = 0; i < QUIET; i++) {
        server_sends(&quiet[i], ACK, 10);
        assert_int_equal(client_sends(&quiet[i], ACK, 0), dies[i]);
    }
    assert_true(rig_look(rig)->services[0].fallbacks[FALLBACK_FLOOD] > 0);
    WAIT_UNTIL(rig, rig_look(rig)->flows == QUIET + REAL);
}

static void a_full_table_refuses_and_counts(void **state)
{
    struct rig *rig =
        start(state, "max-flows: 16\nservices:\n  web: " SERVICE("nat", TWO_DIES, ""));
    unsigned admitted = 0;

    for (unsigned i = 0; i < 300; i++) {
        struct peers peers = peers_of(rig, AF_INET, i);

        if (send_segment(rig, FRONT, request_of(&peers, SYN, 0)) == XDP_DROP)
            continue;
        shake_hands(&peers);
        admitted++;
    }
    assert_in_range(admitted, 16, 80);
    assert_int_equal(rig_look(rig)->flows, admitted);
    assert_int_equal(rig_look(rig)->drops[DROP_TABLE_FULL], 300 - admitted);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(round_robin_follows_the_weights_exactly),
        TEST(least_connections_follows_the_weights),
        TEST(pending_avoids_the_die_that_does_not_answer),
        TEST(source_keeps_a_client_on_one_target),
        TEST(the_table_holds_max_flows_in_128_bytes_each),
        TEST(a_denied_prefix_of_any_length_ends_at_its_edges),
        TEST(a_flood_displaces_no_flow_and_keeps_no_client_out),
        TEST(a_full_table_refuses_and_counts),
    };

    rig_enter();
    return cmocka_run_group_tests(tests, NULL, NULL);
}

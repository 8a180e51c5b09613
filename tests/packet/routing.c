/* Replies follow the kernel's routes, though most clients share the default gateway's. */
#include <unistd.h>

#include "support.h"

enum {
    ROUTER = 3, /* the last bytes of their MACs */
    OTHER_ROUTER = 4,
    SURVEYED_MS = 1300,
};

/* Two clients in each family, far from any of the box's own addresses. */
static const struct {
    int family;
    const char *flag, *router, *other_router, *near, *far;
} cases[] = {
    {AF_INET, "-4", "10.1.0.2", "10.1.0.3", "198.51.100.1", "203.0.113.1"},
    {AF_INET6, "-6", "2001:db8:1::2", "2001:db8:1::3", "3fff:1::1", "3fff:2::1"},
};

static struct peers connect_from(struct rig *rig, int family, const char *address)
{
    struct peers peers = peers_of(rig, family, 0);

    peers.client.address = frame_endpoint(address).address;
    connect_and_ask(&peers);
    return peers;
}

/* 0 if the reply is dropped. */
static unsigned next_hop(const struct peers *peers)
{
    struct frame frame = frame_of(reply_of(peers, ACK, 100));

    return rig_send(peers->rig, BACK, &frame) == XDP_REDIRECT ? frame.bytes[5] : 0;
}

/* Whichever of them is served first must not decide for the other. */
static void expect_hops(const struct peers *near, const struct peers *far, unsigned far_hop)
{
    for (int i = 0; i < 2; i++) {
        rig_wait(near->rig, i ? 300 : SURVEYED_MS);
        assert_int_equal(next_hop(i ? near : far), i ? ROUTER : far_hop);
        assert_int_equal(next_hop(i ? far : near), i ? far_hop : ROUTER);
    }
}

static void a_client_with_a_route_or_rule_of_its_own_takes_it(void **state)
{
    struct rig *rig = start(state, CONFIG("nat", ONE_DIE, ""));

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *flag = cases[i].flag, *address = cases[i].far, *via = cases[i].other_router;
        struct peers near = connect_from(rig, cases[i].family, cases[i].near);
        struct peers far = connect_from(rig, cases[i].family, address);

        expect_hops(&near, &far, ROUTER);
        rig_command("ip route add %s via %s", address, via);
        expect_hops(&near, &far, OTHER_ROUTER);
        rig_command("ip route replace blackhole %s", address);
        expect_hops(&near, &far, 0);
        rig_command("ip route del %s && ip route add default via %s table 7 && "
                    "ip %s rule add to %s table 7",
                    address, via, flag, address);
        expect_hops(&near, &far, OTHER_ROUTER);
        rig_command("ip %s rule del table 7 && ip %s route flush table 7", flag, flag);
    }
}

static void a_default_route_without_a_gateway_is_not_shared(void **state)
{
    struct rig *rig = start(state, CONFIG("nat", ONE_DIE, ""));

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct peers near = connect_from(rig, cases[i].family, cases[i].near);
        struct peers far = connect_from(rig, cases[i].family, cases[i].far);

        rig_command("ip neighbour add %s lladdr 02:00:00:00:00:03 dev front && "
                    "ip neighbour add %s lladdr 02:00:00:00:00:04 dev front && "
                    "ip %s route del default && ip %s route add default dev front",
                    cases[i].near, cases[i].far, cases[i].flag, cases[i].flag);
        expect_hops(&near, &far, OTHER_ROUTER);
        rig_command("ip %s route del default && ip route add default via %s", cases[i].flag,
                    cases[i].router);
    }
}

static void routes_are_followed_while_the_daemon_stands_still(void **state)
{
    struct rig *rig = start(state, CONFIG("nat", ONE_DIE, ""));
    struct peers near = connect_from(rig, AF_INET, cases[0].near);
    struct peers far = connect_from(rig, AF_INET, cases[0].far);
    bool followed = false;

    expect_hops(&near, &far, ROUTER);
    rig_command("ip route add %s via %s", cases[0].far, cases[0].other_router);
    for (int tries = 0; tries < 600 && !followed; tries++) {
        usleep(50000);
        followed = next_hop(&near) == ROUTER && next_hop(&far) == OTHER_ROUTER;
    }
    rig_command("ip route del %s", cases[0].far);
    assert_true(followed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_client_with_a_route_or_rule_of_its_own_takes_it),
        TEST(a_default_route_without_a_gateway_is_not_shared),
        TEST(routes_are_followed_while_the_daemon_stands_still),
    };

    rig_enter();
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        rig_command("ip neighbour add %s lladdr 02:00:00:00:00:04 dev front",
                    cases[i].other_router);
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <errno.h>
#include <net/if.h>
#include <poll.h>

#include "host/exceptions.h"
#include "host/route.h"
#include "host/watch.h"
#include "host_lab.h"

static struct host_address find_address(struct host *host, const char *text)
{
    struct address wanted = lab_address(text);
    struct host_address *addresses, found = {0};
    struct error error;
    size_t count;

    assert_int_equal(host_addresses(host, &addresses, &count, &error), 0);
    for (size_t i = 0; i < count; i++)
        if (address_equal(&addresses[i].prefix.address, &wanted))
            found = addresses[i];
    free(addresses);
    return found;
}

static void addresses_are_listed(void **state)
{
    struct host *host = lab_enter(state);

    lab_run("set -e; ip addr add 198.51.100.1 peer 198.51.100.2 dev near;"
            "ip addr add fe80::7/64 dev near nodad;"
            "ip link add dark type veth; ip addr add 2001:db8:1::1/48 dev dark");
    assert_int_equal(find_address(host, "192.0.2.1").ifindex, if_nametoindex("near"));
    assert_int_equal(find_address(host, "192.0.2.1").prefix.length, 24);
    assert_int_equal(find_address(host, "2001:db8::1").prefix.length, 64);
    assert_int_equal(find_address(host, "2001:db8::1").scope, HOST_SCOPE_GLOBAL);
    assert_int_equal(find_address(host, "fe80::7").scope, HOST_SCOPE_LINK);
    assert_int_equal(find_address(host, "127.0.0.1").scope, HOST_SCOPE_HOST);
    assert_false(find_address(host, "2001:db8::1").tentative);
    assert_true(find_address(host, "2001:db8:1::1").tentative);
    assert_int_not_equal(find_address(host, "198.51.100.1").ifindex, 0);
    assert_int_equal(find_address(host, "198.51.100.2").ifindex, 0);
}

static void expect_route(struct host *host, const char *to, const char *via, const char *from)
{
    struct address destination = lab_address(to);
    struct host_route route;

    assert_int_equal(host_route(host, &destination, &route), 0);
    assert_int_equal(route.ifindex, if_nametoindex("near"));
    assert_string_equal(address_text(&route.gateway).text, via);
    assert_string_equal(address_text(&route.source).text, from);
    assert_false(route.local);
}

static void routes_are_looked_up(void **state)
{
    struct host *host = lab_enter(state);
    const char *const own[] = {"192.0.2.1", "2001:db8::1"};
    const char *const nowhere[] = {"10.0.0.1", "2001:db8:9::1"};
    struct host_route route;

    lab_run("set -e; ip route add 198.51.100.0/24 via 192.0.2.2;"
            "ip route add 203.0.113.0/24 via inet6 2001:db8::2;"
            "ip route add 2001:db8:1::/48 via 2001:db8::2");
    expect_route(host, "192.0.2.9", "", "192.0.2.1");
    expect_route(host, "2001:db8::9", "", "2001:db8::1");
    expect_route(host, "198.51.100.9", "192.0.2.2", "192.0.2.1");
    expect_route(host, "203.0.113.9", "2001:db8::2", "192.0.2.1");
    expect_route(host, "2001:db8:1::9", "2001:db8::2", "2001:db8::1");
    for (int i = 0; i < 2; i++) {
        struct address address = lab_address(own[i]);

        assert_int_equal(host_route(host, &address, &route), 0);
        assert_true(route.local);
        address = lab_address(nowhere[i]);
        assert_int_equal(host_route(host, &address, &route), -ENETUNREACH);
    }
}

static void the_named_sysctl_turns_forwarding_on(void **state)
{
    struct host *host = lab_enter(state);
    char command[128];

    lab_run("ip link add eth.7 type veth &&"
            "sysctl -qw net.ipv4.ip_forward=0 net.ipv6.conf.all.forwarding=0");
    int ifindex = (int)if_nametoindex("eth.7");
    for (const int *family = (int[]){AF_INET, AF_INET6, 0}; *family; family++) {
        assert_false(host_forwards(host, *family, ifindex));
        snprintf(command, sizeof(command), "sysctl -qw %s=1",
                 host_forwarding_sysctl(*family, "eth.7").text);
        lab_run(command);
        assert_true(host_forwards(host, *family, ifindex));
        assert_false(host_forwards(host, *family, (int)if_nametoindex("near")));
    }
}

static unsigned changes_after(int watch, const char *commands)
{
    struct pollfd readable = {.fd = watch, .events = POLLIN};

    host_watch_drain(watch);
    lab_run(commands);
    assert_int_equal(poll(&readable, 1, 5000), 1);
    return host_watch_drain(watch);
}

static void changes_are_noticed(void **state)
{
    struct error error;

    lab_enter(state);
    /* Without the veth, nothing settles in the background. */
    lab_run("ip link del near");
    int watch = host_watch_open(&error);
    assert_true(watch >= 0);
    assert_int_equal(host_watch_drain(watch), 0);
    assert_int_equal(changes_after(watch, "ip link set lo mtu 9000"), HOST_CHANGED_LINKS);
    assert_int_equal(changes_after(watch, "ip route add 10.1.0.0/16 dev lo"), HOST_CHANGED_ROUTES);
    assert_true(changes_after(watch, "ip addr add 10.0.0.1 dev lo") & HOST_CHANGED_ADDRESSES);

    assert_int_equal(setsockopt(watch, SOL_SOCKET, SO_RCVBUF, &(int){1}, sizeof(int)), 0);
    assert_int_equal(
        changes_after(watch, "for n in $(seq 200); do echo r a 10.2.0.$n dev lo; done | ip -b -"),
        HOST_CHANGED_ALL);
    assert_int_equal(changes_after(watch, "ip route del 10.2.0.1"), HOST_CHANGED_ROUTES);
    close(watch);
}

static bool is_excepted(const char *text)
{
    struct address address = lab_address(text);
    struct prefix *prefixes;
    size_t count;
    bool found = false;

    assert_true(host_route_exceptions(address.family, &prefixes, &count));
    for (size_t i = 0; i < count; i++)
        found |= prefix_contains(&prefixes[i], &address);
    free(prefixes);
    return found;
}

static void all_but_a_single_default_gateway_is_an_exception(void **state)
{
    lab_enter(state);
    lab_run(
        "set -e; ip route add default via 192.0.2.2; ip route add default via 2001:db8::2;"
        "ip route add 10.0.0.0/8 via 192.0.2.3 table 9; ip -6 rule add to 3fff:1::/32 prohibit");
    assert_true(is_excepted("192.0.2.9") && is_excepted("10.1.2.3") && is_excepted("3fff:1::1"));
    assert_false(is_excepted("198.51.100.1") || is_excepted("3fff:2::1"));
    lab_run("set -e; ip route append default via 2001:db8::3;"
            "ip route replace default nexthop via 192.0.2.2 nexthop via 192.0.2.3");
    assert_true(is_excepted("198.51.100.1") && is_excepted("3fff:2::1"));
}

static void too_many_routes_are_not_listed(void **state)
{
    struct prefix *prefixes;
    size_t count;

    lab_enter(state);
    lab_run("seq 0 19999 | awk '{print \"route add blackhole 10.0.\" int($1 / 256) \".\" $1 % 256}'"
            " | ip -batch -");
    assert_false(host_route_exceptions(AF_INET, &prefixes, &count));
    assert_in_range(count, 0, HOST_MOST_ROUTES);
    free(prefixes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        lab_test(addresses_are_listed),
        lab_test(routes_are_looked_up),
        lab_test(all_but_a_single_default_gateway_is_an_exception),
        lab_test(too_many_routes_are_not_listed),
        lab_test(the_named_sysctl_turns_forwarding_on),
        lab_test(changes_are_noticed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

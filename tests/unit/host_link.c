#include <errno.h>

#include "host/link.h"
#include "host/nic.h"
#include "host_lab.h"

static struct host_port *ports_of(struct host *host, const char *interface, size_t expected)
{
    struct host_port *ports = NULL;
    struct error error;
    size_t count = 0;

    assert_int_equal(host_ports(host, interface, &ports, &count, &error), 0);
    assert_int_equal(count, expected);
    return ports;
}

static void a_plain_device_is_its_own_port(void **state)
{
    struct host *host = lab_enter(state);

    lab_run("ip link set near mtu 9000 address 02:00:00:00:00:07 && ethtool -K near rxvlan on");
    struct host_port *port = ports_of(host, "near", 1);
    assert_string_equal(port->link.name, "near");
    assert_string_equal(port->link.kind, "veth");
    assert_int_equal(port->link.ifindex, if_nametoindex("near"));
    assert_int_equal(port->interface_index, port->link.ifindex);
    assert_int_equal(port->link.mtu, 9000);
    assert_int_equal(port->link.mac[5], 7);
    assert_int_equal(port->link.xdp, HOST_XDP_NONE);
    assert_true(port->link.up && port->strips_vlan && !port->vlan && !port->link.bond_member);
    free(port);

    lab_run("ip -n far link set far down && ethtool -K near rxvlan off");
    port = ports_of(host, "near", 1);
    assert_false(port->link.up || port->strips_vlan);
    free(port);
}

static void a_bridge_is_its_own_port(void **state)
{
    struct host *host = lab_enter(state);
    struct host_link member;

    if (!lab_try("ip link add br0 type bridge && ip link set near master br0"))
        skip();
    struct host_port *port = ports_of(host, "br0", 1);
    assert_string_equal(port->link.kind, "bridge");
    assert_int_equal(host_link_by_name(host, "near", &member), 0);
    assert_true(member.bridge_member);
    assert_int_equal(member.master, port->link.ifindex);
    free(port);
}

static void a_vlan_gives_its_parent_and_tag(void **state)
{
    struct host *host = lab_enter(state);

    if (!lab_try("ip link add link near name near.7 type vlan id 7"))
        skip();
    lab_run("ip link add link near.7 name inner type vlan id 8 &&"
            "ip link add link near name provider type vlan proto 802.1ad id 9");
    struct host_port *port = ports_of(host, "near.7", 1);
    assert_string_equal(port->link.name, "near");
    assert_int_equal(port->vlan, 7);
    assert_int_equal(port->interface_index, if_nametoindex("near.7"));
    free(port);

    for (const char *const *name = (const char *[]){"inner", "provider", NULL}; *name; name++) {
        port = ports_of(host, *name, 1);
        assert_string_equal(port->link.name, *name);
        assert_int_equal(port->vlan, 0);
        free(port);
    }
}

static void a_bond_gives_its_members(void **state)
{
    struct host *host = lab_enter(state);

    if (!lab_try("ip link add team type bond && ip link add link team name team.7 type vlan id 7"))
        skip();
    free(ports_of(host, "team", 0));
    lab_run("for n in 0 1; do ip link add m$n master team type veth peer name p$n || exit; done");
    for (int tagged = 0; tagged < 2; tagged++) {
        const char *name = tagged ? "team.7" : "team";
        struct host_port *ports = ports_of(host, name, 2);

        assert_string_not_equal(ports[0].link.name, ports[1].link.name);
        for (int i = 0; i < 2; i++) {
            assert_true(ports[i].link.name[0] == 'm' && ports[i].link.bond_member);
            assert_int_equal(ports[i].vlan, tagged ? 7 : 0);
            assert_int_equal(ports[i].interface_index, if_nametoindex(name));
        }
        free(ports);
    }
}

static void a_wrong_name_is_told_what_exists(void **state)
{
    struct host *host = lab_enter(state);
    struct host_port *ports = NULL;
    struct error error;
    size_t count = 0;

    assert_int_equal(host_ports(host, "eth9", &ports, &count, &error), -ENODEV);
    assert_string_equal(error.text, "interface \"eth9\" does not exist; this host has near");
    assert_int_equal(host_ports(host, "lo", &ports, &count, &error), -EMEDIUMTYPE);
    assert_contains(error.text, "not an Ethernet device; this host has near");

    lab_run("for n in $(seq 100 160); do echo link add long-name-a$n type veth; done | ip -b -");
    assert_int_equal(host_ports(host, "longer-than-any-name", &ports, &count, &error), -ENODEV);
    assert_contains(error.text, ", ...");
    assert_int_equal(count, 0);
}

static void offloads_are_read_on_both_ends(void **state)
{
    struct host *host = lab_enter(state), *peer;
    struct host_nic_counter *counters;
    struct host_link near, far;
    struct error error;

    lab_run("ethtool -K near gro off tx on && ip netns exec far ethtool -K far gro on tx off");
    assert_int_equal(host_link_by_name(host, "near", &near), 0);
    assert_int_equal(host_open_peer(host, &near, &peer, &error), 0);
    assert_int_equal(host_link_by_index(peer, near.parent, &far), 0);
    assert_string_equal(far.name, "far");
    assert_int_equal(if_nametoindex("near"), near.ifindex);

    struct host_nic ours = host_nic(host, "near"), theirs = host_nic(peer, "far");
    assert_string_equal(ours.driver, "veth");
    assert_true(ours.tx_checksum && !ours.gro && theirs.gro && !theirs.tx_checksum);
    assert_true(ours.rx_queues >= 1 && ours.max_queues >= ours.rx_queues);
    assert_true(host_nic_counters(host, "near", &counters) > 1);
    assert_string_equal(counters[0].name, "peer_ifindex");
    assert_int_equal(counters[0].value, far.ifindex);
    free(counters);
    host_close(peer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        lab_test(a_plain_device_is_its_own_port),   lab_test(a_bridge_is_its_own_port),
        lab_test(a_vlan_gives_its_parent_and_tag),  lab_test(a_bond_gives_its_members),
        lab_test(a_wrong_name_is_told_what_exists), lab_test(offloads_are_read_on_both_ends),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

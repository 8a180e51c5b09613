"""What takes Debian's kernel: its tunnel devices, VLANs and bonds."""

import pytest

from tests.system.routed import (
    SERVICES,
    Site,
    both,
    configuration,
    link_of,
    open_sessions,
    route_by_default,
    start,
    wait_checked,
)
from tools.lab import Nginx, program, run
from tools.lab.topologies import addresses, join

SIZE = 30_000
CHECK = {"interval": "1s", "timeout": "30s", "rise": 1}


def exchange(sessions):
    for session in sessions:
        session.both_ways(SIZE)


def test_the_kernels_tunnel_devices_take_either_family_inside_either(lab):
    site = Site(lab, "tunnel", servers=1)
    (server,) = site.servers
    site.serve()
    # As docs/modes.md has it.
    server.run("modprobe", "-a", "ipip", "sit", "ip6_tunnel")
    server.ip("link set tunl0 up", "link set sit0 up", "link add unwrap6 up type ip6tnl external")
    site.send_to(site.box)

    def received():
        return {
            d: link_of(server, d)["stats64"]["rx"]["bytes"] for d in ("tunl0", "sit0", "unwrap6")
        }

    v4, v6 = (site.config(dies={"0": {"targets": a}}, check=CHECK) for a in both(server))
    dielb = start(site.box, v4)
    exchange(open_sessions(site.client, 1))
    counts = received()
    assert counts["tunl0"] > SIZE and counts["sit0"] > SIZE and counts["unwrap6"] == 0
    dielb.reload(v6)
    wait_checked(dielb)
    exchange(open_sessions(site.client, 1))
    assert received()["unwrap6"] > 2 * SIZE
    assert lab.checksum_errors() == 0


def test_every_byte_is_right_on_vlans_and_bonds():
    run("modprobe", "-a", "8021q", "bonding")
    done = run(program("test_packet_devices"))
    assert "SKIPPED" not in done.stdout + done.stderr


def behind_vlan(lab, trunk, name, vlan, segment, number):
    """A host whose only device is a VLAN of the trunk's."""
    host = lab.host(name)
    trunk.ip(f"link add link eth0 name {name} netns {host.pid} type vlan id {vlan}")
    host.ip(f"link set {name} up")
    join(host, name, segment, number)
    route_by_default(host, addresses(segment, 1))
    return host


def test_vlans_keep_their_tags_and_others_are_untouched(lab):
    box, trunk = lab.host("box"), lab.host("trunk")
    box.forward()
    lab.link(box, "eth0", trunk, "eth0")
    for host in box, trunk:
        host.run("ethtool", "-K", "eth0", "rxvlan", "off", "txvlan", "off")
    for segment in 1, 2, 3:
        box.ip(f"link add link eth0 name vlan{segment}0 up type vlan id {segment}0")
        join(box, f"vlan{segment}0", segment, 1)
    client = behind_vlan(lab, trunk, "client", 10, 1, 2)
    server = behind_vlan(lab, trunk, "server", 20, 2, 10)
    other = behind_vlan(lab, trunk, "other", 30, 3, 2)
    box.add_addresses("lo", *SERVICES)
    Nginx(box, "box").start()
    Nginx(server, "0").start()

    def config(mode):
        dies = {"0": {"targets": list(both(server))}}
        top = {"interfaces": ["vlan10", "vlan20"]}
        return configuration(80, top, mode=mode, dies=dies, check=CHECK)

    def check_vlans():
        sessions = open_sessions(client, 1)
        exchange(sessions)
        assert {session.die for session in sessions} == {"0"}
        assert {session.die for session in open_sessions(other, 1)} == {"box"}

    dielb = start(box, config("nat"))
    check_vlans()
    assert dielb.total("connections_total") == 2
    assert (
        dielb.metric("dielb_events_total", event="slow_path") < dielb.total("packets_in_total") / 2
    )

    # The box routes the replies of these modes, so it must not hold their source address.
    box.ip(*(f"address del {address} dev lo" for address in SERVICES))
    server.add_addresses("lo", *SERVICES)
    server.run("modprobe", "-a", "ipip", "ip6_tunnel")
    server.ip("link set tunl0 up", "link add unwrap6 up type ip6tnl external")
    for mode in "direct", "tunnel":
        dielb.reload(config(mode))
        wait_checked(dielb)
        exchange(open_sessions(client, 1))
    assert lab.checksum_errors() == 0


@pytest.mark.parametrize("mode", ["nat", "direct"])
def test_a_bond_carries_connections_through_the_loss_of_a_member(lab, mode):
    site = Site(lab, mode, servers=1)
    box = site.box
    box.ip("link del eth0", "link add bond0 type bond mode active-backup miimon 100")
    ports = {member: lab.plug(box, member, site.switch) for member in ("eth0", "eth1")}
    for member in ports:
        box.ip(f"link set {member} down", f"link set {member} master bond0")
    box.ip("link set bond0 up")
    join(box, "bond0", 2, 20)
    route_by_default(box, both(site.router))
    site.serve()
    dielb = site.balance(top={"interfaces": "bond0"}, check=CHECK)
    sessions = open_sessions(site.client, 1)
    exchange(sessions)
    active = link_of(box, "bond0")["linkinfo"]["info_data"]["active_slave"]
    site.switch.ip(f"link set {ports[active]} down")
    exchange(sessions)
    assert link_of(box, "bond0")["linkinfo"]["info_data"]["active_slave"] != active
    assert dielb.total("bytes_in_total") > 4 * SIZE
    assert lab.checksum_errors() == 0

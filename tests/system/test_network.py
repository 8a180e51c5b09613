"""Real networks: narrow hops, neighbours, routes and links that change, and unusual packets."""

import contextlib
import socket
import struct

import pytest

from tests.system.routed import (
    FRONT_MODES,
    SERVICE4,
    SERVICE6,
    SERVICES,
    Datagrams,
    Session,
    Site,
    both,
    configuration,
    link_of,
    open_sessions,
    route,
    route_by_default,
    start,
    start_echo,
    subnets,
    timed,
    transfer,
    wait_checked,
)
from tests.system.serving import every_mode
from tools.lab import FrontBox, Nginx, OneServer, family_of, wait_until
from tools.lab.topologies import addresses, join

NARROW = 1380
TCPI_OPT_ECN_SEEN, TCPI_OPT_SYN_DATA = 16, 32
TCP_FASTOPEN_CONNECT = 30
NO_CHECK = {"type": "none"}


def deploy(lab, mode, *, mtu=1500, top=None, settings=None):
    """One nginx. Gives the network, the host that runs nginx, and the balancer."""
    if mode == "local":
        net = OneServer(lab, mtu=mtu)
        server = net.server
    else:
        net = Site(lab, mode, servers=1, mtu=mtu)
        server = net.servers[0]
    server.sysctl(settings or {})
    Nginx(server, "0").start()
    if mode == "local":
        return net, server, start(server, configuration(80, top, mode=mode, dies="auto"))
    return net, server, net.balance(top=top)


def learned_mtus(host, destinations):
    """What the host's kernel believes of the path to each."""
    routes = [host.ip(f"route get {to}").split() for to in destinations]
    return [int(words[words.index("mtu") + 1]) if "mtu" in words else None for words in routes]


def narrow_the_way_to_the_client(site):
    site.router.ip(
        *(f"route add {address} dev outside mtu lock {NARROW}" for address in both(site.client))
    )


@pytest.mark.parametrize("mode", FRONT_MODES)
def test_a_narrow_hop_on_the_way_to_the_client_is_discovered(lab, mode):
    site = Site(lab, mode)
    narrow_the_way_to_the_client(site)
    site.serve()
    dielb = site.balance()
    for server, other in site.servers, site.servers[::-1]:
        dielb.ctl("enable", "web", server.name)
        dielb.ctl("drain", "web", other.name)
        assert learned_mtus(server, both(site.client)) == [None, None]
        transfer(site.client)
        assert learned_mtus(server, both(site.client)) == [NARROW, NARROW]
    assert lab.checksum_errors() == 0


@pytest.mark.parametrize("mode", FRONT_MODES)
def test_a_narrow_way_out_of_the_box_is_discovered(lab, mode):
    site = Site(lab, mode, servers=1)
    site.serve()
    site.box.ip(*(f"route add {a} dev eth0 mtu lock {NARROW}" for a in both(site.servers[0])))
    site.balance()
    transfer(site.client)
    room = [NARROW - 20, NARROW - 40] if mode == "tunnel" else [NARROW, NARROW]
    assert learned_mtus(site.client, SERVICES) == room
    assert lab.checksum_errors() == 0


def test_a_narrow_way_out_to_the_client_is_discovered_in_nat_mode(lab):
    site = Site(lab, "nat", servers=1)
    site.serve()
    route(site.box, subnets(1), both(site.router), f"mtu lock {NARROW}")
    site.balance()
    transfer(site.client)
    assert learned_mtus(site.servers[0], both(site.client)) == [NARROW, NARROW]


@pytest.mark.parametrize(
    ("mode", "outer", "room"),
    [("nat", None, NARROW), ("tunnel", 0, NARROW - 20), ("tunnel", 1, NARROW - 40)],
)
def test_a_narrow_hop_behind_the_box_is_discovered(lab, mode, outer, room):
    site = Site(lab, mode, servers=1, far=True)
    targets = both(site.servers[0])
    site.core.ip(*(f"route add {address} dev far mtu lock {NARROW}" for address in targets))
    site.serve()
    site.balance(dies={"0": {"targets": list(targets) if outer is None else targets[outer]}})
    transfer(site.client)
    assert learned_mtus(site.client, SERVICES) == [room, room]
    assert lab.checksum_errors() == 0


@pytest.mark.parametrize("mode", FRONT_MODES)
def test_full_sized_datagrams_that_may_be_fragmented_cross_a_narrow_way_out(lab, mode):
    site = Site(lab, mode, servers=1)
    (server,) = site.servers
    start_echo(server, "0", both(server) if mode == "nat" else SERVICES)
    site.box.ip(*(f"route add {a} dev eth0 mtu lock {NARROW}" for a in both(server)))
    site.balance(53, protocol="udp", check={})
    for address in SERVICES:
        flow = Datagrams(site.client, address)
        # The first is lost, and teaches the client the path's MTU.
        wait_until(lambda flow=flow: flow.try_asking(bytes(4000)), f"an answer from {address}")


@pytest.mark.parametrize("mode", FRONT_MODES)
def test_a_silent_change_of_the_next_hops_mac_is_noticed(lab, mode):
    site = Site(lab, mode, servers=1)
    site.serve()
    site.balance(check=NO_CHECK)
    sessions = open_sessions(site.client, 1)
    changed = site.router if mode == "nat" else site.servers[0]
    # Its cache is flushed by the change, and its own questions would give the news away.
    neighbours = [site.box, site.servers[0] if mode == "nat" else site.router]
    known = {host: link_of(host, "eth0")["address"] for host in neighbours}
    changed.ip(
        "link set eth0 address 02:00:00:00:00:99",
        *(f"neigh replace {a} lladdr {mac} dev eth0" for h, mac in known.items() for a in both(h)),
    )
    # The other neighbour is told, so that only the box is left to find out.
    neighbours[1].ip("neigh flush dev eth0")
    with timed("recovery"):
        for session in sessions:
            session.ask()
    transfer(site.client)


@pytest.mark.parametrize("mode", FRONT_MODES)
def test_no_syn_is_lost_to_a_cold_neighbour_cache(lab, mode):
    site = Site(lab, mode, servers=1)
    site.serve()
    dielb = site.balance(check=NO_CHECK)
    for address in SERVICES:
        for port in range(4000, 4002):
            site.box.ip("neigh flush dev eth0")
            assert syn_is_answered(site.client, address, port)
    assert dielb.metric("dielb_events_total", event="slow_path") > 0
    transfer(site.client)


def syn_is_answered(client, address, port):
    """Sends a single SYN, so that no retransmission can hide a loss."""
    family = family_of(address)
    own = both(client)[family == socket.AF_INET6]
    segment = bytearray(struct.pack("!HHIIBBHHH", port, 80, 1, 0, 5 << 4, 2, 1000, 0, 0))
    ends = socket.inet_pton(family, own) + socket.inet_pton(family, address)
    total = int.from_bytes(ends + segment) + socket.IPPROTO_TCP + len(segment)
    segment[16:18] = (0xFFFF - total % 0xFFFF).to_bytes(2)
    with client.socket(family, socket.SOCK_RAW, socket.IPPROTO_TCP) as raw:
        raw.settimeout(20)
        raw.sendto(segment, (address, 0))
        while True:
            reply = raw.recv(2000)[20 * (family == socket.AF_INET) :]
            if reply[2:4] == port.to_bytes(2):
                return reply[13] == 0x12


@pytest.mark.parametrize("mode", ["nat", "tunnel"])
def test_routes_may_change_under_open_connections(lab, mode):
    site = Site(lab, mode, servers=1, far=True)
    site.serve()
    dielb = site.balance()
    sessions = open_sessions(site.client, 1)

    # A second way to the core router, by a link that dielb is not attached to.
    lab.link(site.box, "spare", site.core, "spare", mtu=site.mtu)
    join(site.box, "spare", 5, 1)
    join(site.core, "spare", 5, 2)
    route(site.router, subnets(5), both(site.box))
    for end in site.far_ends:
        boxes = [*subnets(2), *subnets(5)]
        end.reload(configuration(80, mode="local", dies="auto", tunnel_from=boxes))
    route(site.box, subnets(4), addresses(5, 2))

    def sent():
        return link_of(site.box, "spare")["stats64"]["tx"]["bytes"]

    for session in sessions:
        before = sent()
        wait_until(
            lambda s=session, b=before: s.both_ways() or sent() - b > 300_000, "the new route"
        )

    site.box.ip(*(f"route replace unreachable {subnet}" for subnet in subnets(4)))
    assert "no route" in dielb.wait_state("0", "down")["reason"]
    route(site.box, subnets(4), both(site.core))
    wait_checked(dielb)
    for session in sessions:
        session.both_ways()


@pytest.mark.parametrize("mode", FRONT_MODES)
def test_an_interface_may_be_deleted_and_made_again(lab, mode):
    site, _, dielb = deploy(lab, mode)
    sessions = open_sessions(site.client, 1)
    site.box.ip("link del eth0")
    wait_until(lambda: dielb.ctl("ready", check=False).returncode == 1, "the box not to be ready")
    lab.plug(site.box, "eth0", site.switch, mtu=site.mtu)
    join(site.box, "eth0", 2, 20)
    route_by_default(site.box, both(site.router))
    wait_checked(dielb)
    for host in site.router, *site.servers:
        host.ip("neigh flush dev eth0")
    for session in sessions:
        session.both_ways()
    transfer(site.client)


@pytest.mark.parametrize("mode", FRONT_MODES)
@pytest.mark.parametrize("setting", ["gro off", "tx on"])
def test_plain_veths_work_or_doctor_names_the_setting(lab, mode, setting):
    net = FrontBox(lab, mode, dies=1)
    Nginx(net.dies[0], "0").start()
    if mode == "tunnel":
        net.unwrap()
    port = link_of(net.box, "back")["link_index"]
    peer = net.switch.ip("link show").partition(f"\n{port}: ")[2].partition("@")[0]
    for host, device in (net.client, "eth0"), (net.switch, peer):
        host.run("ethtool", "-K", device, *setting.split())
    dielb = start(net.box, net.config(check=NO_CHECK))
    findings = dielb.ctl("doctor", "--config", dielb.config_path, check=False)
    remedy = {"gro off": "gro on", "tx on": "tx off"}[setting]
    if findings.returncode == 0 or remedy not in findings.stdout:
        transfer(net.client)


@every_mode
def test_jumbo_frames(lab, mode):
    net, _, dielb = deploy(lab, mode, mtu=9000)
    transfer(net.client)
    assert dielb.total("bytes_in_total") > 600_000
    assert dielb.total("packets_in_total") < 600_000 / 1500
    assert lab.checksum_errors() == 0


@every_mode
def test_generic_xdp(lab, mode):
    net, _, dielb = deploy(lab, mode, top={"xdp-mode": "generic"})
    assert "xdpgeneric" in dielb.host.ip("link show eth0")
    transfer(net.client)
    assert dielb.total("bytes_in_total") > 600_000
    assert lab.checksum_errors() == 0


def tcp_options(sock):
    return sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 8)[5]


@every_mode
def test_ecn_fast_open_and_header_options(lab, mode):
    # 0x402: every listener takes Fast Open, without asking for it.
    net, server, dielb = deploy(lab, mode, settings={"net.ipv4.tcp_fastopen": 0x403})
    net.client.sysctl({"net.ipv4.tcp_ecn": 1, "net.ipv4.tcp_fastopen": 1})

    def session(address, *option):
        sock = net.client.socket(family_of(address))
        sock.setsockopt(*option)
        return contextlib.closing(Session(net.client, address, sock=sock))

    for address in SERVICES:
        for has_cookie in False, True:
            with session(address, socket.IPPROTO_TCP, TCP_FASTOPEN_CONNECT, 1) as opened:
                opened.both_ways()
                assert bool(tcp_options(opened.sock) & TCPI_OPT_SYN_DATA) == has_cookie
                assert tcp_options(opened.sock) & TCPI_OPT_ECN_SEEN
    counters = server.counters()
    assert counters["IpExtInECT0Pkts"] > 0 and counters["Ip6InECT0Pkts"] > 0

    padding = bytes([0, 0, 1, 4, 0, 0, 0, 0])
    for address, *option in [
        (SERVICE4, socket.IPPROTO_IP, socket.IP_OPTIONS, bytes([1] * 12)),
        (SERVICE6, socket.IPPROTO_IPV6, socket.IPV6_DSTOPTS, padding),
        (SERVICE6, socket.IPPROTO_IPV6, socket.IPV6_HOPOPTS, padding),
    ]:
        with session(address, *option) as opened:
            # One segment: the router's own GRO loses bursts that have extension headers.
            opened.both_ways(1000)
    assert dielb.total("connections_total") == 7
    wait_until(lambda: dielb.total("connections") == dielb.total("pending") == 0, "counts of 0")
    assert lab.checksum_errors() == 0

"""Several front boxes, with the shipped files for BIRD and keepalived just as they are."""

import collections
import json
import re
import shlex
import socket
import struct
import time

from tests.system.routed import (
    QUICK_CHECK,
    SERVICE4,
    SERVICES,
    Site,
    both,
    configuration,
    mac_of,
    open_sessions,
    route_by_default,
    start,
    timed,
    two_cpus,
    wait_checked,
)
from tests.system.serving import PATIENT_CHECK
from tools.lab import CHECKOUT, Dielb, Load, Nginx, endpoint, program, wait_until
from tools.lab.topologies import addresses, join

SHIPPED = CHECKOUT / "tools/package/cluster"
GRACE = 15
IP_PKTINFO = 8
LONG_LIVED = {"clients": 40, "pages": 0, "think": 0.2, "duration": 600, "timeout": 60}

ROUTER = """
log stderr all;
router id 10.2.0.1;
protocol device {}
protocol bfd { interface "*" { interval 300 ms; multiplier 20; }; }
protocol kernel { ipv4 { export all; }; merge paths on; }
protocol kernel { ipv6 { export all; }; merge paths on; }
template bgp box { local as 64512; bfd on; passive on; error wait time 1, 2; }
"""
NEIGHBOUR = "protocol bgp from box {{ neighbor {} as 64513; {} {{ import all; export none; }}; }}\n"


def install(dielb):
    """Puts dielbctl and the control socket where a package has them, for this host alone."""
    host = dielb.host
    host.run("mount", "-n", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")
    host.run("ln", "-s", dielb.dir, "/run/dielb")
    host.run("mkdir", "/run/sbin")
    host.run("cp", "/usr/sbin/keepalived", program("dielbctl"), "/run/sbin")
    host.run("mount", "-n", "--bind", "/run/sbin", "/usr/sbin")


def start_bird(host, path):
    return host.spawn("bird", "-f", "-c", path, "-s", host.dir / "bird.ctl")


class BirdBox:
    def __init__(self, host, config):
        self.host = host
        self.dielb = start(host, config)
        unit = (SHIPPED / "dielb-ready@.service").read_text().replace("%i", "web")
        _, *words = shlex.split(re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1])
        self.follower = host.spawn(*self.dielb.ctl_argv(*words))
        self.bird = start_bird(host, SHIPPED / "bird.conf")


class Cluster(Site):
    """Tunnels by hash to two servers, each of which chooses between two dies."""

    def __init__(self, lab, boxes):
        super().__init__(lab, "tunnel", boxes=boxes)
        self.router.sysctl({f"net.ipv{v}.fib_multipath_hash_policy": 1 for v in (4, 6)})
        path = self.router.dir / "bird.conf"
        peers = [zip(addresses(2, 20 + i), ("ipv4", "ipv6"), strict=True) for i in range(4)]
        path.write_text(ROUTER + "".join(NEIGHBOUR.format(*p) for box in peers for p in box))
        start_bird(self.router, path)
        self.nginxes, self.far_ends = [], []
        for server in self.servers:
            dies = {}
            for name, cpu in zip("ab", two_cpus(), strict=True):
                pin = ("taskset", "-c", cpu)
                nginx = Nginx(server, server.name + name, reuseport=True, launcher=pin).start()
                self.nginxes.append(nginx)
                dies[name] = {"cpus": str(cpu)}
            self.far_ends.append(self.unwrap(server, dies=dies))
            wait_checked(self.far_ends[-1])
        self.members = [BirdBox(box, self.config(policy="hash")) for box in self.boxes]
        self.wait_routes(self.members)

    def next_hops(self):
        """How many the router has for each of the service's addresses."""
        shown = [
            json.loads(self.router.run("ip", "-j", family, "route", "show", address).stdout)
            for family, address in zip(("-4", "-6"), SERVICES, strict=True)
        ]
        return [sum(len(found.get("nexthops", [0])) for found in routes) for routes in shown]

    def wait_routes(self, members):
        wanted = [len(members)] * 2
        wait_until(lambda: self.next_hops() == wanted, f"{wanted} next hops", timeout=GRACE + 45)


def ask_all(sessions):
    for session in sessions:
        session.ask()


def test_boxes_come_and_go_behind_bird_and_no_connection_breaks(lab):
    site = Cluster(lab, boxes=3)
    sessions = open_sessions(site.client, 60)
    assert {session.die for session in sessions} == {"0a", "0b", "1a", "1b"}
    assert all(member.dielb.total("connections") > 10 for member in site.members)
    load = Load(site.client, [endpoint(a, 80) for a in SERVICES], **LONG_LIVED)

    established = len(sessions) + LONG_LIVED["clients"]
    wait_until(
        lambda: sum(end.total("connections") for end in site.far_ends) >= established, "the load"
    )
    dead = site.members.pop()
    with timed("a dead box's routes go"):
        site.switch.ip(f"link set {dead.host.switch_port} nomaster")
        dead.bird.kill()
        dead.dielb.kill()
        site.wait_routes(site.members)
    ask_all(sessions)

    newcomer = BirdBox(site.add_box(), site.config(policy="hash"))
    site.members.append(newcomer)
    site.wait_routes(site.members)
    ask_all(sessions)
    assert newcomer.dielb.total("packets_in_total") > 10

    site.far_ends[0].ctl("drain", "web", "a")
    ask_all(sessions)
    assert {session.die for session in open_sessions(site.client, 30)} == {"0b", "1a", "1b"}

    with timed("a box that is taken out of service withdraws"):
        site.members.pop(0).follower.kill()
        site.wait_routes(site.members)
    ask_all(sessions)
    report = load.stop()
    print(f"{len(sessions)} + {report['connections']} connections, {report['requests']} requests")
    assert (report["failed"], report["moves"]) == (0, 0), report
    assert lab.checksum_errors() == 0


def test_a_box_withdraws_when_it_cannot_serve_but_not_for_a_restart(lab):
    site = Cluster(lab, boxes=2)
    steady, troubled = site.members
    sessions = open_sessions(site.client, 10)

    troubled.dielb.restart()
    troubled.dielb.kill()
    troubled.dielb.start()
    troubled.dielb.reload(site.config(policy="hash", check=QUICK_CHECK | {"fall": 10}))
    ask_all(sessions)
    assert troubled.follower.log == "up-web is up\n"

    with timed("a box with no healthy die withdraws"):
        troubled.dielb.reload(site.config(policy="hash", check=QUICK_CHECK | {"port": 81}))
        site.wait_routes([steady])
    wait_until(lambda: "down: 'web' can't be served" in troubled.follower.log, "the reason")
    ask_all(sessions)
    troubled.dielb.reload(site.config(policy="hash"))
    site.wait_routes(site.members)

    with timed("a box whose daemon stays dead withdraws"):
        troubled.dielb.kill()
        ask_all(sessions)
        site.wait_routes([steady])
    ask_all(sessions)
    troubled.dielb.start()
    site.wait_routes(site.members)
    ask_all(sessions)


def test_ready_refuses_a_link_that_it_cannot_make(lab):
    dielb = Dielb(lab.host("box"), "")
    for name, status, words in [
        ("lo", 1, "already a device named lo"),
        ("up-%d", 2, "can't name a device"),
        ("x" * 16, 2, "1 to 15 bytes"),
    ]:
        result = dielb.ctl("ready", "--link", name, check=False)
        assert result.returncode == status and words in result.stderr


class Pair:
    """client --- (eth0) two boxes (eth1) --- two servers, as a keepalived and IPVS NAT pair is."""

    def __init__(self, lab, check=PATIENT_CHECK):
        outside, self.inside = lab.switch("outside"), lab.switch("inside")
        self.outside = outside
        self.client = lab.host("client")
        lab.plug(self.client, "eth0", outside)
        self.client.add_addresses("eth0", "192.0.2.100/24", "2001:db8::100/64")
        servers = [lab.host(name) for name in "01"]
        for number, server in enumerate(servers, 10):
            lab.plug(server, "eth0", self.inside)
            join(server, "eth0", 2, number)
            route_by_default(server, addresses(2, 1))
        self.nginxes = {server.name: Nginx(server, server.name).start() for server in servers}
        dies = {server.name: {"targets": list(both(server))} for server in servers}
        self.keys = {"mode": "nat", "policy": "hash", "dies": dies, "check": check}
        self.boxes = [self._add_box(lab, number) for number in (20, 21)]
        wait_until(self.active, "one box to be active", timeout=60)

    def config(self, **keys):
        return configuration(80, {"interfaces": ["eth0", "eth1"]}, **self.keys | keys)

    def _add_box(self, lab, number):
        box = lab.host(f"box{number}")
        box.forward()
        ports = lab.plug(box, "eth0", self.outside), lab.plug(box, "eth1", self.inside)
        box.add_addresses("eth0", f"192.0.2.{number}/24", f"2001:db8::{number}/64")
        join(box, "eth1", 2, number)
        dielb = start(box, self.config())
        install(dielb)
        dielb.ports = ports
        # keepalived refuses a file that is executable, which a checkout's may be made.
        box.run("install", "-m", "644", SHIPPED / "keepalived.conf", "/run/keepalived.conf")
        dielb.keepalived = box.spawn(
            *("keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp"),
            "--use-file=/run/keepalived.conf",
        )
        return dielb

    def active(self):
        holders = [box for box in self.boxes if f"{SERVICE4}/32" in box.host.ip("address show")]
        return holders[0] if len(holders) == 1 else None

    def fail_over(self, cause):
        old = wait_until(self.active, "one box to be active")
        with timed(f"failover, {cause.__name__}"):
            cause(old)
            wait_until(lambda: self.active() not in (None, old), "a failover", timeout=GRACE + 45)
        return old


def test_a_keepalived_pair_fails_over_and_no_connection_breaks(lab):
    pair = Pair(lab)
    sessions = open_sessions(pair.client, 20)
    assert {session.die for session in sessions} == {"0", "1"}

    first = pair.active()
    seen = len(first.keepalived.log)
    first.restart()
    first.kill()
    first.start()
    time.sleep(2)  # for the script to run again
    assert "failed" not in first.keepalived.log[seen:] and pair.active() is first
    ask_all(sessions)

    def no_healthy_die(box):
        box.reload(pair.config(check=QUICK_CHECK | {"port": 81}))

    def daemon_stays_dead(box):
        box.kill()

    def box_dies(box):
        pair.outside.ip(f"link set {box.ports[0]} nomaster")
        pair.inside.ip(f"link set {box.ports[1]} nomaster")
        pair.boxes.remove(box)

    load = Load(pair.client, [endpoint(a, 80) for a in SERVICES], **LONG_LIVED)
    established = len(sessions) + LONG_LIVED["clients"]
    wait_until(lambda: first.total("connections") == established, "the load to connect")
    pair.fail_over(no_healthy_die).reload(pair.config())
    ask_all(sessions)
    pair.fail_over(daemon_stays_dead).start()
    ask_all(sessions)
    pair.fail_over(box_dies)
    for session in sessions[::8]:
        session.both_ways()
    ask_all(sessions)
    report = load.stop()
    print(f"{len(sessions)} + {report['connections']} connections, {report['requests']} requests")
    assert (report["failed"], report["moves"]) == (0, 0), report
    assert lab.checksum_errors() == 0


def test_a_rolling_deploy_that_drains_on_both_boxes_fails_no_request(lab):
    pair = Pair(lab, PATIENT_CHECK | {"fall": 1})
    load = Load(
        pair.client, [endpoint(a, 80) for a in SERVICES], rate=100, duration=600, timeout=60
    )
    for name, nginx in pair.nginxes.items():
        wait_until(lambda n=name: pair.active().dies()[n]["requests_total"] > 20, "requests")
        for box in pair.boxes:
            box.ctl("drain", "web", name, "--wait", "--timeout", "50s")
        nginx.kill()
        for box in pair.boxes:
            wait_until(lambda b=box, n=name: not b.dies()[n]["healthy"], "the check to fail")
        nginx.start()
        for box in pair.boxes:
            box.ctl("enable", "web", name, "--wait", "--timeout", "50s")
    report = load.stop()
    assert report["failed"] == 0 and report["requests"] > 40, report


def test_a_connection_that_another_box_would_place_elsewhere_is_reset_at_once(lab):
    """The failovers that break connections: by a policy other than hash, or with a drained die."""
    site = Site(lab, "direct", boxes=2)
    site.serve()
    first = site.balance(policy="round-robin")
    second = start(site.boxes[1], site.config(policy="round-robin"))

    def broken_by_failover(sessions):
        site.send_to(site.boxes[1])
        broken = []
        for session in sessions:
            try:
                session.ask()
            except ConnectionError:
                broken.append(session)
        site.send_to(site.box)
        return broken

    assert 10 < len(broken_by_failover(open_sessions(site.client, 40))) < 70
    for dielb in first, second:
        dielb.ctl("policy", "web", "hash")
    sessions = open_sessions(site.client, 20)
    for dielb in first, second:
        dielb.ctl("drain", "web", "0")
    assert broken_by_failover(sessions) == [s for s in sessions if s.die == "0"]


class Placements:
    """Sends a datagram of each of many flows to a box, and sees which die's address gets it."""

    BATCH = 100

    def __init__(self, lab):
        self.site = site = Site(lab, "nat", boxes=2, servers=1)
        (server,) = site.servers
        server.ip("route add local 10.5.0.0/24 dev lo")
        for box in site.boxes:
            box.ip(f"route add 10.5.0.0/24 via {server.address4}")
            box.run("ping", "-c1", "-W20", server.address4)
        self.wire = site.router.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self.wire.bind(("eth0", 0))
        self.sink = server.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.sink.setsockopt(socket.IPPROTO_IP, IP_PKTINFO, 1)
        self.sink.bind(("0.0.0.0", 53))
        self.sink.settimeout(20)

    def balance(self, box, weights, policy="hash"):
        dies = {f"die{i}": {"targets": f"10.5.0.{i}", "weight": w} for i, w in weights.items()}
        keys = {"protocol": "udp", "policy": policy, "check": {"type": "none"}, "dies": dies}
        config = self.site.config(53, {"max-flows": 262144}, listen=f"{SERVICE4}:53", **keys)
        return start(box, config)

    def of(self, dielb, flows):
        """The number of each flow's die. A flow is the client's last byte and its port."""
        macs = mac_of(dielb.host, "eth0") + mac_of(self.site.router, "eth0")
        ethernet = bytes.fromhex(macs.replace(":", "") + "0800")
        found = {}
        for at in range(0, len(flows), self.BATCH):
            batch = flows[at : at + self.BATCH]
            for flow in batch:
                self.wire.send(ethernet + datagram_from(*flow))
            for _ in batch:
                _, ((_, _, info),), _, (source, port) = self.sink.recvmsg(1, 64)
                found[int(source.rpartition(".")[2]), port] = info[-1]
        return [found[flow] for flow in flows]


def datagram_from(host, port):
    header = bytearray.fromhex("4500 001c 0000 4000 4011 0000 0a01 00") + bytes([host])
    header += socket.inet_aton(SERVICE4)
    header[10:12] = (0xFFFF - int.from_bytes(header) % 0xFFFF).to_bytes(2)
    return header + struct.pack("!HHHH", port, 53, 8, 0)


def flows_from(hosts, ports):
    return [(10 + host, 10000 + port) for port in range(ports) for host in range(hosts)]


def test_removing_one_of_100_dies_moves_few_flows_of_the_others(lab):
    places = Placements(lab)
    weights = dict.fromkeys(range(1, 101), 100)
    flows = flows_from(200, 100)
    first = places.balance(places.site.boxes[0], weights)
    # The order in the file makes no difference.
    second = places.balance(places.site.boxes[1], dict(reversed(weights.items())))
    before = places.of(first, flows)
    assert set(before) == set(weights)
    assert places.of(second, flows) == before

    second.unload()
    config = json.loads(second.config_path.read_text())
    del config["services"]["web"]["dies"]["die37"]
    second.configure(config)
    second.start()
    after = places.of(second, flows)
    moves = [old != new for old, new in zip(before, after, strict=True) if old != 37]
    print(f"{sum(moves) / len(moves):.2%} of the other dies' flows moved")
    assert 37 not in after and sum(moves) <= 0.02 * len(moves)


def test_hash_splits_by_weight(lab):
    places = Placements(lab)
    weights = {1: 100, 2: 200, 3: 300, 4: 400}
    flows = flows_from(200, 600)
    counts = collections.Counter(places.of(places.balance(places.site.box, weights), flows))
    errors = [
        abs(counts[die] / len(flows) / (weight / 1000) - 1) for die, weight in weights.items()
    ]
    print(f"a die's share is at most {max(errors):.2%} off")
    assert max(errors) <= 0.02


def test_source_keeps_a_client_on_one_die_on_every_box(lab):
    places = Placements(lab)
    weights = dict.fromkeys(range(1, 5), 100)
    flows = flows_from(100, 5)
    first, second = (
        places.of(places.balance(b, weights, "source"), flows) for b in places.site.boxes
    )
    assert first == second == first[:100] * 5
    assert set(first) == set(weights)

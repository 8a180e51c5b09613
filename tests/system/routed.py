"""A routed network for any number of front boxes, and the traffic that its tests send."""

import collections
import contextlib
import http.client
import json
import os
import socket
import sys
import time
from pathlib import Path

import pytest

from tests.system.serving import PATIENT_CHECK
from tools.lab import Dielb, Nginx, endpoint, family_of, wait_until
from tools.lab.process import PATIENCE
from tools.lab.topologies import addresses, join

SERVICE4, SERVICE6 = SERVICES = ("192.0.2.10", "2001:db8::10")
FRONT_MODES = ("nat", "direct", "tunnel")
QUICK_CHECK = {"interval": "100ms", "timeout": "1s", "fall": 2, "rise": 1}


def subnets(segment):
    return f"10.{segment}.0.0/24", f"2001:db8:{segment}::/64"


def route(host, destinations, gateways, options=""):
    """One route of each family."""
    pairs = zip(destinations, gateways, strict=True)
    host.ip(*(f"route replace {to} via {via} {options}" for to, via in pairs))


def route_by_default(host, gateways):
    route(host, ("0.0.0.0/0", "::/0"), gateways)


def both(host):
    return host.address4, host.address6


def mac_of(host, device):
    return host.path(f"/sys/class/net/{device}/address").read_text().strip()


def link_of(host, device):
    return json.loads(host.run("ip", "-j", "-d", "-s", "link", "show", device).stdout)[0]


@contextlib.contextmanager
def timed(what):
    began = time.monotonic()
    yield
    print(f"{what}: {time.monotonic() - began:.1f} s")


def two_cpus():
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        pytest.skip("two local dies need two CPUs")
    return cpus


class Site:
    """client --- router --- switch --- each one-armed box, and each server.

    The client is on segment 1 and the switch is segment 2. With `far`, the servers are on segment
    4, behind the router "core". The service is routed to the first box.
    """

    def __init__(self, lab, mode, *, boxes=1, servers=2, far=False, mtu=1500):
        self.lab, self.mode = lab, mode
        self.mtu = mtu + 40 * (mode == "tunnel")
        self.client, self.router = lab.host("client"), lab.host("router")
        self.router.forward()
        # Or the router would teach the boxes and servers ways round each other.
        self.router.sysctl({f"net.ipv4.conf.{s}.send_redirects": 0 for s in ("all", "default")})
        lab.link(self.client, "eth0", self.router, "outside", mtu=mtu)
        join(self.client, "eth0", 1, 2)
        route_by_default(self.client, addresses(1, 1))
        self.switch = lab.switch()
        self._attach(self.router, 2, 1, self.switch)
        join(self.router, "outside", 1, 1)
        self.boxes, self.servers, self.far_ends = [], [], []
        for _ in range(boxes):
            self.add_box()
        self.box = self.boxes[0]
        self._gateway = both(self.box if mode == "nat" else self.router)
        self._segment, self._server_switch = 2, self.switch
        if far:
            self._add_core()
        for _ in range(servers):
            self.add_server()

    def _attach(self, host, segment, number, switch, device="eth0"):
        host.switch_port = self.lab.plug(host, device, switch, mtu=self.mtu)
        join(host, device, segment, number)

    def _add_core(self):
        self.core = self.lab.host("core")
        self.core.forward()
        self._attach(self.core, 2, 3, self.switch)
        route_by_default(self.core, self._gateway)
        self._segment, self._server_switch = 4, self.lab.switch("far")
        self._attach(self.core, 4, 1, self._server_switch, "far")
        self._gateway = addresses(4, 1)
        for host in self.router, *self.boxes:
            route(host, subnets(4), both(self.core))

    def add_box(self):
        box = self.lab.host(f"box{len(self.boxes)}")
        box.forward()
        self._attach(box, 2, 20 + len(self.boxes), self.switch)
        route_by_default(box, both(self.router))
        box.ip(*(f"route add blackhole {address}" for address in SERVICES))
        self.boxes.append(box)
        return box

    def add_server(self):
        server = self.lab.host(str(len(self.servers)))
        self._attach(server, self._segment, 10 + len(self.servers), self._server_switch)
        route_by_default(server, self._gateway)
        if self.mode != "nat":
            server.sysctl({"net.ipv4.conf.all.arp_ignore": 1, "net.ipv4.conf.all.arp_announce": 2})
            server.add_addresses("lo", *SERVICES)
        self.servers.append(server)
        return server

    def send_to(self, box):
        route(self.router, SERVICES, both(box))

    def config(self, port=80, top=None, **keys):
        dies = {server.name: {"targets": list(both(server))} for server in self.servers}
        return configuration(port, top, **{"mode": self.mode, "dies": dies} | keys)

    def serve(self, **options):
        """An nginx on every server."""
        self.nginxes = [Nginx(server, server.name, **options).start() for server in self.servers]
        return self.nginxes

    def unwrap(self, server, port=80, **keys):
        keys = {"mode": "local", "dies": "auto", "tunnel_from": list(subnets(2))} | keys
        return Dielb(server, configuration(port, **keys)).start()

    def balance(self, port=80, top=None, **keys):
        """Starts the first box, and what tunnels need on the servers, which must be listening."""
        protocol = keys.get("protocol", "tcp")
        if self.mode == "tunnel":
            self.far_ends = [self.unwrap(s, port, protocol=protocol) for s in self.servers]
        self.send_to(self.box)
        return start(self.box, self.config(port, top, **keys))


def configuration(port, top=None, **keys):
    service = {"listen": [endpoint(a, port) for a in SERVICES], "check": PATIENT_CHECK}
    service |= {"slow-start": "0s"} | {key.replace("_", "-"): value for key, value in keys.items()}
    return {"interfaces": "eth0", "max-flows": 16384, "services": {"web": service}} | (top or {})


def start(host, config):
    dielb = Dielb(host, config).start()
    wait_checked(dielb)
    return dielb


def wait_checked(dielb):
    """Until every target has passed a check: one that has not is left out once another has."""

    def checked():
        return all(
            die["healthy"]
            and die["targets"]
            and all(t["healthy"] and t["detail"] != "not checked yet" for t in die["targets"])
            for die in dielb.dies().values()
        )

    try:
        wait_until(lambda: dielb.ctl("ready", check=False).returncode == 0 and checked(), "checks")
    except Exception:
        print(dielb.ctl("status").stdout)
        raise


def spread(client, address, count=20):
    """How many of `count` new connections each die answered."""
    return collections.Counter(client.get(address).headers["X-Die"] for _ in range(count))


class Session:
    """One HTTP connection that must stay with its die. `sock` may be one that is not connected."""

    def __init__(self, client, address, *, sock=None):
        self._http = http.client.HTTPConnection(address)
        self._http.auto_open = False
        if sock:
            sock.settimeout(30 * PATIENCE)
            sock.connect((address, 80))
        self.sock = self._http.sock = sock or client.connect(address, timeout=30)
        self.die = None
        self.ask()

    def ask(self, path="/", body=None):
        self._http.request("PUT" if body else "GET", path, body)
        response = self._http.getresponse()
        data = response.read()
        assert response.status < 300
        assert self.die in (None, response.headers["X-Die"])
        self.die = response.headers["X-Die"]
        return data

    def both_ways(self, size=300_000):
        """Uploads a file, and gets it back."""
        data = os.urandom(size)
        self.ask("/files/upload", data)
        assert self.ask("/files/upload") == data

    def close(self):
        self._http.close()


def open_sessions(client, count=4):
    return [Session(client, address) for address in SERVICES for _ in range(count)]


def transfer(client, services=SERVICES):
    for address in services:
        with contextlib.closing(Session(client, address)) as session:
            session.both_ways()


def start_echo(host, name, bound, port=53, cpu=None):
    """See udp_die.py."""
    pin = () if cpu is None else ("taskset", "-c", cpu)
    script = Path(__file__).with_name("udp_die.py")
    process = host.spawn(*pin, sys.executable, "-I", "-S", script, name, port, *bound)
    process.wait_ready(lambda: "listening" in process.log, "the UDP die to listen")
    return process


class Datagrams:
    """One UDP flow. Its socket is not connected, so it sees replies from wrong addresses too."""

    def __init__(self, client, address, port=53):
        self.to = (address, port)
        self.sock = client.socket(family_of(address), socket.SOCK_DGRAM)

    def send(self, data):
        self.sock.sendto(data, self.to)

    def ask(self, data=b"hello", timeout=10):
        """The name of the die that echoed `data`."""
        self.sock.settimeout(timeout * PATIENCE)
        self.send(data)
        reply, source = self.sock.recvfrom(65536)
        name, _, echo = reply.partition(b" ")
        assert (source[:2], echo) == (self.to, data)
        return name.decode()

    def try_asking(self, data=b"hello"):
        with contextlib.suppress(TimeoutError):
            return self.ask(data, timeout=0.2)
        return None

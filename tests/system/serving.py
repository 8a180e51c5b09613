"""A lab that serves HTTP through dielb, the same to a test in each of the four modes.

@every_mode
def test_something(lab, mode):
    site = Site(lab, mode, policy="round-robin").start()
    assert set(site.spread()) == {"a", "b"}
"""

import collections
import http.client
import itertools
import os
import socket
import struct

import pytest

from tools.lab import Dielb, FrontBox, Load, ModelDie, OneServer, endpoint, wait_until
from tools.lab.process import PATIENCE

MODES = ("local", "nat", "direct", "tunnel")
FULL = os.environ.get("DIELB_FULL") == "1"
FIRST_LOCAL_PORT = 8081
TCP_REPAIR = 19
# Slow to give a die up, so that a busy machine does not pass for a dead server.
PATIENT_CHECK = {"interval": "200ms", "timeout": f"{round(5 * PATIENCE)}s", "rise": 1}

every_mode = pytest.mark.parametrize("mode", MODES)
# For what tunnel mode does as direct mode does. Its lab takes the longest to build.
distinct_modes = pytest.mark.parametrize("mode", MODES if FULL else MODES[:-1])


class Connection:
    """A keep-alive connection. `die` is the one that answered its first request."""

    def __init__(self, sock):
        self.sock = sock
        self.die = self.ask()

    def send(self, path):
        self.sock.sendall(f"GET {path} HTTP/1.1\r\nHost: lab.test\r\n\r\n".encode())

    def ask(self, path="/now"):
        self.send(path)
        return self.answer()

    def answer(self):
        """The name of the die that answers."""
        response = http.client.HTTPResponse(self.sock)
        response.begin()
        response.read()
        return response.headers["X-Die"]

    def close(self):
        self.sock.close()

    def reset(self):
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.sock.close()

    def vanish(self):
        """Closes without a packet, like a client that loses power."""
        self.sock.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR, 1)
        self.sock.close()


def all_stay(connections):
    """Whether each connection is still answered by its own die."""
    return all(connection.ask() == connection.die for connection in connections)


class Site:
    """The service "web" on port 80 of both families, with dies named a, b, c and so on.

    `box` runs `dielb`. `servers` are by die, and are ModelDie or Nginx. In local mode they run on
    the box, each on a port of its own. `keys` go into the service, and `top` beside `services`.
    """

    def __init__(self, lab, mode, dies=2, *, server=ModelDie, top=None, **keys):
        self.lab, self.mode = lab, mode
        self.net = OneServer(lab) if mode == "local" else FrontBox(lab, mode, dies)
        self.box = self.net.server if mode == "local" else self.net.box
        self.client = self.net.client
        self.addresses = self.net.service_addresses
        self.servers, self.targets = {}, {}
        self._top = top or {}
        self._keys = {"check": PATIENT_CHECK, "slow_start": "0s", **keys}
        for index, name in enumerate("abcdefgh"[:dies]):
            self._add_die(index, name, server)
        if mode == "tunnel":
            self.net.unwrap(check={"type": "none"})
        self.dielb = Dielb(self.box, self.config())

    def _add_die(self, index, name, server):
        if self.mode == "local":
            host, port = self.box, FIRST_LOCAL_PORT + index
            self.targets[name] = [endpoint(address, port) for address in self.addresses]
        else:
            host, port = self.net.dies[index], 80
            self.targets[name] = [host.address4, host.address6]
        self.servers[name] = server(host, name, port=port).start()

    def start(self):
        self.dielb.start()
        self.wait_checked()
        return self

    def wait_checked(self):
        """Until every target has passed a check: before that, the first to pass gets everything."""

        def checked():
            services = self.dielb.status()["services"]
            dies = [die for s in services for die in s["dies"]]
            targets = [target for die in dies for target in die["targets"]]
            return all(die["healthy"] for die in dies) and all(
                target["healthy"] and target["detail"] != "not checked yet" for target in targets
            )

        wait_until(checked, "every target to pass a check")

    def wait_resized(self):
        wait_until(lambda: not self.dielb.status()["resizing"], "the resize to end", 60)

    def wait_counts(self, connections, pending=0, timeout=20):
        """Until the service has exactly that many."""
        seen = {}

        def reached():
            dies = self.dielb.dies().values()
            seen.update({key: sum(die[key] for die in dies) for key in ("connections", "pending")})
            return seen == {"connections": connections, "pending": pending}

        try:
            wait_until(reached, "the counts", timeout)
        finally:
            print(f"wanted {connections} connections and {pending} pending; last saw {seen}")

    def dies(self, names=None, **weights):
        """The `dies` of a service: dies("ab", a=0)."""
        return {
            name: {"targets": self.targets[name], "weight": weights.get(name, "auto")}
            for name in names or self.servers
        }

    def config(self, top=None, **keys):
        """The site's config, with these changes."""
        config = self.net.config(**{"dies": self.dies(), **self._keys, **keys})
        return config | self._top | (top or {})

    def connect(self, address=None, port=80, **options):
        return Connection(self.client.connect(address or self.addresses[0], port, **options))

    def hold(self, count):
        """Open connections, of the two families in turn."""
        return [self.connect(a) for a in itertools.islice(itertools.cycle(self.addresses), count)]

    def spread(self, count=40):
        """How many of `count` new connections each die gets."""
        connections = self.hold(count)
        for connection in connections:
            connection.close()
        return collections.Counter(connection.die for connection in connections)

    def load(self, **options):
        return Load(self.client, [endpoint(a, 80) for a in self.addresses], **options)

    def serve_from_kernel(self):
        """A server named "kernel", which gets the connections that dielb leaves alone."""
        if self.mode != "local":
            self.box.add_addresses("lo", *self.addresses)
        return ModelDie(self.box, "kernel").start()

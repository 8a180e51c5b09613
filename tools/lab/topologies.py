"""Ready-made dual-stack networks. Clients are in 10.1.0.0/24 and 2001:db8:1::/64."""

from collections.abc import Sequence
from typing import Any

from .dielb import Dielb, Json
from .host import Host, endpoint
from .lab import Lab
from .process import LabError

MTU = 1500


def addresses(segment: int, number: int) -> tuple[str, str]:
    return f"10.{segment}.0.{number}", f"2001:db8:{segment}::{number}"


def join(host: Host, device: str, segment: int, *numbers: int) -> None:
    pairs = [addresses(segment, number) for number in numbers]
    host.add_addresses(device, *(p for v4, v6 in pairs for p in (f"{v4}/24", f"{v6}/64")))


def _route_by_default(host: Host, segment: int, number: int) -> None:
    host.ip(*(f"route add default via {gateway}" for gateway in addresses(segment, number)))


class _Network:
    """A client, whose eth0 leads to the host that runs dielb."""

    mode: str
    interfaces: list[str]
    service4 = "192.0.2.10"
    service6 = "2001:db8::10"
    service_addresses = (service4, service6)

    def __init__(self, lab: Lab, peer: Host, device: str, mtu: int, delay: float) -> None:
        self.lab = lab
        self.client = lab.host("client")
        lab.link(self.client, "eth0", peer, device, mtu=mtu, delay=delay)
        join(peer, device, 1, 1)
        join(self.client, "eth0", 1, 2)
        _route_by_default(self.client, 1, 1)
        self.client.sysctl({"net.ipv4.ip_local_port_range": "10000 65000"})

    def add_sources(self, count: int) -> tuple[list[str], list[str]]:
        """Gives the client more addresses to bind to, and returns them: IPv4, then IPv6."""
        numbers = range(100, 100 + count)
        join(self.client, "eth0", 1, *numbers)
        pairs = [addresses(1, number) for number in numbers]
        # Deprecated, so that a socket which is not bound still gets client.address6.
        self.client.ip(*(f"address change {v6}/64 dev eth0 preferred_lft 0" for _, v6 in pairs))
        return [v4 for v4, _ in pairs], [v6 for _, v6 in pairs]

    def _default_dies(self) -> Json | str:
        return "auto"

    def service(self, ports: Sequence[int] = (80,), **keys: Any) -> Json:
        """A service on both addresses. `keys` add to it or override, with _ standing for -."""
        listen = [endpoint(address, port) for address in self.service_addresses for port in ports]
        service = {"listen": listen, "mode": self.mode, "dies": self._default_dies()}
        return service | {key.replace("_", "-"): value for key, value in keys.items()}

    def config(self, ports: Sequence[int] = (80,), **keys: Any) -> Json:
        """A whole configuration, with that service as "web"."""
        services = {"web": self.service(ports, **keys)}
        return {"interfaces": list(self.interfaces), "max-flows": 65536, "services": services}


class OneServer(_Network):
    """For local mode: client (eth0) --- (eth0) server, which holds the service's addresses."""

    mode = "local"

    def __init__(self, lab: Lab, *, mtu: int = MTU, delay: float = 0) -> None:
        self.server = lab.host("server")
        self.interfaces = ["eth0"]
        super().__init__(lab, self.server, "eth0", mtu, delay)
        self.server.add_addresses("eth0", *self.service_addresses)


class FrontBox(_Network):
    """client (eth0) --- (front) box (back) --- switch --- (eth0) each die.

    Die N is the host named "N", at 10.2.0.(10+N) and 2001:db8:2::(10+N). The box forwards, and
    does not hold the service's addresses. In direct and tunnel mode the dies hold them, and reply
    over the switch to the client's device "bypass". `delay` is added each way at the client.
    In tunnel mode, call `unwrap` once the dies' servers are running.
    """

    def __init__(self, lab: Lab, mode: str = "nat", dies: int = 2, *, delay: float = 0) -> None:
        self.mode = mode
        self.interfaces = ["front", "back"]
        self.box = lab.host("box")
        self.box.forward()
        super().__init__(lab, self.box, "front", MTU, delay)
        # A tunnel's segment has room for the outer header.
        self._back_mtu = MTU + 40 * (mode == "tunnel")
        self.switch = lab.switch()
        lab.plug(self.box, "back", self.switch, mtu=self._back_mtu)
        join(self.box, "back", 2, 1)
        if mode != "nat":
            self._add_bypass(delay)
        self.dies: list[Host] = []
        for _ in range(dies):
            self.add_die()

    def _add_bypass(self, delay: float) -> None:
        self.lab.link(self.client, "bypass", self.switch, "client", mtu=self._back_mtu, delay=delay)
        self.switch.ip("link set client master br0")
        join(self.client, "bypass", 2, 2)

    def add_die(self) -> Host:
        die = self.lab.host(str(len(self.dies)))
        self.lab.plug(die, "eth0", self.switch, mtu=self._back_mtu)
        join(die, "eth0", 2, 10 + len(self.dies))
        _route_by_default(die, 2, 1)
        if self.mode != "nat":
            die.sysctl({"net.ipv4.conf.all.arp_ignore": 1, "net.ipv4.conf.all.arp_announce": 2})
            die.add_addresses("lo", *self.service_addresses)
            via4, via6 = addresses(2, 2)
            die.ip(f"route add 10.1.0.0/24 via {via4}", f"route add 2001:db8:1::/64 via {via6}")
        self.dies.append(die)
        return die

    def _default_dies(self) -> Json:
        return {die.name: {"targets": [die.address4, die.address6]} for die in self.dies}

    def unwrap(self, **keys: Any) -> None:
        """Makes every die take tunnelled packets.

        The kernel's tunnel devices do it where they exist, and elsewhere dielb's local mode,
        with `keys` in its service.
        """
        try:
            for die in self.dies:
                die.ip(
                    "link add unwrap4 up type ipip external",
                    "link add unwrap6 up type ip6tnl external",
                )
        except LabError:
            boxes = ["10.2.0.0/24", "2001:db8:2::/64"]
            config = self.config(mode="local", dies="auto", tunnel_from=boxes, **keys)
            for die in self.dies:
                Dielb(die, config | {"interfaces": "eth0"}).start()

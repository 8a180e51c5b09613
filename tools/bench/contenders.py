"""dielb and its peers on a front box, before model dies."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tools.lab import Dielb, FrontBox, Host, Lab, Load, ModelDie, endpoint
from tools.lab.dielb import Json

from .results import per_die

WORKERS = 4
WORK_S = 0.008

HAPROXY = """
global
    nbthread 1
    maxconn 8000
defaults
    mode {mode}
    timeout connect 5s
    timeout client 1h
    timeout server 1h
listen web
    bind {address}:80
    balance {balance}
"""

Weights = Sequence[int] | None
Starter = Callable[[FrontBox, Weights], None]


def start_dielb(host: Host, config: Json) -> Dielb:
    daemon = Dielb(host, config).start()
    daemon.wait_healthy()
    return daemon


def dielb(policy: str) -> Starter:
    def start(net: FrontBox, weights: Weights) -> None:
        # Dies pass their first checks moments apart, which must not start a ramp.
        config = net.config(policy=policy, slow_start="0s")
        for die, weight in zip(
            config["services"]["web"]["dies"].values(), weights or (), strict=False
        ):
            die["weight"] = weight
        start_dielb(net.box, config)

    return start


def haproxy(mode: str, balance: str) -> Starter:
    def start(net: FrontBox, weights: Weights) -> None:
        text = HAPROXY.format(mode=mode, balance=balance, address=net.service4)
        text += "    http-reuse always\n" * (mode == "http")
        for die, weight in zip(net.dies, weights or (), strict=True):
            text += f"    server die{die.name} {die.address4}:80 weight {weight}\n"
        path = net.box.dir / "haproxy.cfg"
        path.write_text(text)
        net.box.add_addresses("lo", net.service4)
        process = net.box.spawn("haproxy", "-db", "-f", path)
        process.wait_ready(lambda: net.box.listeners(80), "HAProxy to listen")

    return start


def dnat(host: Host, address: str, selector: str, targets: Sequence[tuple[str, int]]) -> None:
    """nftables sends port 80 of the address to the target that `selector mod N` picks."""
    entries = ", ".join(f"{i} : {to} . {port}" for i, (to, port) in enumerate(targets))
    rule = (
        f"ip daddr {address} tcp dport 80 "
        f"dnat ip addr . port to {selector} mod {len(targets)} map {{ {entries} }}"
    )
    chain = f"chain web {{ type nat hook prerouting priority dstnat; {rule}; }}"
    host.run("nft", "-f", "-", stdin=f"table ip balance {{\n{chain}\n}}\n")


def nftables(selector: str) -> Starter:
    def start(net: FrontBox, weights: Weights) -> None:
        slots = list(zip(net.dies, weights or (), strict=True))
        # Interleaved, so that a counter as the selector does not send bursts to one die.
        rounds = range(max(weight for _, weight in slots))
        targets = [(die.address4, 80) for n in rounds for die, weight in slots if n < weight]
        dnat(net.box, net.service4, selector, targets)

    return start


@dataclass(frozen=True)
class Contender:
    """`weights` is "learned" (none are configured), "equal" or "true"."""

    label: str
    start: Starter
    weights: str
    mode: str = "nat"

    @property
    def name(self) -> str:
        return f"{self.label}, {self.weights} weights"

    def weights_for(self, speeds: Sequence[float]) -> Weights:
        if self.weights == "learned":
            return None
        return [round(20 * speed) if self.weights == "true" else 20 for speed in speeds]


DIELB = Contender("dielb nat pending", dielb("pending"), "learned")


def full_rate(speeds: Sequence[float]) -> float:
    """The requests a second that keep every worker busy."""
    return WORKERS * sum(speeds) / WORK_S


def busy_percent(report: Json, speeds: Sequence[float]) -> list[int]:
    """The work that each die was given, against the time it had. Above 100 is overload."""
    work = per_die(report, "work_seconds", [str(i) for i in range(len(speeds))])
    return [round(100 * seconds / WORKERS / report["seconds"]) for seconds in work]


def spare_ports(*hosts: Host) -> None:
    """Few sockets in TIME-WAIT, so that the search for a free port stays cheap."""
    for host in hosts:
        host.sysctl({"net.ipv4.tcp_max_tw_buckets": 2000})


@contextlib.contextmanager
def _stage(contender: Contender, speeds: Sequence[float]) -> Iterator[FrontBox]:
    with Lab() as lab:
        net = FrontBox(lab, contender.mode, len(speeds))
        spare_ports(net.client, net.box)
        for die, speed in zip(net.dies, speeds, strict=True):
            ModelDie(die, die.name, speed=speed, workers=WORKERS, work=WORK_S).start()
        contender.start(net, contender.weights_for(speeds))
        yield net


def race(entries: Sequence[tuple[Contender, Json]], speeds: Sequence[float]) -> list[Json]:
    """Gives each contender its load, all at once, each in a new lab; returns the reports."""
    with contextlib.ExitStack() as stack:
        nets = [stack.enter_context(_stage(contender, speeds)) for contender, _ in entries]
        loads = [
            Load(net.client, endpoint(net.service4, 80), **options)
            for net, (_, options) in zip(nets, entries, strict=True)
        ]
        reports = [load.wait() for load in loads]
    return reports

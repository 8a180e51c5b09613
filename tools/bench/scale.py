"""How the daemon and dielbctl cope with many services and a full flow table.

The services are in nat mode, and share 256 targets that are really checked. The flows are made by
running the attached XDP program on handshakes, which are not sent on.
"""

import argparse
import functools
import itertools
import json
import socket
import statistics
import struct
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from tools.lab import Dielb, FrontBox, Lab, LabError, ModelDie
from tools.lab.dielb import Json

from .handshakes import open_connections
from .results import Results, count, parse_arguments, run_main

DIES, TARGETS = 16, 256
IDLE_SERVICES = 10
METRICS_PORT = 9477
# Ten times a limit each, as arguments of config_text.
EXCESSES: dict[str, Json] = {
    "640 interfaces": {"interfaces": [f"eth{n}" for n in range(640)]},
    "20,480 services": {"services": 20480, "dies": 1},
    "2,560 dies in a service": {"dies": 2560},
    "245,760 dies": {"services": 960, "dies": 256},
    "2,560 targets in a die": {"targets": 2560},
    "200,000 targets": {"services": 50, "targets": 250, "distinct": 200000},
    "640 listen addresses in a service": {"listens": 640},
    "81,920 listen addresses": {"services": 1280, "listens": 64, "dies": 1},
    "1,310,720 pairs": {"services": 80, "listens": 64, "targets": 16},
    "655,360 prefixes": {"prefixes": 655360},
    "320,000,000 flows": {"flows": 320_000_000},
}


def address(network: int, number: int) -> str:
    return socket.inet_ntoa(struct.pack("!I", (10 << 24 | network << 16) + number))


def listen_address(service: int) -> str:
    return address(100, service)


def config_text(
    services: int = 1,
    *,
    dies: int = DIES,
    targets: int = 1,
    distinct: int = TARGETS,
    listens: int = 1,
    prefixes: int = 0,
    flows: int = 1_000_000,
    interfaces: list[str] | None = None,
    first_weight: int | str = "auto",
) -> str:
    def die(number: int) -> Json:
        own = range(number * targets, (number + 1) * targets)
        return {"targets": [address(3, n % max(distinct, targets)) for n in own]}

    def service(number: int) -> Json:
        pool = {str(n): die(number * dies + n) for n in range(dies)}
        pool["0"]["weight"] = first_weight
        listen = [f"{listen_address(number)}:{80 + n}" for n in range(listens)]
        deny = [address(200, n) for n in range(prefixes)]
        return {"listen": listen, "mode": "nat", "deny": deny, "dies": pool}

    top = {"interfaces": interfaces or ["front", "back"], "max-flows": flows}
    lines = [f"{key}: {json.dumps(value)}" for key, value in top.items()]
    lines += [f"metrics: 127.0.0.1:{METRICS_PORT}", "services:"]
    return "\n".join(lines + [f"  s{n}: {json.dumps(service(n))}" for n in range(services)]) + "\n"


def build_network(lab: Lab) -> FrontBox:
    """One host answers for all the targets."""
    net = FrontBox(lab, "nat", 1)
    net.dies[0].ip("route add local 10.3.0.0/16 dev lo")
    net.box.ip(f"route add 10.3.0.0/16 via {net.dies[0].address4}")
    net.box.ip(f"route add 10.50.0.0/16 via {net.client.address4}")
    ModelDie(net.dies[0], "all").start()
    return net


def fill(net: FrontBox, services: int, flows: int) -> None:
    client_ports = 50000
    clients = [socket.inet_aton(address(50, n)) for n in range(flows // client_ports + 1)]
    listens = [(socket.inet_aton(listen_address(n)), 80) for n in range(services)]
    ends = ((clients[n // client_ports], 1024 + n % client_ports) for n in range(flows))
    open_connections(net.box, zip(ends, itertools.cycle(listens)))


def cpu_seconds(dielb: Dielb) -> float:
    threads = Path(f"/proc/{dielb.process.pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def idle_percent(dielb: Dielb, seconds: float) -> float:
    before, began = cpu_seconds(dielb), time.monotonic()
    time.sleep(seconds)
    return 100 * (cpu_seconds(dielb) - before) / (time.monotonic() - began)


class Timings:
    """The time that each action takes, and the daemon's CPU time meanwhile, in milliseconds."""

    def __init__(self, dielb: Dielb) -> None:
        self.dielb = dielb
        self.trials: dict[str, list[tuple[float, float]]] = {}

    def take(self, name: str, action: Callable[[], object], *, starts: bool = False) -> None:
        cpu, began = 0 if starts else cpu_seconds(self.dielb), time.monotonic()
        action()
        taken = 1000 * (time.monotonic() - began), 1000 * (cpu_seconds(self.dielb) - cpu)
        self.trials.setdefault(name, []).append(taken)

    def rows(self) -> list[Json]:
        return [
            {
                "action": name,
                "runs": len(trials),
                "median ms": statistics.median(wall for wall, _ in trials),
                "worst ms": max(wall for wall, _ in trials),
                "daemon CPU ms": statistics.median(cpu for _, cpu in trials),
            }
            for name, trials in self.trials.items()
        ]


def ctl(dielb: Dielb, *words: str) -> None:
    """Outside the box's namespaces, since entering them takes time."""
    if subprocess.call(list(map(str, dielb.ctl_argv(*words))), stdout=subprocess.DEVNULL):
        raise LabError(f"dielbctl {' '.join(words)} failed")


def start(dielb: Dielb) -> None:
    """Until the daemon tells systemd that the file is in effect."""
    path = dielb.dir / "notify"
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(path))
        systemd.settimeout(60)
        dielb.start(wait=False, launcher=["env", f"NOTIFY_SOCKET={path}"])
        try:
            systemd.recv(100)
        except TimeoutError:
            raise LabError(f"dielbd did not start:\n{dielb.log}") from None


def scrape(dielb: Dielb) -> None:
    scratch = bytearray(1 << 20)
    with dielb.host.connect("127.0.0.1", METRICS_PORT, timeout=60) as sock:
        sock.sendall(b"GET /metrics HTTP/1.1\r\nHost: lab.test\r\n\r\n")
        if sock.recv(12, socket.MSG_WAITALL) != b"HTTP/1.1 200":
            raise LabError("the scrape failed")
        while sock.recv_into(scratch):
            pass


def list_flows(timings: Timings) -> int:
    """Asks for a service's status as often as possible meanwhile. Returns the flows listed."""
    dielb = timings.dielb
    argv = ["sh", "-c", '"$@" | wc -l', "sh", *map(str, dielb.ctl_argv("flows"))]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as listing:
        while True:
            timings.take("status s0, during flows", lambda: ctl(dielb, "status", "s0"))
            time.sleep(0.02)
            if listing.poll() is not None:
                return int(listing.communicate()[0]) - 1


def time_round(timings: Timings, services: int, weight: int) -> None:
    dielb = timings.dielb
    dielb.stop()
    timings.take("restart", lambda: start(dielb), starts=True)
    dielb.wait_healthy()
    timings.take("reload, no change", lambda: ctl(dielb, "reload"))
    dielb.configure(config_text(services, first_weight=weight))
    timings.take("reload, every service changed", lambda: ctl(dielb, "reload"))
    for command in "status", "status --json", "status s0", "flows":
        timings.take(command, functools.partial(ctl, dielb, *command.split()))
    timings.take("scrape", lambda: scrape(dielb))


def measure_full(net: FrontBox, arguments: argparse.Namespace, results: Results) -> Json:
    """Returns the row of the daemon's use at rest."""
    dielb = Dielb(net.box, config_text(arguments.services), name="full")
    timings = Timings(dielb)
    timings.take("first start", lambda: start(dielb), starts=True)
    dielb.wait_healthy()
    fill(net, arguments.services, arguments.flows)
    for round_number in range(arguments.rounds):
        time_round(timings, arguments.services, 50 + round_number)
    held, listed = dielb.status()["flows"], list_flows(timings)
    note = f"{held:,} flows of {arguments.flows:,} offered are held, and flows listed {listed:,}."
    title = f"{arguments.services:,} services of {DIES} dies"
    raw = {"ms": timings.trials, "flows": {"held": held, "listed": listed}}
    results.add(title, note, timings.rows(), "median ms", raw)
    row = rest_row(title, dielb, arguments)
    dielb.unload()
    return row


def rest_row(name: str, dielb: Dielb, arguments: argparse.Namespace) -> Json:
    time.sleep(arguments.warmup)
    return {"config": name, "% of a core": idle_percent(dielb, arguments.duration)}


def measure_rest(net: FrontBox, arguments: argparse.Namespace, dies: int) -> Json:
    dielb = Dielb(net.box, config_text(IDLE_SERVICES, dies=dies), name=f"idle{dies}").start()
    dielb.wait_healthy()
    row = rest_row(f"{IDLE_SERVICES} services of {dies} dies", dielb, arguments)
    dielb.unload()
    return row


def measure_refusals(net: FrontBox) -> list[Json]:
    dielb, rows = Dielb(net.box, "", name="refusals"), []
    for name, shape in EXCESSES.items():
        dielb.configure(config_text(**shape))
        began = time.monotonic()
        result = dielb.run("--check", check=False)
        taken = 1000 * (time.monotonic() - began)
        if result.returncode != 1:
            raise LabError(f"{name}: exit status {result.returncode}")
        rows.append({"file": name, "ms": taken, "error": result.stderr.split(": ", 1)[1].strip()})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench/run scale", description=__doc__)
    parser.add_argument("--services", type=count)
    parser.add_argument("--flows", type=count)
    parser.add_argument("--rounds", type=count)
    arguments = parse_arguments(
        parser,
        usual={"services": 1000, "flows": 1_000_000, "rounds": 5, "warmup": 2, "duration": 10},
        quick={"services": 50, "flows": 5000, "rounds": 1, "warmup": 0, "duration": 0.5},
    )
    results = Results("scale", arguments)
    with Lab() as lab:
        net = build_network(lab)
        rest = [measure_full(net, arguments, results)]
        rest += [measure_rest(net, arguments, dies) for dies in (DIES, 4)]
        note = "Each distinct target gets a TCP check twice a second."
        results.add("The daemon with no traffic", note, rest, "% of a core", None)
        results.add("Ten times each limit", "dielbd --check", measure_refusals(net), "ms", None)
    results.finish()


if __name__ == "__main__":
    run_main(main)

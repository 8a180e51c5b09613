"""Local mode against the kernel's SO_REUSEPORT hash, with two cores as two dies.

Each core runs a model die that really computes. First one is slowed by a CPU quota and the load
is 85% of what the two were measured to serve; then they are equal and requests cost nothing,
which favours the kernel. The client shares the machine, and XDP on a veth pays for copies that a
NIC does not: the packet benchmark has the cost of the programs alone.
"""

import argparse
import contextlib
import os
import re
import statistics
from collections.abc import Iterator

from tools.lab import Lab, LabError, Load, ModelDie, OneServer, endpoint
from tools.lab.dielb import Json

from .contenders import spare_ports, start_dielb
from .results import Results, count, latency_columns, parse_arguments, run_main, shares

NAMES = ("first", "second")
QUOTA = 0.5
WORK_S = 0.004
OWN_PORT = 8000
# Each contender's `steer`, or None without dielb.
CONTENDERS = {"SO_REUSEPORT": None, "dielb, steer on": "on", "dielb, steer off": "off"}


@contextlib.contextmanager
def stage(steer: str | None, quota: float | None) -> Iterator[OneServer]:
    cpus = [str(cpu) for cpu in sorted(os.sched_getaffinity(0))[-2:]]
    if len(cpus) < 2:
        raise LabError("this benchmark needs two CPUs")
    with Lab() as lab:
        net = OneServer(lab)
        spare_ports(net.client)
        for i, name in enumerate(NAMES):
            ModelDie(
                net.server,
                name,
                cgroup=lab.cgroup(cpus=cpus[i], quota=quota if i else None),
                listen=[endpoint(net.service4, port) for port in (80, OWN_PORT + i)],
                reuseport=True,
                burn=True,
                work=WORK_S,
            ).start()
        if steer:
            dies = {name: {"cpus": cpu} for name, cpu in zip(NAMES, cpus, strict=True)}
            listen = endpoint(net.service4, 80)
            start_dielb(
                net.server, net.config(listen=listen, dies=dies, steer=steer, slow_start="0s")
            )
        yield net


def joint_capacity(seconds: float) -> float:
    """Requests a second, with each die kept busy on a port of its own."""
    with stage(None, QUOTA) as net:
        to = [endpoint(net.service4, OWN_PORT + i) for i in range(len(NAMES))]
        report = Load(net.client, to, clients=8, duration=seconds).wait()
    return float(report["requests"] / report["seconds"])


def trial(steer: str | None, quota: float | None, load: Json) -> Json:
    with stage(steer, quota) as net:
        return Load(net.client, endpoint(net.service4, 80), timeout=5, **load).wait()


def unequal(chosen: Json, arguments: argparse.Namespace, results: Results) -> None:
    capacity = joint_capacity(arguments.duration / 3)
    load = {"rate": 0.85 * capacity, "linger": 1, "seed": arguments.seed}
    load |= {"warmup": arguments.warmup, "duration": arguments.duration}
    reports = {name: trial(steer, QUOTA, load) for name, steer in chosen.items()}
    rows = [
        {"contender": name, **latency_columns(report), "split %": shares(report, NAMES)}
        for name, report in reports.items()
    ]
    note = (
        f"The dies are single cores, the second with a quota of {QUOTA:.0%}; together they "
        f"served {capacity:.0f} requests/s."
    )
    results.add("Unequal dies, 85% load", note, rows, "p99 ms", reports)


def trivial(chosen: Json, arguments: argparse.Namespace, results: Results) -> None:
    """The contenders take turns, so that a change in the machine's mood touches all alike."""
    load: Json = {"clients": 64, "pages": 100, "path": "/now"}
    load |= {"warmup": arguments.warmup / 10, "duration": arguments.duration / 8}
    reports: dict[str, list[Json]] = {name: [] for name in chosen}
    for _ in range(arguments.rounds):
        for name, steer in chosen.items():
            reports[name].append(trial(steer, None, load))
    rows = [
        {
            "contender": name,
            "requests/s": statistics.median(r["requests"] / r["seconds"] for r in rounds),
            "p99 ms": statistics.median(r["latency_ms"]["p99"] for r in rounds),
            "failed": sum(r["failed"] for r in rounds),
        }
        for name, rounds in reports.items()
    ]
    note = f"64 closed-loop clients, 100 requests a connection; medians of {arguments.rounds}."
    results.add("Equal dies, trivial requests", note, rows, "requests/s", reports)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench/run local", description=__doc__)
    parser.add_argument("--rounds", type=count, help="of the trivial case (%(default)s)")
    arguments = parse_arguments(
        parser,
        usual={"only": "", "seed": 1, "warmup": 3, "duration": 12, "rounds": 3},
        quick={"warmup": 0, "duration": 1, "rounds": 1},
    )
    chosen = {name: steer for name, steer in CONTENDERS.items() if re.search(arguments.only, name)}
    results = Results("local", arguments)
    unequal(chosen, arguments, results)
    trivial(chosen, arguments, results)
    results.finish()


if __name__ == "__main__":
    run_main(main)

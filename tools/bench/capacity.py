"""The most clients that a server can take, by bisection, after Gaud et al. (RR-LIG-011).

A load passes if 95% of pages come in a good time, 99% in a tolerable time, and under 0.5% fail.
A page is a PHP script and 4 static files of Zipf popularity. A visit is one connection and 5
pages. Closed-loop clients make visit after visit; partly open ones arrive at the rate at which
that many clients would start visits if pages took no time.

On a machine with several dies, those are the dies. Otherwise two cores, made unequal by quotas,
stand in for them. The load generator runs on the same machine. The experiment "model" uses four
model dies behind a front box.
"""

import argparse
import contextlib
import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass

from tools.lab import Lab, LabError, Load, OneServer, endpoint, parse_cpus, program
from tools.lab.dielb import Json

from . import contenders
from .results import Results, count, parse_arguments, run_main
from .search import Bisection
from .sites import ASSETS, Instance

# The paper's times, in seconds, before --scale.
GOOD_S, TOLERABLE_S, THINK_S = 3, 5, 3
PAGES = 5
PAGE: Json = {"path": "/page.php", "assets": 4, "asset_choices": ASSETS}
ONE, ROUND_ROBIN, FIXED, DIELB = SETUPS = (
    "one instance",
    "per die, round robin",
    "per die, fixed clients",
    "dielb, an instance per die",
)
MODEL_SPEEDS = (0.85, 1, 1, 0.85)


@dataclass(frozen=True)
class Die:
    cpus: str
    nodes: str | None = None
    quota: float | None = None

    @property
    def cpu_count(self) -> int:
        return len(parse_cpus(self.cpus))

    @property
    def cores(self) -> float:
        return self.quota or self.cpu_count


def find_dies() -> tuple[list[Die], str]:
    """The dies, and a sentence about them to print beside the figures."""
    found = json.loads(subprocess.check_output([program("dielbctl"), "topology", "--json"]))["dies"]
    if len(found) > 1:
        dies = [Die(die["cpus"], ",".join(map(str, die["nodes"])) or None) for die in found]
        return dies, f"The dies are this machine's {len(dies)}."
    cpus = sorted(os.sched_getaffinity(0))[-2:]
    if len(cpus) < 2:
        raise LabError("this experiment needs two CPUs")
    return [Die(str(cpus[0]), quota=0.75), Die(str(cpus[1]), quota=0.45)], (
        "This machine has one die: the dies here are single cores with quotas of 75% and 45%.\n"
        "One instance gets both quotas, and pays nothing for crossing dies."
    )


@dataclass
class Site:
    net: OneServer
    instances: list[Instance]
    to: list[str]

    def trial(self, load: Json) -> Json:
        """The load's report, with the cores that each instance used while pages were counted."""
        running = Load(self.net.client, self.to, **PAGE, **load)
        time.sleep(load["warmup"])
        before = [instance.cgroup.cpu_seconds() for instance in self.instances]
        time.sleep(load["duration"])
        cores = [
            (instance.cgroup.cpu_seconds() - earlier) / load["duration"]
            for instance, earlier in zip(self.instances, before, strict=True)
        ]
        return running.wait() | {"cores": cores}


@contextlib.contextmanager
def stage(server: str, setup: str, dies: list[Die]) -> Iterator[Site]:
    cpu_count = sum(die.cpu_count for die in dies)
    if setup == ONE:
        quota = sum(die.quota or 0 for die in dies) or None
        dies = [Die(",".join(die.cpus for die in dies), quota=quota)]
    with Lab() as lab:
        net = OneServer(lab)
        contenders.spare_ports(net.client)
        instances = []
        for i, die in enumerate(dies):
            cgroup = lab.cgroup(cpus=die.cpus, nodes=die.nodes, quota=die.quota)
            instances.append(Instance(net.server, f"die{i}", 8000 + i, cgroup, die.cpu_count))
            # Dearer pages on a large machine, so that one load generator can still fill it.
            instances[i].start(server, rows=3000 * max(1, cpu_count // 8))
        own = [endpoint(net.service4, instance.port) for instance in instances]
        shared = endpoint(net.service4, 80)
        if setup == ROUND_ROBIN:
            targets = [(net.service4, instance.port) for instance in instances]
            contenders.dnat(net.server, net.service4, "numgen inc", targets)
        elif setup == DIELB:
            table = {f"die{i}": {"cpus": die.cpus, "targets": own[i]} for i, die in enumerate(dies)}
            config = net.config(listen=shared, dies=table, slow_start="0s")
            contenders.start_dielb(net.server, config)
        yield Site(net, instances, own if setup in (ONE, FIXED) else [shared])


def load_for(clients: float, kind: str, arguments: argparse.Namespace) -> Json:
    think = THINK_S * arguments.scale
    size = (
        {"clients": max(1, round(clients))}
        if kind == "closed"
        else {"rate": clients / PAGES / think}
    )
    timing = {key: getattr(arguments, key) for key in ("warmup", "duration", "seed")}
    return (
        {"pages": PAGES, "think": think, "timeout": 4 * TOLERABLE_S * arguments.scale}
        | size
        | timing
    )


def passes(report: Json, scale: float) -> bool:
    return bool(
        report["failed"] < 0.005 * report["pages"]
        and report["latency_ms"]["p95"] <= 1000 * GOOD_S * scale
        and report["latency_ms"]["p99"] <= 1000 * TOLERABLE_S * scale
    )


def row(name: str, search: Bisection, die_count: int, use: Json) -> Json:
    best = search.best
    return {
        "set-up": name,
        "clients": best and round(best["load"]),
        "clients a die": best and best["load"] / die_count,
        "pages/s": best and best["pages"] / best["seconds"],
        "p95 ms": best and best["latency_ms"]["p95"],
        "p99 ms": best and best["latency_ms"]["p99"],
        "lag ms": best and best["worst_lag_ms"],
    } | use


def quality(scale: float) -> str:
    return f"95% of pages within {GOOD_S * scale:g} s, 99% within {TOLERABLE_S * scale:g} s."


def real_servers(server: str, arguments: argparse.Namespace, results: Results) -> None:
    dies, about_dies = find_dies()
    with stage(server, FIXED, dies) as site:
        clients = 4 * sum(die.cpu_count for die in dies)
        full = site.trial({"clients": clients, "pages": PAGES, "warmup": 0.5, "duration": 1.5})
    if full["failed"] or not full["pages"]:
        raise LabError(f"{server} does not serve its pages: {full['errors']}")
    # The clients who would ask for all that the dies can serve, if pages took no time.
    guess = full["pages"] / full["seconds"] * THINK_S * arguments.scale
    for kind in arguments.clients:
        rows, trials = [], {}
        low, high = (0.9, 2) if kind == "closed" else (0.5, 1.1)
        for setup in (name for name in SETUPS if re.search(arguments.only, name)):
            search = Bisection(low * guess, high * guess, arguments.steps)
            with stage(server, setup, dies) as site:
                while not search.done:
                    report = site.trial(load_for(search.load, kind, arguments))
                    search.record(passes(report, arguments.scale), report)
            limits = [sum(d.cores for d in dies)] if setup == ONE else [d.cores for d in dies]
            used = search.best["cores"] if search.best else []
            use = [round(100 * cores / limit) for cores, limit in zip(used, limits, strict=False)]
            rows.append(row(setup, search, len(dies), {"CPU use % of each die": use}))
            trials[setup] = search.trials
        note = f"{quality(arguments.scale)}\n{about_dies}"
        results.add(f"{server} and PHP-FPM, {kind} clients", note, rows, "clients", trials)


def model_dies(arguments: argparse.Namespace, results: Results) -> None:
    guess = contenders.full_rate(MODEL_SPEEDS) * THINK_S * arguments.scale
    rotation = contenders.Contender("round robin", contenders.nftables("numgen inc"), "equal")
    # The gap is small here, and trials are cheap: they are longer, and there are more.
    searches = {
        contender: Bisection(0.95 * guess, 1.9 * guess, arguments.steps + 2 * (not arguments.quick))
        for contender in (rotation, contenders.DIELB)
        if re.search(arguments.only, contender.name)
    }
    longer = {"warmup": 2 * arguments.warmup, "duration": 1.5 * arguments.duration}
    while going := [contender for contender, search in searches.items() if not search.done]:
        entries = [(c, load_for(searches[c].load, "closed", arguments) | longer) for c in going]
        for contender, report in zip(going, contenders.race(entries, MODEL_SPEEDS), strict=True):
            searches[contender].record(passes(report, arguments.scale), report)
    rows = []
    for contender, search in searches.items():
        busy = search.best and contenders.busy_percent(search.best, MODEL_SPEEDS)
        rows.append(row(contender.name, search, len(MODEL_SPEEDS), {"dies busy %": busy}))
    results.add(
        "Model dies, closed clients",
        f"{quality(arguments.scale)}\nA simulation: dies that wait, at speeds {MODEL_SPEEDS}.",
        rows,
        "clients",
        {contender.name: search.trials for contender, search in searches.items()},
    )


def main() -> None:
    experiments, kinds = ["apache", "nginx", "model"], ["closed", "partly-open"]
    parser = argparse.ArgumentParser(prog="tools/bench/run capacity", description=__doc__)
    add = parser.add_argument
    add("--experiments", nargs="+", choices=experiments, default=experiments)
    add("--clients", nargs="+", choices=kinds, default=kinds)
    add("--steps", type=count, help="of the bisection (%(default)s)")
    add("--scale", type=float, default=0.1, help="of 3 s good, 5 s tolerable, 3 s think (0.1)")
    arguments = parse_arguments(
        parser,
        usual={"only": "", "seed": 1, "warmup": 2, "duration": 3, "steps": 4},
        quick={"warmup": 0.1, "duration": 0.4, "steps": 1},
    )
    results = Results("capacity", arguments)
    for experiment in arguments.experiments:
        if experiment == "model":
            model_dies(arguments, results)
        else:
            real_servers(experiment, arguments, results)
    results.finish()


if __name__ == "__main__":
    run_main(main)

"""Latency through a front box, before four model dies: dielb, HAProxy and nftables.

A model die has 4 workers that wait instead of computing, for a log-normal time of mean 8 ms at
speed 1 (sigma 1). Every contender meets the same arrivals, think times and work. A failed request
counts as the 5 s timeout. "lag" is the most that the load generator was late: if it is not small,
the machine was too busy, and --jobs should be lower.
"""

import argparse
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tools.lab.dielb import Json

from .contenders import DIELB, Contender, busy_percent, dielb, full_rate, haproxy, nftables, race
from .results import Results, count, latency_columns, parse_arguments, run_main
from .search import Bisection

UNEQUAL = (0.5, 1, 1, 0.5)
EQUAL = (0.75, 0.75, 0.75, 0.75)
LOAD = 0.85
P99_LIMIT_MS = 150

HASH = nftables("jhash ip saddr . tcp sport")
PEERS = {
    "haproxy tcp leastconn": haproxy("tcp", "leastconn"),
    "haproxy tcp roundrobin": haproxy("tcp", "roundrobin"),
    "nftables hash": HASH,
    "haproxy http leastconn": haproxy("http", "leastconn"),
}
CONTENDERS = [
    DIELB,
    Contender("dielb direct pending", dielb("pending"), "learned", "direct"),
    Contender("dielb nat pending", dielb("pending"), "true"),
    Contender("dielb nat connections", dielb("connections"), "equal"),
    Contender("dielb nat round-robin", dielb("round-robin"), "equal"),
    Contender("dielb direct hash", dielb("hash"), "equal", "direct"),
    *(Contender(label, start, w) for label, start in PEERS.items() for w in ("equal", "true")),
]


@dataclass(frozen=True)
class Scenario:
    title: str
    speeds: Sequence[float]
    load: Json
    # Matches the contenders that add nothing to what the first scenario shows.
    left_out: str = "^$"


LINGER = {"rate": LOAD * full_rate(UNEQUAL), "linger": 1}
OTHER_POLICIES = "dielb.*(equal|true)"
SCENARIOS = {
    "linger": Scenario("Unequal dies, 85% load, one request and 1 s idle", UNEQUAL, LINGER),
    "equal": Scenario(
        "Equal dies, 85% load, one request and 1 s idle", EQUAL, LINGER, f"true|{OTHER_POLICIES}"
    ),
    "think": Scenario(
        "Unequal dies, 85% load, 7 requests with 0.343 s think time",
        UNEQUAL,
        {"rate": LOAD * full_rate(UNEQUAL) / 7, "pages": 7, "think": 0.343},
        OTHER_POLICIES,
    ),
    "long-lived": Scenario(
        "Unequal dies, 24 connections that never close, 8 ms think time",
        UNEQUAL,
        {"clients": 24, "pages": 0, "think": 0.008},
        f"{OTHER_POLICIES}|direct|roundrobin",
    ),
}


def timing(arguments: argparse.Namespace) -> Json:
    return {key: getattr(arguments, key) for key in ("warmup", "duration", "seed")} | {"timeout": 5}


def compare(scenario: Scenario, arguments: argparse.Namespace, results: Results) -> None:
    chosen = [
        contender
        for contender in CONTENDERS
        if re.search(arguments.only, contender.name)
        and not re.search(scenario.left_out, contender.name)
    ]
    reports: dict[str, Json] = {}
    for first in range(0, len(chosen), arguments.jobs):
        batch = chosen[first : first + arguments.jobs]
        entries = [(contender, scenario.load | timing(arguments)) for contender in batch]
        reports |= zip((c.name for c in batch), race(entries, scenario.speeds), strict=True)
    rows = [
        {
            "contender": name,
            **latency_columns(report),
            "requests/s": report["requests"] / report["seconds"],
            "dies busy %": busy_percent(report, scenario.speeds),
            "lag ms": report["worst_lag_ms"],
        }
        for name, report in reports.items()
    ]
    results.add(scenario.title, f"Model dies at speeds {scenario.speeds}.", rows, "p99 ms", reports)


def highest_load(arguments: argparse.Namespace, results: Results) -> None:
    full = full_rate(UNEQUAL)
    searches = {
        contender: Bisection(0.4 * full, 1.05 * full, arguments.steps)
        for contender in (DIELB, Contender("nftables hash", HASH, "equal"))
        if re.search(arguments.only, contender.name)
    }
    while going := [c for c, search in searches.items() if not search.done][: arguments.jobs]:
        entries = [(c, LINGER | timing(arguments) | {"rate": searches[c].load}) for c in going]
        for contender, report in zip(going, race(entries, UNEQUAL), strict=True):
            searches[contender].record(report["latency_ms"]["p99"] <= P99_LIMIT_MS, report)
    rows = [
        {
            "contender": contender.name,
            "requests/s": search.best and search.best["load"],
            "% of capacity": search.best and 100 * search.best["load"] / full,
            "p99 ms": search.best and search.best["latency_ms"]["p99"],
            "dies busy %": search.best and busy_percent(search.best, UNEQUAL),
        }
        for contender, search in searches.items()
    ]
    results.add(
        f"Highest load with p99 at most {P99_LIMIT_MS} ms",
        f"Model dies at speeds {UNEQUAL}; one request and 1 s idle.\n"
        "Near capacity, queues outgrow a short trial: a longer --duration gives a lower figure.",
        rows,
        "requests/s",
        {contender.name: search.trials for contender, search in searches.items()},
    )


def main() -> None:
    names = [*SCENARIOS, "highest"]
    parser = argparse.ArgumentParser(prog="tools/bench/run latency", description=__doc__)
    parser.add_argument("--scenarios", nargs="+", choices=names, default=names)
    parser.add_argument("--jobs", type=count, help="contenders side by side (%(default)s)")
    parser.add_argument("--steps", type=count, help="of the bisection (%(default)s)")
    arguments = parse_arguments(
        parser,
        usual={"only": "", "seed": 1, "warmup": 3, "duration": 10, "steps": 5, "jobs": 3},
        quick={"warmup": 0, "duration": 0.5, "steps": 1},
    )
    results = Results("latency", arguments)
    for name in arguments.scenarios:
        if name in SCENARIOS:
            compare(SCENARIOS[name], arguments, results)
        else:
            highest_load(arguments, results)
    results.finish()


if __name__ == "__main__":
    run_main(main)

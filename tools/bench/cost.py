"""The cost of a packet on each path, from several runs of bench-packet.

Each run makes its tables anew, and a shared machine's speed changes from minute to minute, so one
run says little. Times are medians over the runs, and so is the ratio, taken within each run.
"""

import argparse
import statistics
import subprocess

from tools.lab import LabError, program
from tools.lab.dielb import Json

from .results import Results, count, parse_arguments, run_main

NAME_WIDTH = 58
PLOTTED = ("v4 established", "v6 established", "v4 SYN", "v6 SYN")


def run_once(arguments: argparse.Namespace) -> dict[str, list[float]]:
    """For each case, dielb's nanoseconds and then the peer's, if it has one."""
    argv = [
        str(program("bench-packet")),
        f"--only={arguments.only}",
        f"--rounds={arguments.rounds}",
    ]
    if arguments.katran:
        argv.append(f"--katran={arguments.katran}")
    done = subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise LabError("bench-packet failed")
    return {
        line[:NAME_WIDTH].strip(): [float(cell) for cell in line[NAME_WIDTH:].split()[:2]]
        for line in done.stdout.splitlines()[1:]
    }


def summary(case: str, costs: list[list[float]]) -> Json:
    ratios = [cost[1] / cost[0] for cost in costs if len(cost) > 1]
    return {
        "case": case,
        "dielb ns": statistics.median(cost[0] for cost in costs),
        "peer ns": statistics.median(cost[1] for cost in costs) if ratios else None,
        "times cheaper": f"{statistics.median(ratios):.2f}" if ratios else None,
        "least": f"{min(ratios):.2f}" if ratios else None,
        "most": f"{max(ratios):.2f}" if ratios else None,
    }


def beside_katran(rows: list[Json]) -> list[Json]:
    bars = []
    for kind in PLOTTED:
        ending = f" {kind}, 1000000 flows"
        modes = [row for row in rows if row["case"].endswith(ending) and row["peer ns"]]
        for row in modes:
            mode = row["case"].removesuffix(ending)
            bars.append({"contender": f"dielb {mode}, {kind}", "ns": row["dielb ns"]})
        if modes:
            peer = statistics.median(row["peer ns"] for row in modes)
            bars.append({"contender": f"Katran, {kind}", "ns": peer})
    return bars


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench/run cost", description=__doc__)
    parser.add_argument("--katran", metavar="OBJECT", help="a compiled Katran balancer")
    parser.add_argument("--runs", type=count, help="(%(default)s)")
    parser.add_argument("--rounds", type=count, help="in each run (%(default)s)")
    arguments = parse_arguments(
        parser,
        usual={"only": "", "runs": 3, "rounds": 21},
        quick={"only": "^nat v4 established, 1 flow$", "runs": 2, "rounds": 1},
    )
    results = Results("cost", arguments)
    runs = [run_once(arguments) for _ in range(arguments.runs)]
    rows = [summary(case, [run[case] for run in runs]) for case in runs[0]]
    results.add("Every path", f"Medians of {arguments.runs} runs.", rows, None, runs)
    results.add("A packet among a million flows", "", beside_katran(rows), "ns", None)
    results.finish()


if __name__ == "__main__":
    run_main(main)

"""A benchmark's command line, and its results as a table, JSON and a plot."""

import argparse
import json
import os
import platform
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from xml.sax.saxutils import escape

from tools.lab import LabError
from tools.lab.dielb import Json


def run_main(main: Callable[[], None]) -> None:
    try:
        main()
    except LabError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        print("\ninterrupted", file=sys.stderr)
        sys.exit(130)


def count(text: str) -> int:
    """The type of an option that is 1 or more."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments(
    parser: argparse.ArgumentParser, *, usual: Json, quick: Json
) -> argparse.Namespace:
    """Adds the common options. `usual` are defaults, and `quick` replace them under --quick.

    --only, --seed, --warmup and --duration exist only where `usual` has a default for them.
    """
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    add = parser.add_argument
    add("--quick", action="store_true", help="only show that it runs: the figures mean nothing")
    add("--output", type=Path, metavar="FOLDER", help="write JSON and SVG files there")
    add("--json", action="store_true", help="print JSON in place of tables")
    if "only" in usual:
        add("--only", metavar="REGEX", help="the contenders to run")
    if "seed" in usual:
        add("--seed", type=int)
    if "duration" in usual:
        add("--warmup", type=float, help="seconds of a trial that are not counted (%(default)s)")
        add("--duration", type=float, help="seconds of a trial that are counted (%(default)s)")
    parser.set_defaults(**usual)
    if parser.parse_args().quick:
        parser.set_defaults(**quick)
    return parser.parse_args()


def _cell(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(_cell, value))
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.1f}"
    return "-" if value is None else str(value)


def table(rows: Sequence[Json]) -> str:
    """The keys are the headings. The first column is set left and the others right."""
    lines = [list(rows[0]), *([_cell(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])
        for line in lines
    )


def latency_columns(report: Json) -> Json:
    latency = report["latency_ms"]
    return {f"{rank} ms": latency.get(rank) for rank in ("p50", "p95", "p99")} | {
        "failed": report["failed"]
    }


def per_die(report: Json, key: str, names: Sequence[str]) -> list[float]:
    return [report["dies"].get(name, {}).get(key, 0) for name in names]


def shares(report: Json, names: Sequence[str]) -> list[int]:
    """Each die's percentage of the requests."""
    counts = per_die(report, "requests", names)
    return [round(100 * n / max(1, sum(counts))) for n in counts]


def _plot(sections: Sequence[Json]) -> str:
    """A panel of bars for each section. A bar far beyond the shortest is cut off, and says so."""
    shapes, y = [], 0
    for section in (section for section in sections if section["plotted"]):
        column = section["plotted"]
        values = [row[column] or 0 for row in section["rows"]]
        longest = min(max(values), 10 * min(filter(None, values), default=0)) or 1
        y += 34
        title = escape(f"{section['title']}: {column}")
        shapes.append(f'<text x="10" y="{y}" font-weight="bold">{title}</text>')
        for row, value in zip(section["rows"], values, strict=True):
            y += 20
            name, width = next(iter(row.values())), 380 * min(1, value / longest)
            colour = "#1f6fb5" if name.startswith("dielb") else "#9aa3ab"
            shapes += [
                f'<text x="290" y="{y}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="300" y="{y - 12}" width="{width:.0f}" height="15" fill="{colour}"/>',
                f'<text x="{306 + width:.0f}" y="{y}">{_cell(value)}'
                f"{' (cut off)' * (value > longest)}</text>",
            ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="800" height="{y + 20}" '
        'font-family="sans-serif" font-size="13">\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )


class Results:
    """Prints each section when it is added, and keeps the files up to date."""

    def __init__(self, name: str, arguments: argparse.Namespace) -> None:
        self._name = name
        self._arguments = arguments
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        cpus = f"{len(os.sched_getaffinity(0))} CPUs ({model[1] if model else platform.machine()})"
        self._all: Json = {
            "benchmark": name,
            "machine": f"{cpus}, Linux {platform.release()}",
            "settings": {key: value for key, value in vars(arguments).items() if key != "output"},
            "sections": [],
        }
        self._say(self._all["machine"])

    def _say(self, text: str) -> None:
        if not self._arguments.json:
            print(text, end="\n\n", flush=True)

    def add(
        self, title: str, note: str, rows: list[Json], plotted: str | None, trials: object
    ) -> None:
        """`plotted` names a column, if any. `trials` is the raw data, for the JSON alone."""
        if not rows:
            return
        section = {"title": title, "note": note, "plotted": plotted, "rows": rows, "trials": trials}
        self._all["sections"].append(section)
        self._say(f"{title}\n{note}\n{table(rows)}")
        if folder := self._arguments.output:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{self._name}.json").write_text(json.dumps(self._all, indent=1) + "\n")
            (folder / f"{self._name}.svg").write_text(_plot(self._all["sections"]))

    def finish(self) -> None:
        if not self._all["sections"]:
            raise LabError(f'no contender matches "{self._arguments.only}"')
        if self._arguments.json:
            print(json.dumps(self._all, indent=1))

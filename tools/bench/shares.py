"""The share of new connections that a 5 times slower die gets from real clients; 1 is even.

Each of two dies is nginx in front of a model die with 8 workers, whose requests take a log-normal
8 ms or 40 ms on average. Every trial starts with nothing learned; with "equal" weights it stays so,
which shows the count of pending requests alone. For curl, a second stands for 100 connections.
"""

import argparse
import itertools
import re
from collections.abc import Callable

from tools.lab import Dielb, FrontBox, Lab, ModelDie, Nginx
from tools.lab.process import Word

from .results import Results, parse_arguments, run_main

SPEEDS = (0.2, 1)
SIZES = {"1k": 1024, "tiny": 0}
FIRST_MODEL_PORT = 8080
H2C_PORT = 81
WORKERS = 8
AT_ONCE = 8
CONNECTIONS_PER_S = 100

# Gives the command that makes about so many connections for a size of response.
Client = Callable[[str, int], list[Word]]


def url(scheme: str, size: str, port: int | None = None) -> str:
    return f"{scheme}://{FrontBox.service4}{f':{port}' if port else ''}/{size}"


def curl(scheme: str, *options: str) -> Client:
    """A process for each connection, so every handshake is a full one."""

    def command(size: str, connections: int) -> list[Word]:
        one = f"curl -fksS -o /dev/null {' '.join(options)} {url(scheme, size)}"
        return ["sh", "-c", f"seq {connections} | xargs -P {AT_ONCE} -I @ {one}"]

    return command


def wrk(scheme: str) -> Client:
    def command(size: str, connections: int) -> list[Word]:
        options = ["-t1", f"-c{AT_ONCE}", f"-d{max(connections // CONNECTIONS_PER_S, 1)}s"]
        return ["wrk", *options, "-H", "Connection: close", url(scheme, size)]

    return command


def h2load(scheme: str, requests: int, port: int | None = None) -> Client:
    """Connections arrive at a fixed rate, however slow the answers."""

    def command(size: str, connections: int) -> list[Word]:
        options = [f"-c{connections}", f"-n{connections * requests}"]
        options += ["-r1", f"--rate-period={1000 // CONNECTIONS_PER_S}ms"]
        return ["h2load", *options, url(scheme, size, port)]

    return command


CLIENTS = {
    "curl HTTP/1.1": curl("http"),
    "curl TLS 1.2": curl("https", "--http1.1", "--tls-max 1.2"),
    "curl TLS 1.3": curl("https", "--http1.1", "--tlsv1.3"),
    "curl HTTP/2, TLS 1.2": curl("https", "--http2", "--tls-max 1.2"),
    "curl HTTP/2, TLS 1.3": curl("https", "--http2", "--tlsv1.3"),
    "wrk HTTP/1.1": wrk("http"),
    "wrk TLS 1.3": wrk("https"),
    "h2load TLS 1.3": h2load("https", 1),
    "h2load TLS 1.3, 3 requests": h2load("https", 3),
    "h2load cleartext": h2load("http", 1, H2C_PORT),
}


class UnequalPair:
    """The two dies behind a front box. Die 0 is the slow one."""

    def __init__(self, lab: Lab, mode: str, round_trip: float = 0, work: float = 0.008) -> None:
        self._net = FrontBox(lab, mode, len(SPEEDS), delay=round_trip / 2)
        self._trials = itertools.count()
        for die, speed in zip(self._net.dies, SPEEDS, strict=True):
            directives = f"listen {H2C_PORT} http2; proxy_http_version 1.1;"
            for port, (name, size) in enumerate(SIZES.items(), FIRST_MODEL_PORT):
                ModelDie(
                    die, name, port=port, speed=speed, work=work, workers=WORKERS, size=size
                ).start()
                directives += f"location = /{name} {{ proxy_pass http://127.0.0.1:{port}; }}"
            Nginx(die, die.name, tls_port=443, server=directives).start()
        self.dielb = Dielb(self._net.box, self._net.config(check={"type": "none"})).start()

    def _connections(self) -> list[int]:
        dies = self.dielb.status()["services"][0]["dies"]
        return [die["connections_total"] for die in dies]

    def slow_share(
        self, client: str, size: str, connections: int, *, learn: bool = True, warmup: int = 0
    ) -> float:
        """`warmup` connections come first, and are not counted."""
        service = self._net.service((80, H2C_PORT, 443), check={"type": "none"})
        for die in service["dies"].values():
            die["weight"] = "auto" if learn else 100
        # Under a new name, a service has no past.
        name = f"trial-{next(self._trials)}"
        self.dielb.reload(self._net.config() | {"services": {name: service}})
        if warmup:
            self._net.client.run(*CLIENTS[client](size, warmup))
        before = self._connections()
        self._net.client.run(*CLIENTS[client](size, connections))
        gains = [after - n for after, n in zip(self._connections(), before, strict=True)]
        return gains[0] * len(gains) / sum(gains)


def compare(mode: str, round_trip_ms: int, arguments: argparse.Namespace, results: Results) -> None:
    rows = []
    with Lab() as lab:
        pair = UnequalPair(lab, mode, round_trip_ms / 1000)
        for client in (name for name in CLIENTS if re.search(arguments.only, name)):
            row: dict[str, object] = {"client": client}
            for weights, size in itertools.product(arguments.weights, SIZES):
                warmup = round(arguments.warmup * CONNECTIONS_PER_S)
                connections = max(round(arguments.duration * CONNECTIONS_PER_S), AT_ONCE)
                learn = weights == "learned"
                share = pair.slow_share(client, size, connections, learn=learn, warmup=warmup)
                row[f"{size}, {weights} %"] = round(100 * share)
            rows.append(row)
    title = f"{mode} mode, {round_trip_ms} ms of round trip added"
    note = "The slow die's connections, in percent of an even share."
    results.add(title, note, rows, f"1k, {arguments.weights[0]} %", None)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench/run shares", description=__doc__)
    add = parser.add_argument
    add("--modes", nargs="+", choices=("nat", "direct"), default=("nat", "direct"))
    add("--round-trips", nargs="+", type=int, default=(0, 50), metavar="MS")
    add("--weights", nargs="+", choices=("learned", "equal"), default=("learned", "equal"))
    arguments = parse_arguments(
        parser,
        usual={"only": "", "warmup": 1, "duration": 2},
        quick={"warmup": 0, "duration": 0.1},
    )
    results = Results("shares", arguments)
    for mode, round_trip_ms in itertools.product(arguments.modes, arguments.round_trips):
        compare(mode, round_trip_ms, arguments, results)
    results.finish()


if __name__ == "__main__":
    run_main(main)

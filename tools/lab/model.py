"""The model die and the load generator of tools/bench. Their --help explains the options."""

import json
import signal
from collections.abc import Mapping, Sequence
from typing import Self

from .cgroup import Cgroup
from .dielb import Json
from .host import Host
from .process import LabError, Process, Word, program, wait_until

Option = Word | Sequence[Word]


def _words(options: Mapping[str, Option]) -> list[str]:
    """asset_choices=5 is --asset-choices=5, True a flag, and a list a repeated option."""
    words = []
    for key, option in options.items():
        for value in option if isinstance(option, list | tuple) else [option]:
            if value is not False:
                words.append("--" + key.replace("_", "-") + ("" if value is True else f"={value}"))
    return words


class ModelDie:
    """ModelDie(host, "0", speed=0.5, work=0.008, workers=4, size=1024, reuseport=True).start()

    Like Nginx it answers with "NAME CLIENT-ADDRESS", X-Die and X-Client: /now at once, /hold
    never, and any other path after its work. `fault` is "none", "reset" or "503".
    """

    process: Process

    def __init__(
        self,
        host: Host,
        name: str,
        *,
        port: int = 80,
        speed: float = 1,
        fault: str = "none",
        cgroup: Cgroup | None = None,
        launcher: Sequence[Word] = (),
        **options: Option,
    ) -> None:
        self.host = host
        self.name = name
        self.speed = speed
        self.fault = fault
        self._cgroup = cgroup
        self._launcher = launcher
        self._control = host.dir / f"die-{name}.control"
        listen = [f"0.0.0.0:{port}", f"[::]:{port}"]
        self._options: dict[str, Option] = {"listen": listen, "control": self._control, **options}

    def start(self) -> Self:
        words = _words(
            {**self._options, "name": self.name, "speed": self.speed, "fault": self.fault}
        )
        argv = (*self._launcher, program("bench-die"), *words)
        self.process = self.host.spawn(*argv, cgroup=self._cgroup)
        self.process.wait_ready(lambda: "listening" in self.process.log, "the die to listen")
        return self

    def set(self, *, speed: float | None = None, fault: str | None = None) -> None:
        """Holds for the requests that arrive after this returns."""
        self.speed = speed or self.speed
        self.fault = fault or self.fault
        self._control.write_text(f"{self.speed} {self.fault}\n")
        self.process.signal(signal.SIGHUP)
        self.process.wait_ready(lambda: not self._control.exists(), "the die to change")

    def kill(self) -> None:
        self.process.kill()


class Load:
    """Starts load at once. `to` is one endpoint or several, and times are in seconds.

        Load(client, to, rate=200, linger=1, duration=5).wait()          # partly open
        Load(client, to, clients=8, pages=10, duration=5).wait()         # closed
        load = Load(client, to, clients=1000, pages=0, think=0.5, duration=600)  # long-lived
        report = load.stop()

    The report has connections, pages, requests, failed, errors (by kind), moves (to another die
    within a connection), latency_ms (p50, p99, ...) and dies (connections and requests of each).
    """

    def __init__(
        self, host: Host, to: str | Sequence[str], cgroup: Cgroup | None = None, **options: Option
    ) -> None:
        words = _words({"to": to, **options})
        self.process = host.spawn(program("bench-load"), *words, cgroup=cgroup)

    def wait(self) -> Json:
        """The report, when the load has run its time."""
        if self.process.wait(timeout=None):
            raise LabError(f"the load generator failed:\n{self.process.log}")
        report: Json = json.loads(self.process.log.splitlines()[-1])
        return report

    def stop(self) -> Json:
        """The report, when the pages under way have ended."""
        wait_until(lambda: self.process.log, "the load to start")
        self.process.signal(signal.SIGTERM)
        return self.wait()

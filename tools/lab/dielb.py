"""dielbd on a lab host, with a pin directory and a control socket of its own."""

import json
import re
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, Self

from .host import Host
from .process import PATIENCE, LabError, Process, Word, program, wait_until

Config = Mapping[str, Any] | str
Json = dict[str, Any]

POLL = 0.05 * PATIENCE  # Under emulation, asking takes time from what is awaited.
SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|: runtime error: ")
SAMPLE = re.compile(r"^(\w+)(?:\{(.*)\})? (\S+)$", re.MULTILINE)
LABEL = re.compile(r'(\w+)=("(?:[^"\\]|\\.)*")')


def _refuse_sanitizer_report(output: str) -> None:
    if SANITIZER_REPORT.search(output):
        raise LabError(f"a sanitizer found a fault:\n{output}")


class Dielb:
    """`with Dielb(...)` starts and stops the daemon; its programs go when the lab does."""

    def __init__(self, host: Host, config: Config, *, name: str = "dielb") -> None:
        self.host = host
        self.dir = host.dir / name
        self.config_path = self.dir / "dielb.yaml"
        self.socket_path = self.dir / "control.sock"
        self.log_path = self.dir / "dielbd.log"
        # Mounted in the host alone: from outside, look at host.path(pin_dir).
        self.pin_dir = self.dir / "bpffs" / "dielb"
        self._process: Process | None = None
        self.pin_dir.parent.mkdir(parents=True)
        self.log_path.touch()
        host.run("mount", "-n", "-t", "bpf", "bpf", self.pin_dir.parent)
        self.configure(config)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def process(self) -> Process:
        if self._process is None:
            raise LabError("dielbd has not been started")
        return self._process

    @property
    def log(self) -> str:
        """What every daemon started so far has written."""
        return self.log_path.read_text(errors="replace")

    def configure(self, config: Config) -> None:
        """Writes the file and no more. A mapping is written as JSON, which is YAML."""
        if not isinstance(config, str):
            config = json.dumps(config, indent=2, ensure_ascii=False) + "\n"
        self.config_path.write_text(config)

    def argv(self, *options: Word) -> list[Word]:
        places = ("--socket", str(self.socket_path), "--pin-dir", str(self.pin_dir))
        return [program("dielbd"), "--config", self.config_path, *places, *options]

    def start(self, *, wait: bool = True, launcher: Sequence[Word] = ()) -> Self:
        """Returns when the daemon answers; see also wait_healthy."""
        self._process = self.host.spawn(*launcher, *self.argv(), log_path=self.log_path)
        if wait:
            self._process.wait_ready(
                lambda: self.ctl("status", check=False).returncode == 0, "dielbd to answer"
            )
        return self

    def stop(self) -> None:
        """SIGTERM, after which the daemon must end well. Forwarding goes on."""
        status = self.process.stop() if self._process and self._process.running else 0
        _refuse_sanitizer_report(self.log)
        if status:
            raise LabError(f"dielbd stopped with exit status {status}:\n{self.log}")

    def kill(self) -> None:
        self.process.kill()
        _refuse_sanitizer_report(self.log)

    def restart(self) -> None:
        self.stop()
        self.start()

    def reload(
        self, config: Config | None = None, *, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        if config is not None:
            self.configure(config)
        return self.ctl("reload", check=check)

    def unload(self) -> None:
        self.stop()
        self.run("--unload")

    def run(self, *options: Word, check: bool = True) -> subprocess.CompletedProcess[str]:
        """Runs dielbd to its end: for --check, or for a start that should fail."""
        return self._run(self.argv(*options), check)

    def ctl_argv(self, *words: Word) -> list[Word]:
        return [program("dielbctl"), "--socket", self.socket_path, *words]

    def ctl(self, *words: Word, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self._run(self.ctl_argv(*words), check)

    def _run(self, argv: Sequence[Word], check: bool) -> subprocess.CompletedProcess[str]:
        result = self.host.run(*argv, check=check)
        _refuse_sanitizer_report(result.stderr)
        return result

    def status(self) -> Json:
        status: Json = json.loads(self.ctl("status", "--json").stdout)
        return status

    def dies(self, service: str | None = None) -> dict[str, Json]:
        """The status of each die of a service (by default the first), removed or not, by name."""
        found = next(s for s in self.status()["services"] if service in (None, s["name"]))
        listed = {die["name"]: die for die in found["dies"]}
        return listed | {d["name"]: d for d in found["removed_dies"] if d["name"] not in listed}

    def total(self, key: str, service: str | None = None) -> int:
        """A status figure summed over a service's dies: total("pending")."""
        return sum(die[key] for die in self.dies(service).values())

    def wait_healthy(self) -> None:
        """Until every service has dies, and all of them are healthy."""

        def healthy() -> bool:
            services = self.status()["services"]
            return all(s["dies"] and all(die["healthy"] for die in s["dies"]) for s in services)

        try:
            wait_until(healthy, "every die to be healthy")
        except LabError as error:
            raise LabError(f"{error}\n{self.ctl('status').stdout}{self.log}") from None

    def wait_state(self, die: str, state: str) -> Json:
        """Gives the status of that die of the first service."""
        what = f"die {die} to be {state}"
        wait_until(lambda: bool(self.dies()[die]["state"] == state), what, interval=POLL)
        return self.dies()[die]

    def metrics(self) -> str:
        return self.ctl("metrics").stdout

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the metric's samples that have these labels; there must be one."""
        values = [
            float(value)
            for found, text, value in SAMPLE.findall(self.metrics())
            if found == name
            and labels.items() <= {k: json.loads(v) for k, v in LABEL.findall(text)}.items()
        ]
        if not values:
            raise LabError(f"no sample of {name} has the labels {labels}")
        return sum(values)

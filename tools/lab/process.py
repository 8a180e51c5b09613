"""Programs that a lab runs, and waiting for what they do."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

CHECKOUT = Path(__file__).resolve().parents[2]
# Every time limit is multiplied by this: an emulated machine needs 10 or so.
PATIENCE = float(os.environ.get("DIELB_LAB_PATIENCE", "1"))

Word = str | int | float | Path
T = TypeVar("T")


class LabError(Exception):
    """A command failed, or something awaited did not happen."""


def program(name: str) -> Path:
    """One of the project's programs, from $DIELB_BUILD/bin."""
    path = Path(os.environ.get("DIELB_BUILD", CHECKOUT / "build")).resolve() / "bin" / name
    if not path.exists():
        raise LabError(f"{path} is missing: build with -DDIELB_TESTS=ON, or set DIELB_BUILD")
    return path


def run(*argv: Word, check: bool = True) -> subprocess.CompletedProcess[str]:
    """Runs a command on the machine itself; see Host.run for a lab's hosts."""
    words = list(map(str, argv))
    result = subprocess.run(words, capture_output=True, text=True, check=False)
    if check and result.returncode:
        raise LabError(
            f"`{' '.join(words)}` gave exit status {result.returncode}:\n"
            f"{result.stdout}{result.stderr}"
        )
    return result


def wait_until(
    condition: Callable[[], T | None],
    what: str = "the condition",
    timeout: float = 20,
    interval: float = 0.05,
) -> T:
    """Polls until `condition` gives something true, and returns that."""
    deadline = time.monotonic() + timeout * PATIENCE
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise LabError(f"waited {timeout * PATIENCE:g} s in vain for {what}")
        time.sleep(interval)
    return result


class Process:
    """A background program. Both of its output streams are added to the file `log_path`."""

    def __init__(self, argv: Sequence[str], log_path: Path, env: Mapping[str, str]) -> None:
        self.log_path = log_path
        with log_path.open("ab") as log:
            # A session of its own keeps the terminal's Ctrl-C away: the lab ends it, in order.
            self._child = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=env,
                start_new_session=True,
            )
        self.pid = self._child.pid

    @property
    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def signal(self, number: int, *, children: bool = False) -> None:
        if self.running:
            (os.killpg if children else os.kill)(self.pid, number)

    def wait(self, timeout: float | None = 60) -> int:
        """The exit status, or minus the signal that ended it."""
        return self._child.wait(timeout and timeout * PATIENCE)

    def stop(self) -> int:
        self.signal(signal.SIGTERM)
        self.signal(signal.SIGCONT, children=True)
        return self.wait()

    def kill(self) -> int:
        self.signal(signal.SIGKILL, children=True)
        return self.wait()

    def wait_ready(self, condition: Callable[[], object], what: str) -> None:
        """Like wait_until, but fails at once, with the log, if the program ends."""
        wait_until(lambda: not self.running or condition(), what)
        if not self.running:
            raise LabError(f"exit status {self.wait()} while waiting for {what}:\n{self.log}")

"""CPU quotas and cpusets, on either version of cgroups."""

from collections.abc import Callable
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
# Short, so that a limited program is evenly slow and does not stall in bursts.
PERIOD_US = 4000
LEAST_QUOTA_US = 1000


def parse_cpus(text: str) -> set[int]:
    """The CPUs of a list such as "0-3,8"."""
    ranges = [part.split("-") for part in text.split(",")]
    return {cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)}


class Cgroup:
    """Made by Lab.cgroup; pass it to Host.run or Host.spawn."""

    def __init__(
        self, name: str, cpus: str | None, nodes: str | None, on_create: Callable[[Path], None]
    ) -> None:
        self._name = name
        self._unified = (ROOT / "cgroup.controllers").exists()
        controllers = ["cpu"] if cpus is None else ["cpu", "cpuset"]
        if self._unified:
            enable = " ".join(f"+{controller}" for controller in controllers)
            (ROOT / "cgroup.subtree_control").write_text(enable)
        self.folders = {self._folder(controller) for controller in [*controllers, "cpuacct"]}
        for folder in self.folders:
            on_create(folder)
            folder.mkdir()
        if cpus is not None:
            self._file("cpuset.cpus").write_text(cpus)
            if nodes is None and not self._unified:
                nodes = (ROOT / "cpuset/cpuset.mems").read_text()
            if nodes is not None:
                self._file("cpuset.mems").write_text(nodes)

    def _folder(self, controller: str) -> Path:
        return (ROOT if self._unified else ROOT / controller).resolve() / self._name

    def _file(self, name: str) -> Path:
        return self._folder(name.partition(".")[0]) / name

    def set_quota(self, cores: float) -> None:
        """Limits the CPU time of all members together: 0.25 is a quarter of a core."""
        quota = max(LEAST_QUOTA_US, round(cores * PERIOD_US))
        period = round(quota / cores)
        if self._unified:
            self._file("cpu.max").write_text(f"{quota} {period}")
        else:
            self._file("cpu.cfs_period_us").write_text(str(period))
            self._file("cpu.cfs_quota_us").write_text(str(quota))

    def cpu_seconds(self) -> float:
        if self._unified:
            words = self._file("cpu.stat").read_text().split()
            return int(words[words.index("usage_usec") + 1]) / 1e6
        return int(self._file("cpuacct.usage").read_text()) / 1e9

    def launcher(self) -> list[str]:
        """Words that, put before a command, make it start as a member."""
        joins = "".join(f"echo $$ >{folder}/cgroup.procs && " for folder in self.folders)
        return ["sh", "-c", joins + 'exec "$@"', "sh"]

"""A host: a network namespace, with a mount namespace in which /sys shows its interfaces."""

import contextlib
import ctypes
import http.client
import os
import socket
import subprocess
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from email.message import Message
from pathlib import Path

from .cgroup import Cgroup
from .process import PATIENCE, LabError, Process, T, Word

Socket = socket.socket
CLONE_NEWNET = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)

# The namespaces have no name anywhere, and last only as long as this script and their programs.
# A fresh /sys hides the machine's bpffs too; its cgroups are carried over.
HOLDER = """
set -e
mount -n -t sysfs sysfs "$1"
mount -n --rbind /sys/fs/cgroup "$1/fs/cgroup" || true
mount -n --rbind "$1" /sys
umount -n -l "$1"
ip link set lo up
cd /proc/sys/net
for scope in all default; do
    echo 0 >ipv6/conf/$scope/accept_dad
    echo 0 >ipv6/conf/$scope/forwarding
    echo 0 >ipv4/conf/$scope/forwarding
    echo 0 >ipv4/conf/$scope/rp_filter
done
cd "$OLDPWD"
echo ready
exec cat
"""


def endpoint(address: str, port: int) -> str:
    """ADDRESS:PORT, with brackets around an IPv6 address."""
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def _environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Without proxy settings, which would send a lab's clients astray."""
    kept = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
    return {**kept, "PATH": f"{kept.get('PATH', os.defpath)}:/usr/sbin:/sbin", **(extra or {})}


def _enter(namespace: int) -> None:
    if LIBC.setns(namespace, CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


@dataclass
class Reply:
    status: int
    headers: Message
    body: bytes


class Host:
    """Made by Lab.host. Hosts share the machine's files; `dir` is for this one's own."""

    def __init__(self, name: str, directory: Path) -> None:
        self.name = name
        self.dir = directory
        self.processes: list[Process] = []
        # The first address of each family that the host was given.
        self.address4 = self.address6 = ""
        scratch = directory / ".sys"
        scratch.mkdir(parents=True)
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "sh", "-c", HOLDER, "sh", scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_environment(),
            start_new_session=True,
        )
        if not (self._holder.stdout and self._holder.stdout.readline()):
            raise LabError(f"cannot make the namespaces of host {name}")
        self.pid = self._holder.pid  # as in `ip link set DEVICE netns PID`
        self.namespace = os.open(f"/proc/{self.pid}/ns/net", os.O_RDONLY)

    def close(self) -> None:
        for process in self.processes:
            process.kill()
        self._holder.kill()
        self._holder.communicate()
        os.close(self.namespace)

    def path(self, path: str | Path) -> Path:
        """How to reach, from outside, a file of the host's own mounts (/sys, a bpffs)."""
        return Path(f"/proc/{self.pid}/root{path}")

    def command(self, *argv: Word, cgroup: Cgroup | None = None) -> list[str]:
        """The words that run `argv` in this host. The program keeps the process ID they get."""
        enter = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--root", "--wd", "--"]
        return [*(cgroup.launcher() if cgroup else []), *enter, *map(str, argv)]

    def run(
        self,
        *argv: Word,
        check: bool = True,
        stdin: str = "",
        timeout: float = 60,
        env: Mapping[str, str] | None = None,
        cgroup: Cgroup | None = None,
    ) -> subprocess.CompletedProcess[str]:
        result = subprocess.run(
            self.command(*argv, cgroup=cgroup),
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout * PATIENCE,
            env=_environment(env),
            check=False,
        )
        if check and result.returncode:
            raise LabError(
                f"{self.name}: `{' '.join(map(str, argv))}` gave exit status "
                f"{result.returncode}:\n{result.stdout}{result.stderr}"
            )
        return result

    def spawn(
        self,
        *argv: Word,
        env: Mapping[str, str] | None = None,
        cgroup: Cgroup | None = None,
        log_path: Path | None = None,
    ) -> Process:
        log_path = log_path or self.dir / f"{Path(str(argv[0])).name}-{len(self.processes)}.log"
        process = Process(self.command(*argv, cgroup=cgroup), log_path, _environment(env))
        self.processes.append(process)
        return process

    def ip(self, *commands: str) -> str:
        """Runs `ip` commands in one batch: ip("link set eth0 mtu 1400", "route add ...")."""
        return self.run("ip", "-batch", "-", stdin="\n".join(commands) + "\n").stdout

    def add_addresses(self, device: str, *prefixes: str) -> None:
        self.ip(*(f"address add {p} dev {device}{' nodad' * (':' in p)}" for p in prefixes))
        for address in (prefix.partition("/")[0] for prefix in prefixes):
            if ":" in address:
                self.address6 = self.address6 or address
            else:
                self.address4 = self.address4 or address

    def sysctl(self, settings: Mapping[str, Word]) -> None:
        """Keys are those under `net.`, which belong to the host alone."""
        with self.entered():
            for key, value in settings.items():
                if not key.startswith("net."):
                    raise LabError(f"{key} is a setting of the whole machine")
                Path("/proc/sys", key.replace(".", "/")).write_text(str(value))

    def forward(self) -> None:
        self.sysctl({"net.ipv4.ip_forward": 1, "net.ipv6.conf.all.forwarding": 1})

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Moves this thread to the host's network. Sockets made meanwhile stay there."""
        home = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        try:
            _enter(self.namespace)
            yield
        finally:
            _enter(home)
            os.close(home)

    def call(self, function: Callable[..., T], *args: object, **keywords: object) -> T:
        with self.entered():
            return function(*args, **keywords)

    def socket(
        self, family: int = socket.AF_INET, kind: int = socket.SOCK_STREAM, protocol: int = 0
    ) -> Socket:
        return self.call(Socket, family, kind, protocol)

    def connect(
        self,
        address: str,
        port: int = 80,
        *,
        timeout: float = 10,
        source: tuple[str, int] | None = None,
    ) -> Socket:
        return self.call(socket.create_connection, (address, port), timeout * PATIENCE, source)

    def get(self, address: str, port: int = 80, path: str = "/", *, timeout: float = 10) -> Reply:
        """One HTTP request, on a connection of its own."""
        with contextlib.closing(http.client.HTTPConnection(address, port)) as connection:
            connection.sock = self.connect(address, port, timeout=timeout)
            connection.request("GET", path)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def listeners(self, port: int) -> int:
        """How many TCP sockets listen on the port."""
        return len(self.run("ss", "-Hltn", f"sport = :{port}").stdout.splitlines())

    def counters(self) -> dict[str, int]:
        """The kernel's protocol counters, named as nstat names them: TcpInCsumErrors."""
        folder = Path(f"/proc/{self.pid}/net")
        rows = [
            line.split()
            for name in ("snmp", "netstat")
            for line in (folder / name).read_text().splitlines()
        ]
        counters = {
            names[0].rstrip(":") + name: int(value)
            for names, values in zip(rows[::2], rows[1::2], strict=True)
            for name, value in zip(names[1:], values[1:], strict=True)
        }
        words = (folder / "snmp6").read_text().split()
        return counters | dict(zip(words[::2], map(int, words[1::2]), strict=True))

    def checksum_errors(self) -> int:
        return sum(count for name, count in self.counters().items() if "InCsumErrors" in name)

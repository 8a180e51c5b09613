"""A lab: hosts, the links between them, and the promise that all of it goes away."""

import itertools
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Self

from .cgroup import Cgroup
from .host import Host
from .process import LabError

HERE = Path(__file__).resolve().parent
PYTHON = (sys.executable, "-I", "-S")


def _interrupt_on_sigterm() -> None:
    """So that SIGTERM unwinds like Ctrl-C, and the lab is gone before its owner is."""
    in_main = threading.current_thread() is threading.main_thread()
    if in_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, signal.default_int_handler)


class Lab:
    """Use it in a `with` statement. Any number of labs may run at once, with equal addresses."""

    def __init__(self) -> None:
        if os.geteuid() != 0:
            raise LabError("a lab makes network namespaces, which needs root")
        _interrupt_on_sigterm()
        self.hosts: dict[str, Host] = {}
        self._serial = itertools.count()
        self.dir = Path(tempfile.mkdtemp(prefix="dielb-lab-"))
        self.dir.chmod(0o755)  # Servers read their files after dropping privilege.
        self._channel, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with far_end:
            self._janitor = subprocess.Popen(
                [*PYTHON, HERE / "janitor.py", str(os.getpid()), self.dir],
                stdin=far_end.fileno(),
                start_new_session=True,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._channel:
            self._channel.shutdown(socket.SHUT_WR)
        status = self._janitor.wait()
        for host in self.hosts.values():
            host.close()
        if status:
            raise LabError(f"could not remove the lab in {self.dir}")

    def host(self, name: str) -> Host:
        host = self.hosts[name] = Host(name, self.dir / name)
        socket.send_fds(self._channel, [b"namespace"], [host.namespace])
        return host

    def switch(self, name: str = "switch") -> Host:
        """A host with the bridge br0; see `plug`."""
        switch = self.host(name)
        switch.ip("link add br0 up type bridge mcast_snooping 0")
        return switch

    def plug(self, host: Host, device: str, switch: Host, *, mtu: int = 1500) -> str:
        """Gives `host` a device on the switch's segment, and returns the switch's port."""
        port = f"port{next(self._serial)}"
        self.link(host, device, switch, port, mtu=mtu)
        switch.ip(f"link set {port} master br0")
        return port

    def link(
        self,
        a: Host,
        a_device: str,
        b: Host,
        b_device: str,
        *,
        mtu: int = 1500,
        delay: float = 0,
        queues: int = 1,
    ) -> None:
        """A veth pair. `delay` is in seconds, each way."""
        if delay:
            wire = self._slow_wire(delay, mtu)
            for side, (host, device) in enumerate([(a, a_device), (b, b_device)]):
                self.link(host, device, wire, f"end{side}", mtu=mtu, queues=queues)
                wire.ip(f"link set end{side} master br{side}")
            return
        shape = f"mtu {mtu} numtxqueues {queues} numrxqueues {queues}"
        a.ip(f"link add {a_device} {shape} type veth peer name {b_device} {shape} netns {b.pid}")
        for host, device in [(a, a_device), (b, b_device)]:
            # A veth takes XDP frames only with GRO on, and XDP needs checksums filled in.
            host.run("ethtool", "-K", device, "gro", "on", "tx", "off")
            host.ip(f"link set {device} up")

    def _slow_wire(self, delay: float, mtu: int) -> Host:
        wire = self.host(f"wire{next(self._serial)}")
        for side in range(2):
            wire.ip(
                f"link add br{side} up type bridge mcast_snooping 0",
                f"tuntap add tap{side} mode tap",
                f"link set tap{side} mtu {mtu} txqueuelen 10000 master br{side} up",
            )
        relay = wire.spawn(*PYTHON, HERE / "delay.py", "tap0", "tap1", delay)
        relay.wait_ready(lambda: "NO-CARRIER" not in wire.ip("link show type tun"), "the relay")
        return wire

    def cgroup(
        self, *, quota: float | None = None, cpus: str | None = None, nodes: str | None = None
    ) -> Cgroup:
        """`quota` is in cores. `cpus`, and with it `nodes`, are lists such as "0-3,8"."""

        def remember(folder: Path) -> None:
            self._channel.send(bytes(folder))

        cgroup = Cgroup(f"{self.dir.name}-{next(self._serial)}", cpus, nodes, remember)
        if quota is not None:
            cgroup.set_quota(quota)
        return cgroup

    def checksum_errors(self) -> int:
        return sum(host.checksum_errors() for host in self.hosts.values())

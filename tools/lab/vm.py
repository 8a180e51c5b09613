"""Runs a command as root in a virtual machine with Debian's stock kernel and four NUMA nodes.

    python3 -m tools.lab.vm [--systemd] -- COMMAND...

The guest sees this machine's files; what it writes is discarded, except under /run/vm. Node N has
CPUs 2N and 2N+1. eth0 has eight queues, is on node 2, and leads to a private network namespace.
The machine shows function, not speed.
"""

import argparse
import itertools
import json
import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Sequence
from pathlib import Path

from . import vm_image
from .process import CHECKOUT

BUILD = Path(os.environ.get("DIELB_BUILD", CHECKOUT / "build")).resolve()
EXCHANGE = Path("/run/vm")
DEFAULT_KERNEL = os.environ.get("DIELB_VM_KERNEL", "linux-image-amd64")
DISTANCES = [[10, 16, 22, 28], [16, 10, 16, 22], [22, 16, 10, 12], [28, 22, 12, 10]]
NODE_MEGABYTES = 768
QUEUES = 8
NIC_NODE = 2
GUEST_V4, GUEST_V6 = "192.0.2.10", "2001:db8::10"
OUTSIDE_V4, OUTSIDE_V6 = "192.0.2.1", "2001:db8::1"

_QEMU = "qemu-system-x86_64"
_MARK = "dielb.vm"
_NETWORK = f"""
ip link set lo up
ip tuntap add tap0 mode tap multi_queue vnet_hdr
ip address add {OUTSIDE_V4}/24 dev tap0
ip address add {OUTSIDE_V6}/64 dev tap0 nodad
ip link set tap0 up
exec "$@"
"""


def unavailable() -> str | None:
    """Why this machine cannot run the virtual one, if it cannot."""
    if os.geteuid() or platform.machine() != "x86_64" or not Path("/dev/net/tun").exists():
        return "the virtual machine needs root, an x86-64 host and /dev/net/tun"
    missing = [name for name in (_QEMU, "busybox", "depmod", "apt-get") if not shutil.which(name)]
    return f"the virtual machine needs {', '.join(missing)}" if missing else None


def inside() -> bool:
    return _MARK in Path("/proc/cmdline").read_text().split()


def outside(*command: str, timeout: float = 60) -> subprocess.CompletedProcess[str]:
    """From the guest: runs a command in the network namespace at the far end of eth0."""
    call = EXCHANGE / uuid.uuid4().hex
    _publish(call.with_suffix(".request"), {"command": command, "timeout": timeout})
    while not call.with_suffix(".reply").exists():
        time.sleep(0.05)
    return subprocess.CompletedProcess(command, *json.loads(call.with_suffix(".reply").read_text()))


def _publish(path: Path, value: object) -> None:
    path.with_suffix(".part").write_text(json.dumps(value))
    path.with_suffix(".part").rename(path)


def _answer_requests(exchange: Path, namespace_of: int) -> None:
    for path in exchange.glob("*.request"):
        request = json.loads(path.read_text())
        path.unlink()
        done = subprocess.run(
            ["nsenter", f"--net=/proc/{namespace_of}/ns/net"]
            + ["timeout", "--kill-after=1", str(request["timeout"]), *request["command"]],
            capture_output=True, text=True, errors="replace", cwd=CHECKOUT, check=False,
        )  # fmt: skip
        _publish(path.with_suffix(".reply"), [done.returncode, done.stdout, done.stderr])


def _job(command: Sequence[str]) -> str:
    environment = [
        "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "HOME=/root",
        "LANG=C.UTF-8",
        "PYTHONUNBUFFERED=1",
        "DIELB_LAB_PATIENCE=10",
        f"DIELB_BUILD={BUILD}",
    ]
    return f"""
cd {shlex.quote(str(CHECKOUT))}
env -i {shlex.join([*environment, *command])} </dev/null >>{EXCHANGE}/out 2>>{EXCHANGE}/err
echo $? >{EXCHANGE}/status
exec busybox reboot -nf
"""


def _hardware() -> list[str]:
    nodes = range(len(DISTANCES))
    # Some sandboxes have a /dev/kvm without the processor support that a stock guest needs.
    assisted = re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())
    options = [
        *(["-accel kvm"] if assisted and os.access("/dev/kvm", os.W_OK) else []),
        "-accel tcg -machine q35 -cpu Westmere -nodefaults -display none -no-reboot",
        f"-smp sockets={len(nodes)},cores=2,threads=1 -m {len(nodes) * NODE_MEGABYTES}",
        *(f"-object memory-backend-ram,id=m{n},size={NODE_MEGABYTES}M" for n in nodes),
        *(f"-numa node,nodeid={n},cpus={2 * n}-{2 * n + 1},memdev=m{n}" for n in nodes),
        *(
            f"-numa dist,src={a},dst={b},val={DISTANCES[a][b]}"
            for a, b in itertools.combinations(nodes, 2)
        ),
        f"-device pxb-pcie,id=bridge,bus=pcie.0,bus_nr=128,numa_node={NIC_NODE}",
        "-device pcie-root-port,id=riser,bus=bridge,chassis=1",
        f"-netdev tap,id=net,ifname=tap0,script=no,downscript=no,queues={QUEUES}",
        f"-device virtio-net-pci,netdev=net,bus=riser,romfile=,mq=on,vectors={2 * QUEUES + 2}",
        "-fsdev local,id=host,path=/,readonly=on,security_model=none,multidevs=remap",
        "-device virtio-9p-pci,fsdev=host,mount_tag=host,bus=pcie.0",
        "-fsdev local,id=exchange,path=.,security_model=none",
        "-device virtio-9p-pci,fsdev=exchange,mount_tag=exchange,bus=pcie.0",
        "-serial file:console -initrd initramfs",
    ]
    return " ".join(options).split()


def _attend(machine: subprocess.Popen[bytes], exchange: Path, timeout: float) -> None:
    """Copies the guest's output and serves its requests until it ends or the time is up."""
    deadline = time.monotonic() + timeout
    with (exchange / "out").open("rb") as out, (exchange / "err").open("rb") as err:
        while time.monotonic() < deadline:
            ended = machine.poll() is not None
            for source, sink in (out, sys.stdout), (err, sys.stderr):
                sink.buffer.write(source.read())
                sink.flush()
            if ended:
                return
            _answer_requests(exchange, machine.pid)
            time.sleep(0.05)


def run(
    command: Sequence[str],
    exchange: Path,
    *,
    systemd: bool = False,
    package: str = DEFAULT_KERNEL,
    timeout: float = 900,
) -> int:
    """Returns the command's exit status. `exchange`, an empty folder, is the guest's /run/vm."""
    kernel = vm_image.fetch_kernel(package, BUILD / "vm")
    vm_image.write_initramfs(kernel, exchange / "initramfs")
    (exchange / "job").write_text(_job(command))
    for name in ["out", "err", "console", "status"] + ["systemd"] * systemd:
        (exchange / name).touch()
    boot = f"console=ttyS0 quiet panic=-1 mitigations=off no_timer_check {_MARK}"
    with subprocess.Popen(
        ["setpriv", "--pdeathsig=KILL", "unshare", "--net", "sh", "-ec", _NETWORK, "sh", _QEMU]
        + [*_hardware(), "-kernel", str(kernel.image), "-append", boot],
        stdin=subprocess.DEVNULL,
        cwd=exchange,
    ) as machine:
        try:
            _attend(machine, exchange, timeout)
            cause = "stopped early" if machine.poll() is not None else f"ran for {timeout:g} s"
        finally:
            machine.kill()
    if status := (exchange / "status").read_text():
        return int(status)
    console = (exchange / "console").read_text(errors="replace")
    raise RuntimeError(f"the virtual machine {cause}; its console ends:\n{console[-4000:]}")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, prog="tools.lab.vm"
    )
    parser.add_argument("--systemd", action="store_true", help="boot systemd as process 1")
    parser.add_argument("--kernel", default=DEFAULT_KERNEL, metavar="PACKAGE")
    parser.add_argument("--timeout", type=float, default=900, metavar="SECONDS")
    parser.add_argument("command", nargs="+")
    given = parser.parse_args()
    if reason := unavailable():
        sys.exit(reason)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="dielb-vm-") as exchange:
        try:
            return run(
                given.command, Path(exchange),
                systemd=given.systemd, package=given.kernel, timeout=given.timeout,
            )  # fmt: skip
        except RuntimeError as error:
            sys.exit(str(error))
        except KeyboardInterrupt:
            return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())

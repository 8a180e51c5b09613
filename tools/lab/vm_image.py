"""Debian's stock kernel, and an initial RAM disk that boots it on this machine's files."""

import fcntl
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

BOOT_MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay", "virtio_net"]


@dataclass(frozen=True)
class Kernel:
    image: Path
    root: Path
    release: str


def _output(*command: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout


def _unpack(package: str, root: Path) -> None:
    if found := re.search(r"linux-image-\d\S+", _output("apt-cache", "depends", package)):
        package = found.group()
    with tempfile.TemporaryDirectory(dir=root.parent) as name:
        scratch = Path(name)
        _output("apt-get", "download", package, cwd=scratch)
        _output("dpkg-deb", "--extract", next(scratch.glob("*.deb")), scratch / "root")
        _output("depmod", "--basedir", scratch / "root", _kernel_in(scratch / "root").release)
        (scratch / "root").rename(root)


def _kernel_in(root: Path) -> Kernel:
    image = next(root.glob("boot/vmlinuz-*"))
    return Kernel(image, root, image.name.removeprefix("vmlinuz-"))


def fetch_kernel(package: str, cache: Path) -> Kernel:
    """Unpacks the package, or the image it depends on, once. Nothing is installed."""
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache / package).exists():
            _unpack(package, cache / package)
    return _kernel_in(cache / package)


def write_initramfs(kernel: Kernel, archive: Path) -> None:
    needed = _output(
        "modprobe", "--dirname", kernel.root, "--set-version", kernel.release,
        "--config", "/dev/null", "--show-depends", "--all", *BOOT_MODULES,
    )  # fmt: skip
    modules = dict.fromkeys(re.findall(r"^insmod (.+?) *$", needed, re.MULTILINE))
    with tempfile.TemporaryDirectory() as name, archive.open("wb") as output:
        tree = Path(name)
        shutil.copy("/bin/busybox", tree)
        shutil.copy(Path(__file__).with_name("vm_init.sh"), tree / "init")
        for order, module in enumerate(modules):
            shutil.copy(module, tree / f"{order:02}.module")
        (tree / "modules").symlink_to(f"/host{kernel.root}/lib/modules")
        names = "\n".join(path.name for path in tree.iterdir()).encode()
        subprocess.run(
            ["/bin/busybox", "cpio", "-o", "-H", "newc"],
            input=names, stdout=output, stderr=subprocess.DEVNULL, cwd=tree, check=True,
        )  # fmt: skip

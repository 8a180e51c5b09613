"""The Debian package's life under a real systemd, with traffic in nat and local mode."""

import collections
import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.system.serving import PATIENT_CHECK, Connection, all_stay
from tools.lab import CHECKOUT, FrontBox, Nginx, vm, wait_until

CONFIG = Path("/etc/dielb/dielb.yaml")
PINS = Path("/sys/fs/bpf/dielb")
NAT, LOCAL = ("198.51.100.10", 80), ("10.1.0.1", 8080)
# Two workers of another user, on dies 0 and 1.
WORKERS = """
user www-data; pid /run/workers.pid; worker_processes 2; worker_cpu_affinity 0001 0100;
events {}
http {
    access_log off; keepalive_timeout 1h;
    server { listen 8080 reuseport; add_header X-Die $pid; return 200; }
}
"""


def run(*argv, check=True):
    done = subprocess.run(argv, capture_output=True, text=True, check=False, cwd="/")
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done.stdout


def unit(name):
    return run("systemctl", "show", "--value", "--property", name, "dielb").strip()


def dpkg(*words):
    run("dpkg", "--no-triggers", *words)


def has_programs():
    filters = [run("tc", "filter", "show", "dev", "front", way) for way in ("ingress", "egress")]
    return "xdp" in run("ip", "link", "show", "front") or any(filters) or PINS.exists()


@pytest.fixture
def package():
    """Built outside, where there is speed, unless test_install.py has just done so."""
    folder = vm.BUILD / "package"
    sources = [vm.BUILD / "bin/dielbd", vm.BUILD / "bin/dielbctl", CHECKOUT / "tools/package"]
    script = """
        for built in "$0"/dielb_*.deb; do
            [ -f "$built" ] && [ -z "$(find "$@" -newer "$built")" ] && exec echo "$built"
        done
        exec tools/package/build "$0"
    """
    built = vm.outside("sh", "-c", script, str(folder), *map(str, sources), timeout=1200)
    assert built.returncode == 0, built.stderr
    run("cp", built.stdout.strip(), "/run/dielb.deb")
    # Container images forbid packages to start or stop services.
    Path("/usr/sbin/policy-rc.d").unlink(missing_ok=True)
    yield "/run/dielb.deb"
    print(run("journalctl", "--unit=dielb"))
    dpkg("--purge", "dielb")


@pytest.fixture
def net(lab):
    """A front box's network with the guest itself as the box, and no checkout in sight."""
    net = FrontBox(lab)
    for segment, device in enumerate(net.interfaces, 1):
        net.box.ip(f"link set {device} netns 1")
        run("ip", "address", "add", f"10.{segment}.0.1/24", "dev", device)
        run("ip", "link", "set", device, "up")
    forwarding = Path("/proc/sys/net/ipv4/ip_forward")
    forwarding.write_text("1")
    for die in net.dies:
        Nginx(die, die.name).start()
    (lab.dir / "workers.conf").write_text(WORKERS)
    run(
        "systemd-run",
        "--unit=workers",
        "--service-type=forking",
        "nginx",
        "-c",
        lab.dir / "workers.conf",
    )
    hidden = list(dict.fromkeys([vm.BUILD, CHECKOUT]))
    for folder in hidden:
        run("mount", "-t", "tmpfs", "empty", folder)
    yield net
    for folder in reversed(hidden):
        run("umount", folder)
    run("systemctl", "stop", "workers")
    forwarding.write_text("0")


def configure(net, **weights):
    check = PATIENT_CHECK | {"interval": "1s", "timeout": "1m"}
    common = {"policy": "round-robin", "slow-start": "0s", "check": check}
    dies = {d.name: {"targets": d.address4, "weight": weights.get(d.name, 1)} for d in net.dies}
    services = {
        "front": {"listen": "{}:{}".format(*NAT), "mode": "nat", "dies": dies, **common},
        "own": {"listen": "{}:{}".format(*LOCAL), "mode": "local", "dies": "auto", **common},
    }
    top = {"interfaces": net.interfaces, "max-flows": 10000, "metrics": "10.1.0.1:977"}
    CONFIG.write_text(json.dumps(top | {"services": services}))


def hold(net, address, count=8):
    return [Connection(net.client.connect(*address)) for _ in range(count)]


def split(connections):
    return sorted(collections.Counter(connection.die for connection in connections).values())


def dies():
    services = json.loads(run("dielbctl", "status", "--json"))["services"]
    return [die for service in services for die in service["dies"]]


def wait_up():
    wait_until(lambda: [die["state"] for die in dies()] == ["up"] * 4, "four dies")


def test_install_serve_reload_upgrade_stop_and_remove(package, net):
    earlier = hold(net, LOCAL)
    dpkg("--install", package)
    assert (unit("ActiveState"), unit("UnitFileState")) == ("inactive", "disabled")
    assert not has_programs() and all_stay(earlier)
    units = [
        line for line in run("dpkg", "--listfiles", "dielb").split() if "systemd/system/" in line
    ]
    run("systemd-analyze", "verify", "--man=no", *units)

    configure(net)
    run("systemctl", "start", "dielb")
    wait_up()
    front, local = hold(net, NAT), hold(net, LOCAL)
    assert split(front) == split(local) == [4, 4]
    assert [die["connections"] for die in dies()] == [4] * 4
    assert b"dielb_die_up{" in net.client.get("10.1.0.1", 977, "/metrics").body
    member = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--groups=dielb"]
    assert run(*member, "dielbctl", "names").split() == ["front", "own"]
    assert not run(*member[:3], "--clear-groups", "dielbctl", "names", check=False)

    configure(net, **{"0": 0})
    run("systemctl", "reload", "dielb")
    assert {connection.die for connection in hold(net, NAT)} == {"1"}
    CONFIG.write_text("interfaces: front\nservces: {}\n")
    run("systemctl", "reload", "dielb", check=False)
    wait_until(lambda: "reload failed" in run("journalctl", "--unit=dielb", "--priority=err"))
    configure(net)
    fed = unit("WatchdogTimestampMonotonic")
    wait_until(lambda: unit("WatchdogTimestampMonotonic") != fed, "the watchdog to be fed")
    assert unit("NRestarts") == "0"

    old = unit("MainPID")
    with subprocess.Popen(["dpkg", "--no-triggers", "--install", package], cwd="/") as upgrade:
        while upgrade.poll() is None:
            assert all_stay(front + local)
    assert upgrade.returncode == 0
    wait_until(lambda: unit("MainPID") != old and unit("ActiveState") == "active", "the restart")
    assert os.readlink(f"/proc/{unit('MainPID')}/exe") == "/usr/sbin/dielbd"
    wait_up()
    assert all_stay(earlier + front + local) and split(hold(net, NAT)) == [4, 4]

    run("systemctl", "stop", "dielb")
    assert unit("Result") == "success"
    assert all_stay(front + local) and split(hold(net, NAT)) == split(hold(net, LOCAL)) == [4, 4]

    run("systemctl", "start", "dielb")
    dpkg("--remove", "dielb")
    assert unit("ActiveState") == "inactive" and not has_programs()
    assert all_stay(earlier + local)

"""dielb-die@.service and the units that docs/placement.md shows, under a real systemd."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tools.lab import CHECKOUT, program, run, wait_until

UNITS = Path("/etc/systemd/system")


@pytest.fixture(scope="module", autouse=True)
def installed():
    manual = (CHECKOUT / "docs/placement.md").read_text()
    units = dict(re.findall(rf"```ini\n# {UNITS}/(\S+)\n(.*?)```", manual, re.DOTALL))
    units["dielb-die@.service"] = (CHECKOUT / "tools/package/dielb-die@.service").read_text()
    for name, text in units.items():
        (UNITS / name).write_text(text)
    link = Path("/usr/local/sbin/dielbctl")
    link.symlink_to(program("dielbctl"))
    run("systemctl", "daemon-reload")
    yield
    for path in link, *(UNITS / name for name in units):
        path.unlink()


def test_workers_that_pin_themselves_stay_on_the_die():
    if not shutil.which("nginx"):
        pytest.skip("needs nginx")
    Path("/etc/nginx/die2.conf").write_text(
        "pid /run/die2.pid; worker_processes 8; worker_cpu_affinity auto; events {}"
    )
    run("systemctl", "start", "nginx-die@2")
    try:
        members = Path(
            "/sys/fs/cgroup/dielb.slice/dielb-die2.slice/nginx-die@2.service/cgroup.procs"
        )

        def workers():
            folders = [Path("/proc", pid) for pid in members.read_text().split()]
            ready = [f for f in folders if "worker" in (f / "cmdline").read_text()]
            return len(ready) == 8 and ready

        for worker in wait_until(workers, "eight workers"):
            status = (worker / "status").read_text()
            assert re.search(r"Cpus_allowed_list:\t(4|5|4-5)\n", status)
            assert "Mems_allowed_list:\t2\n" in status
    finally:
        run("systemctl", "stop", "nginx-die@2")


def test_no_instance_starts_on_a_die_that_is_not_there():
    assert run("systemctl", "start", "nginx-die@9", check=False).returncode
    wait_until(lambda: "there is no die 9" in run("journalctl", "-t", "dielbctl").stdout)


def test_the_boot_unit_tunes_and_reverts():
    def plan():
        return json.loads(run("dielbctl", "tune", "--json").stdout)

    config = Path("/etc/dielb/dielb.yaml")
    config.parent.mkdir(exist_ok=True)
    config.write_text(
        "interfaces: eth0\nservices: {web: {listen: '192.0.2.10:80', mode: local, dies: auto}}\n"
    )
    try:
        before = plan()
        assert before["differing"]
        run("systemctl", "start", "dielb-tune")
        assert not plan()["differing"]
        run("systemctl", "stop", "dielb-tune")
        assert plan() == before
    finally:
        config.unlink()

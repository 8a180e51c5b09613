"""topology, run, tune and profile on four NUMA nodes, with a multi-queue NIC on node 2."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tools.lab import program, run, vm

DIES = ["0-1", "2-3", "4-5", "6-7"]


def ctl(*words, launcher=(), check=True):
    return run(*launcher, program("dielbctl"), *words, check=check)


def ctl_json(*words, **keywords):
    return json.loads(ctl(*words, "--json", **keywords).stdout)


def test_topology_shows_nodes_distances_and_the_nic():
    topology = ctl_json("topology")
    assert topology["dies"] == [
        {"index": n, "cpus": cpus, "nodes": [n], "nics": ["eth0"] * (n == vm.NIC_NODE)}
        for n, cpus in enumerate(DIES)
    ]
    assert [node["distances"] for node in topology["nodes"]] == vm.DISTANCES


def test_a_cpuset_changes_no_numbering_and_bounds_run(lab):
    inside = lab.cgroup(cpus="5-7", nodes="2").launcher()
    assert ctl_json("topology", launcher=inside) == ctl_json("topology")
    show = ["sh", "-c", "echo $DIELB_DIE $DIELB_CPUS $DIELB_CPU_COUNT"]
    assert ctl("run", "--die", 2, "--", *show, launcher=inside).stdout == "2 5 1\n"
    for die, cause in (0, "none of die 0's CPUs"), (3, "none of die 3's memory"):
        refused = ctl("run", "--die", die, "--", "true", launcher=inside, check=False)
        assert refused.returncode == 1
        assert cause in refused.stderr


def test_an_offline_cpu_is_left_out():
    online = Path("/sys/devices/system/cpu/cpu2/online")
    online.write_text("0")
    try:
        assert [die["cpus"] for die in ctl_json("topology")["dies"]] == ["0-1", "3", "4-5", "6-7"]
    finally:
        online.write_text("1")


def test_measure_covers_what_the_cpuset_allows(lab):
    inside = lab.cgroup(cpus="0-3", nodes="1,3").launcher()
    for die in ctl_json("topology", "--measure", launcher=inside)["dies"]:
        measured = [m["node"] for m in die["memory"] if m["latency_ns"] and m["bytes_per_second"]]
        assert measured == ([1, 3] if die["index"] < 2 else [])


@pytest.mark.parametrize("die", range(4))
def test_run_keeps_memory_on_the_die(die):
    # The program moves to the farthest CPU first, so only the memory policy can hold its pages.
    script = f"""
import os
print(*sorted(os.sched_getaffinity(0)))
os.sched_setaffinity(0, [{7 if die < 2 else 0}])
block = b"x" * (8 << 20)
print(open("/proc/self/numa_maps").read())
"""
    cpus, *maps = ctl("run", "--die", die, "python3", "-Sc", script).stdout.splitlines()
    assert cpus == f"{2 * die} {2 * die + 1}"
    private = " ".join(line for line in maps if "anon=" in line and "file=" not in line)
    assert set(re.findall(r" N(\d+)=", private)) == {str(die)}


def test_spill_goes_past_a_full_node():
    fill = ["dd", "if=/dev/zero", "of=/dev/null", "count=1", f"bs={vm.NODE_MEGABYTES + 32}M"]
    assert "1+0 records out" in ctl("run", "--die", 3, "--spill", "--", *fill).stderr


def placement():
    paths = [
        *Path("/proc/irq").glob("*/smp_affinity"),
        *Path("/sys/class/net/eth0/queues").glob("tx-*/xps_cpus"),
    ]
    return {str(path): int(path.read_text(), 16) for path in paths}


def queue_irqs(direction):
    return {
        int(found[1]): path.parent
        for path in Path("/sys/kernel/irq").glob("*/actions")
        if (found := re.search(rf"-{direction}\.(\d+)", path.read_text()))
    }


def receive_interrupts():
    return {
        queue: [int(count) for count in (irq / "per_cpu_count").read_text().split(",")]
        for queue, irq in queue_irqs("input").items()
    }


@pytest.fixture
def untuned():
    """The settings before the test, with one that an operator chose and one that is empty."""
    Path(f"/proc/irq/{queue_irqs('input')[3].name}/smp_affinity").write_text("a5")
    Path("/sys/class/net/eth0/queues/tx-1/xps_cpus").write_text("0")
    yield placement()
    ctl("tune", "--revert")


# Queues go round the dies, nearest to the NIC first: 2, 3, 1, 0.
QUEUE_CPUS = [4, 6, 2, 0, 5, 7, 3, 1]


def test_tune_prints_applies_once_and_reverts(untuned):
    assert "--apply sets them" in ctl("tune", "eth0").stdout
    assert placement() == untuned

    assert ctl_json("tune", "eth0", "--apply")["changed"] > 0
    expected = dict(untuned)
    for queue, cpu in enumerate(QUEUE_CPUS):
        expected[f"/sys/class/net/eth0/queues/tx-{queue}/xps_cpus"] = 1 << cpu
        for direction in "input", "output":
            expected[f"/proc/irq/{queue_irqs(direction)[queue].name}/smp_affinity"] = 1 << cpu
    assert placement() == expected
    assert ctl_json("tune", "eth0", "--apply")["changed"] == 0
    assert ctl_json("tune", "eth0")["differing"] == 0

    ctl("tune", "--revert")
    assert placement() == untuned
    assert ctl_json("tune", "--revert")["changed"] == 0


def test_interrupts_arrive_where_tune_put_them(untuned):
    def traffic():
        send = f"for n in $(seq 100); do echo >/dev/udp/{vm.GUEST_V4}/9; sleep 0.01; done"
        assert vm.outside("bash", "-c", send).returncode == 0

    ctl("tune", "eth0", "--apply")
    traffic()  # A moved interrupt may fire once more on its old CPU.
    before = receive_interrupts()
    traffic()
    fired = {
        (queue, cpu)
        for queue, counts in receive_interrupts().items()
        for cpu, count in enumerate(counts)
        if count > before[queue][cpu]
    }
    assert len(fired) > 1
    assert fired <= set(enumerate(QUEUE_CPUS))


def test_tune_finds_the_port_under_the_files_vlan(tmp_path):
    config = tmp_path / "dielb.yaml"
    config.write_text(
        "interfaces: [eth0, tagged]\n"
        "services: {web: {listen: '192.0.2.10:80', mode: local, dies: auto}}\n"
    )
    subprocess.run("ip link add tagged link eth0 type vlan id 7".split(), check=True)
    try:
        assert ctl_json("tune", "--config", config) == ctl_json("tune", "eth0")
    finally:
        subprocess.run("ip link delete tagged".split(), check=True)


def test_profile_charges_the_die_that_works():
    argv = [program("dielbctl"), "run", "--die", "1", "--", "sh", "-c", "echo; while :; do :; done"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as spinner:
        try:
            spinner.stdout.readline()
            (interval,) = ctl_json("profile", "--count", 1, "--interval", "3s")["intervals"]
        finally:
            spinner.kill()
    assert max(interval["dies"], key=lambda die: die["cpu_ms"])["index"] == 1
    assert all(die["context_switches"] is not None for die in interval["dies"])

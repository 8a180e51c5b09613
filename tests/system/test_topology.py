"""dielbctl topology, run and tune, as far as they change nothing. tests/vm has the rest."""

import json
import os

import pytest

from tools.lab import CHECKOUT, parse_cpus, program, run

MACHINES = CHECKOUT.parent / "shared/topologies"
TWO_SOCKETS = "package:2 numa:2 l3:2 core:2 pu:2"


def ctl(*words):
    return run(program("dielbctl"), *words, check=False)


def dies(*words):
    done = ctl("topology", "--json", *words)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["dies"]


@pytest.mark.skipif(not MACHINES.exists(), reason="no topologies of real machines")
def test_real_machines():
    rows = [line.split("\t") for line in (MACHINES / "expected.tsv").read_text().splitlines()]
    assert {row[0] for row in rows} == {path.name for path in MACHINES.glob("*.xml")}
    for name, count, cpus in rows:
        found = [die["cpus"] for die in dies("--unit", "cache", "--input", MACHINES / name)]
        assert (name, len(found), found) == (name, int(count), cpus.split())


def test_the_unit_comes_from_the_option_or_else_the_file(tmp_path):
    config = tmp_path / "dielb.yaml"
    config.write_text(
        "interfaces: eth0\ndie-unit: package\n"
        "services: {web: {listen: '192.0.2.10:80', mode: local, dies: auto}}\n"
    )
    assert dies("--input", TWO_SOCKETS, "--config", config) == [
        {"index": 0, "cpus": "0-15", "nodes": [0, 1], "nics": []},
        {"index": 1, "cpus": "16-31", "nodes": [2, 3], "nics": []},
    ]
    assert len(dies("--input", TWO_SOCKETS, "--config", config, "--unit", "node")) == 4


def test_the_table_has_a_row_per_die_and_node():
    text = ctl("topology", "--input", TWO_SOCKETS, "--unit", "cache").stdout
    die_rows, node_rows = (part.splitlines()[1:] for part in text.split("\n\n"))
    assert (len(die_rows), len(node_rows)) == (8, 4)
    assert die_rows[7].split() == ["7", "28-31", "3", "-"]


def test_this_machines_dies_hold_each_online_cpu_once():
    with open("/sys/devices/system/cpu/online") as online:
        assert sorted(cpu for die in dies() for cpu in parse_cpus(die["cpus"])) == sorted(
            parse_cpus(online.read())
        )


def test_run_becomes_the_command_with_its_words_and_status():
    allowed = os.sched_getaffinity(0)
    die = next(die for die in dies() if parse_cpus(die["cpus"]) & allowed)
    script = 'echo "$DIELB_DIE|$DIELB_CPUS|$DIELB_CPU_COUNT|$(nproc)|$1"; exit 42'
    done = ctl("run", "--die", die["index"], "--", "sh", "-c", script, "sh", "--json $HOME")
    index, cpus, count, usable, word = done.stdout.strip().split("|")
    assert (done.returncode, int(index), word) == (42, die["index"], "--json $HOME")
    assert parse_cpus(cpus) <= parse_cpus(die["cpus"])
    assert int(count) == int(usable) == len(parse_cpus(cpus))


def test_tune_shows_the_queues_of_a_device_without_interrupts(lab):
    host = lab.host("server")
    lab.link(host, "eth0", lab.host("peer"), "eth0", queues=2)
    done = host.run(program("dielbctl"), "tune", "eth0", "eth0", "--json")
    settings = json.loads(done.stdout)["settings"]
    assert [(s["queue"], s["kind"], s["current"]) for s in settings] == [
        (0, "xps", ""),
        (1, "xps", ""),
    ]
    assert "eth0 has no interrupts" in done.stderr


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["topology", "--input", "missing.xml"], 1, "neither a file nor a synthetic"),
        (["topology", "--input", __file__], 1, __file__),
        (["topology", "--input", "pu:2(indexes=0,2000)"], 1, "below 1024"),
        (["topology", "--input", "package:1000 l3:1000 pu:1000"], 1, "more than 1024 CPUs"),
        (["topology", "--input", "pu:2", "--measure"], 2, "this machine"),
        (["topology", "--unit", "socket"], 2, "package"),
        (["topology", "--config", "/nonexistent"], 1, "/nonexistent"),
        (["run", "true"], 2, "--die N is required"),
        (["run", "--die", "-1", "true"], 2, "not '-1'"),
        (["run", "--die", "4294967296", "true"], 1, "there is no die 4294967296"),
        (["run", "--die", "0", "/nonexistent"], 1, "cannot run /nonexistent"),
        (["tune", "nonexistent0"], 1, "nonexistent0"),
        (["tune", "--config", "/nonexistent"], 1, "name the interfaces"),
    ],
)
def test_refusals_name_the_cause(words, status, message):
    done = ctl(*words)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr

"""The lab, the model die, the load generator and the benchmarks do what tests rely on."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tools.bench.search import Bisection
from tools.lab import CHECKOUT, Load, ModelDie, OneServer, endpoint, program, wait_until

OWNER = """
import json, time
from tools.lab import Lab, Nginx, OneServer
with Lab() as lab:
    server = OneServer(lab).server
    cgroup = lab.cgroup(quota=0.5)
    nginx = Nginx(server, "a", cgroup=cgroup).start()
    stray = server.run("sh", "-c", "setsid sleep 600 >/dev/null 2>&1 & echo $!").stdout
    pids = [server.pid, nginx.process.pid, int(stray)]
    paths = [lab.dir, *cgroup.folders, *(f"/proc/{pid}/ns/net" for pid in pids)]
    print(json.dumps([str(path) for path in paths]), flush=True)
    time.sleep(600)
"""


@pytest.fixture
def net(lab):
    return OneServer(lab)


def load(net, **options):
    return Load(net.client, endpoint(net.service4, 80), **options)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_lab_is_gone_however_its_owner_ends(root, number):
    # A shell's background jobs ignore SIGINT, and Python would inherit that.
    argv = ["env", "--default-signal", sys.executable, "-c", OWNER]
    with subprocess.Popen(argv, cwd=CHECKOUT, stdout=subprocess.PIPE) as owner:
        paths = [Path(path) for path in json.loads(owner.stdout.readline())]
        existed = all(path.exists() for path in paths)
        owner.send_signal(number)
    assert existed
    wait_until(lambda: not any(path.exists() for path in paths), "the lab to vanish")


def test_a_slow_link_delays_both_ways(lab):
    net = OneServer(lab, delay=0.05)
    ModelDie(net.server, "a").start()
    for address in net.service_addresses:
        net.client.get(address)
        start = time.monotonic()
        net.client.connect(address).close()
        assert time.monotonic() - start >= 0.1
    assert lab.checksum_errors() == 0


def test_the_model_die_names_itself_and_the_client(net):
    ModelDie(net.server, "a", size=3_000_000).start()
    for address, client in [
        (net.service4, net.client.address4),
        (net.service6, net.client.address6),
    ]:
        reply = net.client.get(address)
        assert reply.body.startswith(f"a {client}\n".encode())
        assert len(reply.body) == 3_000_000


def test_a_seed_fixes_the_work_and_speed_divides_it(net):
    die = ModelDie(net.server, "a", work=0.001).start()

    def work():
        with net.client.connect(net.service4) as connection:
            connection.sendall(b"GET / HTTP/1.0\r\nX-Seed: 5\r\n\r\n")
            return float(connection.makefile().read().split("X-Work:")[1].split()[0])

    before = work()
    die.set(speed=0.25)
    assert work() == pytest.approx(4 * before, rel=0.02)


def test_overload_shows_as_latency_and_does_not_slow_the_arrivals(net):
    ModelDie(net.server, "a", workers=1, work=0.02, sigma=0).start()
    report = load(net, rate=100, duration=1).wait()
    assert report["failed"] == 0
    assert report["requests"] == report["dies"]["a"]["connections"] > 60
    assert report["latency_ms"]["max"] >= 20 * report["requests"] - 1000 * report["seconds"]


@pytest.mark.parametrize(
    ("fault", "options", "kind"),
    [("reset", {}, "reset"), ("503", {}, "status"), ("none", {"path": "/hold"}, "timeout")],
)
def test_failures_are_counted_by_kind(net, fault, options, kind):
    ModelDie(net.server, "a", fault=fault).start()
    report = load(net, clients=2, duration=0.3, timeout=1, **options).wait()
    assert report["errors"] == {kind: report["pages"]}
    assert report["latency_ms"]["p50"] == 1000


def test_long_lived_connections_notice_their_die_ending(net):
    die = ModelDie(net.server, "a").start()
    sources, _ = net.add_sources(2)
    running = load(net, clients=10, pages=0, think=0.05, duration=120, source=sources)

    def connected():
        return net.client.run("ss", "-Htn", "state", "established").stdout

    wait_until(lambda: all(connected().count(source) == 5 for source in sources))
    die.kill()
    wait_until(lambda: not connected())
    report = running.stop()
    assert report["failed"] >= 10
    assert set(report["errors"]) <= {"closed", "reset", "refused"}


@pytest.mark.parametrize("limit", [30, 130, 500])
def test_bisection_finds_a_limit_outside_its_first_range_too(limit):
    search = Bisection(100, 200, steps=6)
    while not search.done:
        search.record(search.load <= limit, {})
    assert 0.98 * limit < search.best["load"] <= limit


@pytest.mark.parametrize(
    ("name", "needs", "sections", "options"),
    [
        ("latency", ["haproxy", "nft"], 2, ["--scenarios", "linger", "highest"]),
        ("local", [], 2, []),
        ("capacity", ["apache2", "php-fpm*", "nft"], 3, ["--clients", "closed"]),
    ],
)
def test_a_benchmark_runs(root, tmp_path, name, needs, sections, options):
    if missing := [need for need in needs if not any(Path("/usr/sbin").glob(need))]:
        pytest.skip(f"needs {', '.join(missing)}")
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    subprocess.run(
        [CHECKOUT / "tools/bench/run", name, "--quick", "--output", tmp_path, *options],
        env=os.environ | {"DIELB_BUILD": str(program("dielbd").parents[1])},
        check=True,
    )
    results = json.loads((tmp_path / f"{name}.json").read_text())
    assert len(results["sections"]) == sections
    for section in results["sections"]:
        assert any(contender.startswith("dielb") for contender in section["trials"])
        for trials in section["trials"].values():
            for report in trials if isinstance(trials, list) else [trials]:
                assert report["requests"] > 0
                assert set(report["errors"]) <= {"timeout"}
    assert ElementTree.parse(tmp_path / f"{name}.svg").getroot().tag.endswith("svg")


def test_the_cost_of_a_packet_is_summed_up_over_runs(root, tmp_path):
    subprocess.run(
        [CHECKOUT / "tools/bench/run", "cost", "--quick", "--output", tmp_path],
        env=os.environ | {"DIELB_BUILD": str(program("dielbd").parents[1])},
        check=True,
    )
    (section,) = json.loads((tmp_path / "cost.json").read_text())["sections"]
    (row,) = section["rows"]
    first, second = (run[row["case"]][0] for run in section["trials"])
    assert row["dielb ns"] == pytest.approx((first + second) / 2)
    assert row["peer ns"] is None

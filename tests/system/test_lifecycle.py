"""Restarts, kills, reloads, upgrades and resizes, none of which may cost a connection."""

import collections
import random
import re
import signal
import time

import pytest

from tests.system import attached
from tests.system.serving import FULL, MODES, Site, all_stay, distinct_modes, every_mode
from tools.lab import Load, ModelDie, endpoint, wait_until

LONG_LIVED = 1000
ROUNDS = 50 if FULL else 2
FOREVER = 3600


def strays(box):
    """Packets for the service that reached the box's own stack, which has no route for them."""
    counters = box.counters()
    return counters["IpExtInNoRoutes"] + counters["Ip6InNoRoutes"]


def links(dielb):
    return {found for found in attached.pinned_objects(dielb).values() if found[0] == "link"}


def upgrade(site):
    """A new daemon loads programs of its own and swaps them in."""
    before = attached.programs(site.box)
    site.dielb.restart()
    after = attached.programs(site.box)
    assert after.keys() == before.keys()
    assert all(len(after[hook]) == 1 and after[hook] != before[hook] for hook in after)


def disturb(site, turn, chance):
    dielb = site.dielb
    configs = [site.config(dies=site.dies("ab", a=turn + 1), policy="connections"), site.config()]
    began = time.monotonic()
    dielb.restart()
    start_takes = time.monotonic() - began
    dielb.reload(configs[turn % 2])
    dielb.kill()
    dielb.start(wait=False)
    time.sleep(chance.uniform(0, start_takes))
    dielb.kill()
    dielb.start()
    dielb.configure(configs[not turn % 2])
    dielb.process.signal(signal.SIGHUP)
    if chance.random() < 0.5:
        time.sleep(chance.uniform(0, 0.01))
        dielb.kill()
        dielb.start()
    upgrade(site)


@pytest.mark.parametrize(
    ("mode", "xdp"),
    [*((mode, "native") for mode in MODES), ("nat", "generic"), ("local", "generic")],
)
def test_no_request_fails_through_restarts_kills_reloads_and_upgrades(lab, mode, xdp):
    site = Site(lab, mode, 3, top={"xdp-mode": xdp}).start()
    dielb, chance = site.dielb, random.Random(1)
    held = site.hold(10)
    common = {"path": "/now", "duration": FOREVER, "timeout": 60}
    lasting = site.load(clients=LONG_LIVED, pages=0, think=2, **common)
    wait_until(lambda: dielb.total("connections") == LONG_LIVED + len(held), "the clients", 60)
    passing = site.load(rate=50, **common)
    first_links, first_strays = links(dielb), strays(site.box)

    for turn in range(ROUNDS):
        disturb(site, turn, chance)
    dielb.reload(site.config({"max-flows": 20000}))
    site.wait_resized()

    # A link is never empty, and the same ones have held every program in turn.
    assert links(dielb) == first_links
    assert strays(site.box) == first_strays
    reports = [passing.stop()]
    assert all_stay(held)
    wait_until(lambda: dielb.total("connections") == LONG_LIVED + len(held), "exact counts")
    reports.append(lasting.stop())
    print([(report["connections"], report["requests"], report["failed"]) for report in reports])
    assert [(report["errors"], report["moves"]) for report in reports] == [({}, 0)] * 2
    site.wait_counts(len(held))
    opened = sum(report["connections"] for report in reports) + len(held)
    assert dielb.total("connections_total") == opened
    assert dielb.metric("dielb_flows") == len(held)
    dielb.unload()
    assert not attached.programs(site.box)


@distinct_modes
def test_forwarding_goes_on_without_the_daemon(lab, mode):
    site = Site(lab, mode, policy="round-robin").start()
    ModelDie(site.box, "other", port=81).start()
    held = site.hold(10)
    site.dielb.stop()

    assert "forwarding goes on" in site.dielb.log.splitlines()[-1]
    result = site.dielb.ctl("status", check=False)
    assert result.returncode == 3 and "orwarding" in result.stderr
    assert all_stay(held)
    assert site.spread(20) == {"a": 10, "b": 10}
    for address in (site.box.address4, site.box.address6):
        assert site.connect(address, 81).die == "other"
    site.dielb.start()
    site.wait_counts(len(held))


def test_a_kill_at_any_step_of_a_resize_is_harmless(lab):
    """strace lists the calls that change what is pinned or attached, and then kills at each."""
    site = Site(lab, "nat", check={"type": "none"}).start()
    dielb, trace = site.dielb, lab.dir / "calls"
    held = site.hold(100)
    load = site.load(rate=100, pages=3, think=0.05, path="/now", duration=FOREVER, timeout=60)
    sizes = iter(range(20000, 30000, 100))

    def resize_under_strace(*options):
        dielb.kill()
        dielb.configure(site.config({"max-flows": next(sizes)}))
        logged = len(dielb.log)
        strace = ("strace", "-o", trace, "-e", "trace=bpf,/^rename,/^unlink", *options)
        dielb.start(wait=False, launcher=strace)
        wait_until(
            lambda: not dielb.process.running or "is resized" in dielb.log[logged:], "it", 60
        )
        dielb.kill()
        assert all_stay(held)
        # The lock goes when the daemon does, which may be after strace.
        site.box.run("flock", dielb.pin_dir, "true")
        dielb.start()
        site.wait_resized()

    resize_under_strace()
    seen, steps = collections.Counter(), []
    for call, argument in re.findall(r"^(\w+)\((\w*)", trace.read_text(), re.MULTILINE):
        seen[call] += 1
        if call != "bpf" or re.search("PIN|LINK_UPDATE|TEST_RUN", argument):
            steps.append(f"inject={call}:signal=KILL:when={seen[call]}")
    assert len(steps) >= 10
    for step in steps if FULL else steps[3::3]:
        resize_under_strace("-e", step)

    report = load.stop()
    print(f"{len(steps)} steps, {report['requests']} requests")
    assert (report["errors"], report["moves"]) == ({}, 0)
    assert all_stay(held)
    site.wait_counts(len(held))
    assert len([pin for pin in attached.pins(dielb) if "flows" in pin]) == 1


@distinct_modes
def test_a_resize_carries_flows_over_in_any_order(lab, mode):
    site = Site(lab, mode).start()
    dielb = site.dielb
    held = site.hold(100)

    # 16 is too small for these flows, so that resize can only be overtaken by another.
    for sizes in ([100000], [16, 100000], [16, 5000], [50000, 400, 2000]):
        for size in sizes:
            dielb.reload(site.config({"max-flows": size}))
            if size == 16:
                time.sleep(0.5)
                assert dielb.status()["resizing"]
            assert all_stay(held)
        site.wait_resized()
        assert all_stay(held)
        site.wait_counts(len(held))
        assert dielb.metric("dielb_flows_limit") == sizes[-1]
    for connection in held:
        connection.close()
    site.wait_counts(0)


@distinct_modes
def test_a_reload_is_all_or_nothing(lab, mode):
    site = Site(lab, mode, policy="round-robin").start()
    dielb = site.dielb
    site.box.ip("link add spare up type veth peer name spare-peer")
    site.box.forward()
    held, before = site.hold(10), attached.footprint(dielb)
    wider = {"interfaces": [*site.net.interfaces, "spare"], "max-flows": 1000}
    faults = [
        {"max-flows": "many"},
        {"interfaces": [*site.net.interfaces, "absent0"]},
        {"xdp-mode": "generic"},
        {"metrics": "10.99.0.1:9477"},
        {"control-group": "no-such-group"},
    ]

    for fault in faults:
        assert dielb.reload(site.config(wider | fault, dies=site.dies("b")), check=False).returncode
        assert attached.footprint(dielb) == before
        assert dielb.metric("dielb_last_reload_successful") == 0
        assert site.spread(8) == {"a": 4, "b": 4}

    dielb.configure(site.config(dies=site.dies("b")))
    dielb.process.signal(signal.SIGHUP)
    wait_until(lambda: dielb.metric("dielb_last_reload_successful"), "the reload")
    assert attached.footprint(dielb) == before
    assert site.spread(8) == {"b": 8}
    assert all_stay(held)


@every_mode
def test_connections_of_a_removed_service_finish(lab, mode):
    site = Site(lab, mode).start()
    held = site.hold(10)
    site.dielb.reload(site.config(listen=[endpoint(address, 81) for address in site.addresses]))
    assert all_stay(held)
    site.dielb.reload(
        site.config() | {"services": {"other": site.config(ports=[82])["services"]["web"]}}
    )
    site.dielb.restart()
    assert all_stay(held)
    for connection in held:
        connection.close()
    wait_until(lambda: site.dielb.metric("dielb_flows") == 0, "the flows to end")


@distinct_modes
def test_hundreds_of_services_change_without_a_failed_connection(lab, mode):
    site = Site(lab, mode, 3, check={"type": "none"})
    ports = range(1000, 1300)

    def config(names, first):
        dies = site.dies(names)
        if mode == "nat":
            dies = {n: {"targets": [endpoint(t, 80) for t in site.targets[n]]} for n in names}
        whole = site.config(dies=dies)
        for port in ports[first::2]:
            whole["services"][f"s{port}"] = site.config(ports=[port], dies=dies)["services"]["web"]
        for port in range(2000, 2200):
            whole["services"][f"s{port}"] = site.config(ports=[port], dies=dies)["services"]["web"]
        return whole

    site.dielb.start()
    site.dielb.reload(config("ab", 0))
    # Only these two modes can lead many ports to one server.
    busy = [80, *range(2000, 2200, 10)] if mode in ("nat", "local") else [80]
    to = [endpoint(address, port) for address in site.addresses for port in busy]
    load = Load(
        site.client, to, rate=200, pages=2, think=0.1, path="/now", duration=FOREVER, timeout=60
    )
    for turn, names in enumerate(["c", "ab", "bc", "a"]):
        wait_until(lambda: site.dielb.metric("dielb_flows") > 0, "traffic")
        site.dielb.reload(config(names, turn % 2))
    report = load.stop()
    assert report["requests"] > 0 and (report["errors"], report["moves"]) == ({}, 0)

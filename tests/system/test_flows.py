"""How flows begin, end and expire, and a table that is small or full."""

import concurrent.futures
import functools
import json
import os
import time

import pytest

from tests.system.serving import Site, all_stay, distinct_modes, every_mode
from tools.lab import ModelDie, wait_until


@distinct_modes
def test_a_reused_port_reaches_a_live_die_with_its_first_syn(lab, mode):
    site = Site(lab, mode)
    dielb = site.dielb
    dielb.configure(site.config(dies=site.dies("a")))
    site.start()
    # A server that still has the connection is, in local mode, the kernel that gets the new one.
    endings = ["reset"] if mode == "local" else ["reset", "vanish"]
    ends = []
    for ending in endings:
        for connection in site.hold(4):
            ends.append((connection.sock.getpeername()[0], connection.sock.getsockname()[:2]))
            getattr(connection, ending)()
    dielb.reload(site.config(dies=site.dies("b")))
    site.wait_checked()

    before = site.client.counters()["TcpExtTCPSynRetrans"]
    connections = [site.connect(address, source=source) for address, source in ends]
    assert {connection.die for connection in connections} == {"b"}
    assert site.client.counters()["TcpExtTCPSynRetrans"] == before
    assert all_stay(connections)


@every_mode
def test_flows_of_a_removed_die_never_reach_its_successor(lab, mode):
    site = Site(lab, mode, 3, policy="round-robin")
    dielb = site.dielb
    dielb.configure(site.config(dies=site.dies("ab")))
    site.start()
    held = site.hold(8)

    dielb.reload(site.config(dies=site.dies("b")))
    assert site.spread(4) == {"b": 4}
    dielb.reload(site.config(dies=site.dies("bc")))
    dielb.restart()
    assert all_stay(held)
    # The same name for another server.
    dielb.reload(site.config(dies={"b": site.dies()["c"]}))
    site.wait_checked()
    assert site.spread(4) == {"c": 4}
    assert all_stay(held)
    wait_until(lambda: dielb.dies()["a"]["connections"] == 4, "the removed die's count")


def test_an_id_is_given_to_another_die_only_when_its_flows_are_gone(lab):
    site = Site(lab, "nat", 4, policy="round-robin")
    dielb = site.dielb
    dielb.configure(site.config(dies=site.dies("abc")))
    site.start()
    held = site.hold(12)
    for connection in held:
        if connection.die == "a":
            connection.reset()
    held = [connection for connection in held if connection.die != "a"]
    dielb.reload(site.config(dies=site.dies("c")))

    def flows_of_a():
        return [
            f for f in json.loads(dielb.ctl("flows", "--json").stdout)["flows"] if f["die"] == "a"
        ]

    wait_until(lambda: not flows_of_a(), "the closed flows to go", 60)
    # A new daemon looks at once for ids that no flow names.
    dielb.restart()
    time.sleep(0.5)
    dielb.reload(site.config(dies=site.dies("cd")))
    site.wait_checked()
    assert all_stay(held)
    counts = {name: (d["connections"], d["connections_total"]) for name, d in dielb.dies().items()}
    assert counts == {"b": (4, 4), "c": (4, 4), "d": (0, 0)}


@distinct_modes
def test_quiet_connections_survive_churn_in_a_small_table(lab, mode):
    slow = functools.partial(ModelDie, work=3, sigma=0, workers=64)
    site = Site(lab, mode, server=slow, top={"max-flows": 256}).start()
    held = site.hold(100)
    # On these it is the server that breaks the silence.
    for connection in held[:50]:
        connection.send("/slow")
    churn = site.load(rate=400, path="/now", duration=3600, timeout=60)

    weights = iter(range(1, 1000))
    while site.dielb.total("connections_total") < 1200:
        site.dielb.ctl("weight", "web", "a", next(weights, 1) * 37 % 200)
        time.sleep(0.1)
    assert all(connection.answer() == connection.die for connection in held[:50])
    assert all_stay(held)
    assert churn.stop()["errors"] == {}
    site.wait_counts(len(held))


@every_mode
def test_data_on_an_expired_flow_is_answered_or_reset(lab, mode):
    site = Site(lab, mode, policy="round-robin", idle_timeout="1s").start()
    held = site.hold(20)
    site.wait_counts(0)
    assert site.dielb.metric("dielb_events_total", event="expired") == len(held)

    for connection in held:
        try:
            assert connection.ask() == connection.die
        except ConnectionResetError:
            assert mode != "local"


@every_mode
def test_a_full_table_is_counted_and_logged_and_keeps_what_it_has(lab, mode):
    site = Site(lab, mode, top={"max-flows": 16}).start()
    dielb, held = site.dielb, []

    def without_slot():
        status = dielb.status()
        return status["drops"]["table_full"] + status["services"][0]["fallbacks"]["table_full"]

    while not without_slot():
        assert len(held) < 200
        try:
            held.append(site.connect(timeout=1))
            held[-1].sock.settimeout(30)
        except TimeoutError:
            pass
    assert 16 <= dielb.metric("dielb_flows") <= len(held)
    wait_until(lambda: "flow table full" in dielb.log, "the warning")
    if mode != "nat":
        held += site.hold(40)
    assert all_stay(held)

    dielb.reload(site.config({"max-flows": 1000}))
    site.wait_resized()
    assert all_stay(held + site.hold(100))


@every_mode
def test_counts_return_to_zero_however_connections_end(lab, mode):
    site = Site(lab, mode, 1, pending_timeout="60s").start()

    def half_of_them_pending():
        connections = site.hold(8)
        for connection in connections[:4]:
            connection.send("/hold")
        return connections

    for ending in ("close", "reset"):
        connections = half_of_them_pending()
        site.wait_counts(8, pending=4)
        for connection in connections:
            getattr(connection, ending)()
        site.wait_counts(0)

    connections = half_of_them_pending()
    site.wait_counts(8, pending=4)
    site.servers["a"].kill()
    for connection in connections:
        assert connection.sock.recv(1) == b""
        connection.close()
    site.wait_counts(0)

    site.servers["a"].start()
    site.dielb.reload(site.config(idle_timeout="1s"))
    wait_until(lambda: site.dielb.ctl("ready", check=False).returncode == 0, "the die")
    site.wait_checked()
    for connection in half_of_them_pending():
        connection.vanish()
    # Where replies are not seen, only the timeout tells of a server's reset.
    site.servers["a"].set(fault="reset")
    for address in site.addresses:
        with pytest.raises(ConnectionResetError):
            site.connect(address)
    site.wait_counts(0)
    assert site.dielb.metric("dielb_flows") == 0


@distinct_modes
def test_a_burst_of_syns_on_all_cpus_spreads(lab, mode):
    site = Site(lab, mode, 3)
    site.dielb.configure(site.config(dies=site.dies(a=100, b=100, c=100)))
    site.start()
    cpus = sorted(os.sched_getaffinity(0))[:16]
    batches = [[site.client.socket() for _ in range(300 // len(cpus))] for _ in cpus]

    def fire(cpu, sockets):
        os.sched_setaffinity(0, [cpu])
        for sock in sockets:
            sock.setblocking(False)
            sock.connect_ex((site.addresses[0], 80))

    with concurrent.futures.ThreadPoolExecutor(len(cpus)) as pool:
        list(pool.map(fire, cpus, batches))
    count = sum(map(len, batches))
    site.wait_counts(count)
    shares = [die["connections"] / count for die in site.dielb.dies().values()]
    assert min(shares) >= 0.25, shares

"""What operators set, what checks find, and who is let in."""

import contextlib
import http.server
import itertools
import threading
import time

import pytest

from tests.system.serving import PATIENT_CHECK, Site, all_stay, distinct_modes
from tools.lab import wait_until

# Dies that come up this soon after the first are not latecomers.
FOUNDING_SECONDS = 2


def reload_and_restart(site):
    site.dielb.reload()
    site.dielb.kill()
    site.dielb.start()


def assert_no_die_takes_connections(site):
    """They are refused at once, or in local mode left to the kernel, and counted."""
    if site.mode == "local":
        assert site.spread(4) == {"kernel": 4}
        assert site.dielb.metric("dielb_fallbacks_total", reason="no_die") >= 4
        return
    for address in site.addresses:
        with pytest.raises(ConnectionRefusedError):
            site.connect(address)
    assert site.dielb.metric("dielb_dropped_packets_total", reason="no_die") >= 2


@distinct_modes
def test_a_drain_holds_until_the_die_is_enabled(lab, mode):
    site = Site(lab, mode, policy="round-robin").start()
    dielb, held = site.dielb, site.hold(8)
    dielb.ctl("drain", "*", "a")
    assert site.spread(8) == {"b": 8}

    reload_and_restart(site)
    die = dielb.dies()["a"]
    assert (die["state"], die["healthy"], die["set_by_hand"]) == ("draining", True, ["drain"])
    assert site.spread(8) == {"b": 8}
    assert all_stay(held)
    assert (
        dielb.ctl("drain", "web", "a", "--wait", "--timeout", "200ms", check=False).returncode == 1
    )
    for connection in held:
        connection.close()
    dielb.ctl("drain", "web", "a", "--wait", "--timeout", "50s")
    assert dielb.dies()["a"]["connections"] == 0

    dielb.ctl("enable", "web", "a", "--wait", "--timeout", "50s")
    assert site.spread(8) == {"a": 4, "b": 4}


@distinct_modes
def test_with_every_die_draining_old_connections_finish(lab, mode):
    site = Site(lab, mode, policy="round-robin").start()
    dielb, held = site.dielb, site.hold(8)
    if mode == "local":
        site.serve_from_kernel()
    dielb.ctl("drain", "web", "a")
    result = dielb.ctl("drain", "web", "b", check=False)
    assert result.returncode == 1 and "--force" in result.stderr
    assert site.spread(4) == {"b": 4}

    dielb.ctl("drain", "web", "b", "--force")
    assert dielb.ctl("ready", check=False).returncode == 1
    assert_no_die_takes_connections(site)
    assert all_stay(held)


@distinct_modes
def test_weights_of_zero_and_of_the_largest_size(lab, mode):
    site = Site(lab, mode).start()
    dielb = site.dielb
    if mode == "local":
        site.serve_from_kernel()

    for policy in ("pending", "connections", "round-robin", "hash", "source"):
        dielb.reload(site.config(policy=policy, dies=site.dies(a=0, b=1000)))
        assert site.spread(10) == {"b": 10}
        dielb.reload(site.config(policy=policy, dies=site.dies(a=1000, b=1)))
        assert site.spread(40)["a"] >= (20 if policy == "source" else 36)
    dielb.reload(site.config(policy="round-robin", dies=site.dies(a=1000, b=1000)))
    assert site.spread(8) == {"a": 4, "b": 4}
    dielb.reload(site.config(dies=site.dies(a=0, b=0)))
    assert_no_die_takes_connections(site)


@distinct_modes
def test_weight_and_policy_last_until_the_file_changes_them(lab, mode):
    site = Site(lab, mode)
    dielb = site.dielb
    dielb.configure(site.config(dies=site.dies(a=10, b=10)))
    site.start()
    dielb.ctl("weight", "web", "a", "30")
    dielb.ctl("policy", "web", "round-robin")

    reload_and_restart(site)
    service = dielb.status()["services"][0]
    assert (service["policy"], service["set_by_hand"]) == ("round-robin", ["policy"])
    assert dielb.dies()["a"]["set_by_hand"] == ["weight"]
    assert abs(site.spread(80)["a"] - 60) <= 4

    dielb.reload(site.config(dies=site.dies(a=0, b=10), policy="connections"))
    service = dielb.status()["services"][0]
    assert (service["policy"], service["set_by_hand"]) == ("connections", [])
    assert dielb.dies()["a"]["set_by_hand"] == []
    assert site.spread(8) == {"b": 8}


@distinct_modes
def test_bypass_leaves_new_connections_to_the_kernel(lab, mode):
    site = Site(lab, mode).start()
    dielb, held = site.dielb, site.hold(8)
    site.serve_from_kernel()
    assert "kernel" not in site.spread(4)
    dielb.ctl("bypass")

    reload_and_restart(site)
    assert dielb.status()["services"][0]["set_by_hand"] == ["bypass"]
    assert site.spread(4) == {"kernel": 4}
    assert dielb.metric("dielb_fallbacks_total", reason="bypass") >= 4
    assert all_stay(held)

    dielb.ctl("resume", "web")
    assert "kernel" not in site.spread(4)
    assert all_stay(held)


@pytest.mark.parametrize("mode", ["local", "nat"])
def test_slow_start_goes_on_across_a_restart(lab, mode):
    site = Site(lab, mode, slow_start="1h")
    dielb, dies = site.dielb, site.dies(a=100, b=100)
    dielb.configure(site.config(dies=site.dies("a", a=100)))
    site.start()
    time.sleep(FOUNDING_SECONDS)
    dielb.reload(site.config(dies=dies))
    site.wait_checked()
    assert dielb.dies()["b"]["weight"] < 50

    dielb.restart()
    assert dielb.dies()["a"]["weight"] == 100 and dielb.dies()["b"]["weight"] < 50
    dielb.configure(site.config(dies=dies, slow_start="3s"))
    dielb.restart()
    wait_until(
        lambda: [die["weight"] for die in dielb.dies().values()] == [100, 100], "full weight"
    )


@distinct_modes
def test_a_die_that_is_down_gets_nothing_after_a_reload_or_restart(lab, mode):
    site = Site(lab, mode, policy="round-robin").start()
    site.servers["a"].kill()
    site.dielb.wait_state("a", "down")
    load = site.load(rate=300, path="/now", duration=3600, timeout=60)

    reload_and_restart(site)
    site.dielb.reload(site.config(check=PATIENT_CHECK | {"interval": "1s"}))
    site.dielb.reload(site.config(check=PATIENT_CHECK | {"type": "http", "path": "/now"}))
    assert site.spread(20) == {"b": 20}
    assert site.dielb.dies()["a"]["state"] == "down"
    assert load.stop()["errors"] == {}

    site.servers["a"].start()
    site.wait_checked()
    wait_until(lambda: site.spread(8) == {"a": 4, "b": 4}, "the die to get its share")


@pytest.mark.parametrize("trouble", ["silence", "garbage"])
def test_a_die_stays_up_when_one_check_in_ten_is_lost(lab, trouble):
    turns, lost = itertools.count(1), []

    class Unreliable(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if next(turns) % 10:
                self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n")
                return
            with contextlib.suppress(ConnectionError):
                self.wfile.write(bytes(range(256)) * 16 * (trouble == "garbage"))
                self.rfile.read()
            lost.append(trouble)

    check = {"type": "http", "port": 9000, "interval": "100ms", "timeout": "2s"}
    site = Site(lab, "nat", 1, check=check)
    site.targets["a"] = site.targets["a"][:1]
    site.dielb.configure(site.config(listen=f"{site.addresses[0]}:80", dies=site.dies()))
    with site.net.dies[0].call(
        http.server.ThreadingHTTPServer, ("", 9000), Unreliable, False
    ) as server:
        server.socket.bind(("", 9000))
        server.server_activate()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site.start()
        logged = len(site.dielb.log)
        wait_until(lambda: len(lost) >= 3, "the daemon to give checks up", 60)
        assert "down" not in site.dielb.log[logged:]
        assert site.connect().die == "a"
        server.shutdown()


@distinct_modes
def test_allow_and_deny_go_by_the_longest_match(lab, mode):
    site = Site(lab, mode, 1).start()
    sources = site.net.add_sources(2)
    held = [site.connect(a, source=(s[1], 0)) for a, s in zip(site.addresses, sources, strict=True)]
    networks, firsts = ["10.1.0.0/24", "2001:db8:1::/64"], [family[0] for family in sources]
    seconds = [family[1] for family in sources]

    def denied():
        return site.dielb.metric("dielb_dropped_packets_total", reason="denied")

    for lists in (
        {"allow": firsts},
        {"deny": seconds},
        {"allow": networks, "deny": seconds},
        {"allow": firsts, "deny": networks},
    ):
        site.dielb.reload(site.config(**lists))
        for address, (welcome, unwelcome) in zip(site.addresses, sources, strict=True):
            before = denied()
            with pytest.raises(TimeoutError):
                site.connect(address, source=(unwelcome, 0), timeout=0.05)
            wait_until(lambda before=before: denied() > before, "the drop to be counted")
            assert site.connect(address, source=(welcome, 0)).die == "a"
    # The lists are for new connections.
    assert all_stay(held)
    site.dielb.reload(site.config())
    assert site.connect(source=(seconds[0], 0)).die == "a"


def test_the_last_die_of_one_address_is_not_drained_unasked(lab):
    site = Site(lab, "nat").start()
    site.net.dies[1].sysctl({"net.ipv6.conf.eth0.disable_ipv6": 1})
    site.dielb.reload(site.config(check=PATIENT_CHECK | {"timeout": "2s"}))
    wait_until(
        lambda: not all(target["healthy"] for target in site.dielb.dies()["b"]["targets"]),
        "b's IPv6 target to fail",
    )
    result = site.dielb.ctl("drain", "web", "a", check=False)
    assert result.returncode == 1 and site.addresses[1] in result.stderr

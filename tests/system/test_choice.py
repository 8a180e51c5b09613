"""The choice of die under real traffic. A share of 1 is even. Run with -s to see the figures."""

import re
import time

import pytest

from tests.system.serving import FULL, Site
from tools.bench.shares import CLIENTS, UnequalPair
from tools.lab import Nginx, wait_until

UNCHECKED = {"type": "none"}
# Long enough for the difference between the dies to outweigh a busy machine's delays.
WORK_S = 0.03
TRIALS = 5
USUAL_CLIENTS = ["wrk HTTP/1.1", "curl TLS 1.2", "h2load TLS 1.3", "h2load cleartext"]


def each(site, key):
    return {name: die[key] for name, die in site.dielb.dies().items()}


def share_of_next(site, die, connections):
    """The die's share of at least that many new connections."""
    before = each(site, "connections_total")

    def gained():
        gains = {name: n - before[name] for name, n in each(site, "connections_total").items()}
        return sum(gains.values()) >= connections and gains

    gains = wait_until(gained, "new connections", timeout=60, interval=0.1)
    return gains[die] * len(gains) / sum(gains.values())


def wait_weight(site, die, condition, what):
    start = time.monotonic()
    wait_until(lambda: condition(each(site, "weight")[die]), what, timeout=60)
    print(f"{what}: {time.monotonic() - start:.1f} s, {site.dielb.dies()[die]['reason']}")


def expect_slow_share(pair, client, size, most, **options):
    """An overloaded machine makes both dies equally slow for a while, so it tries again."""

    def holds():
        share = pair.slow_share(client, size, 200, **options)
        print(f"{client}, {size}: {share:.2f}")
        return share <= most

    assert any(holds() for _ in range(TRIALS))


def model_site(lab, **keys):
    return Site(lab, "nat", 4, **{"check": UNCHECKED} | keys).start()


def test_a_slow_client_says_nothing_about_its_die(lab):
    site = Site(lab, "nat", server=Nginx, check=UNCHECKED).start()
    for _ in range(2):
        site.client.get(site.addresses[0])
    with site.client.connect(site.addresses[0]) as slow:
        slow.sendall(b"GET / HTTP/1.1\r\nHost: lab.test\r\n")
        for ending in (b"Accept: */*\r\n", b"\r\n", b""):
            time.sleep(0.3)
            assert set(each(site, "weight").values()) == {100}
            slow.sendall(ending)
        assert slow.recv(4096).startswith(b"HTTP/1.1 200")

    before = each(site, "connections_total")
    site.client.run("wrk", "-t1", "-c20", "-d1s", f"http://{site.addresses[0]}/")
    gains = [n - before[name] for name, n in each(site, "connections_total").items()]
    print(f"a burst of long-lived connections: {gains}")
    assert min(gains) >= 7


def test_equal_dies_share_sequential_requests(lab):
    site = Site(lab, "nat", server=Nginx, check=UNCHECKED).start()
    names = []
    for _ in range(200):
        names.append(site.client.get(site.addresses[0]).headers["X-Die"])
        time.sleep(0.01)
    print(f"die a: {names.count('a')} of {len(names)}")
    assert 50 <= names.count("a") <= 150


@pytest.mark.parametrize("mode", ["nat", "direct"])
def test_a_slow_die_gets_few_connections(lab, mode):
    pair = UnequalPair(lab, mode, work=WORK_S)
    for client in CLIENTS if FULL else USUAL_CLIENTS:
        expect_slow_share(pair, client, "1k", 0.6, warmup=100)


@pytest.mark.parametrize(("size", "round_trip"), [("tiny", 0), ("1k", 0.05)])
def test_traffic_that_is_hard_to_read_does_not_favour_a_slow_die(lab, size, round_trip):
    pair = UnequalPair(lab, "nat", round_trip, work=WORK_S)
    for client in CLIENTS if FULL else ["h2load TLS 1.3", "h2load cleartext"]:
        expect_slow_share(pair, client, size, 1.05)


def test_a_killed_die_is_left_and_returns_slowly(lab):
    site = model_site(lab, check={"type": "tcp"}, slow_start="20s")
    site.load(rate=300, duration=120)
    time.sleep(2.5)  # dies that come up with a new service do not start slowly
    site.servers["a"].kill()
    start = time.monotonic()
    site.dielb.wait_state("a", "down")
    print(f"down after {time.monotonic() - start:.1f} s")
    assert share_of_next(site, "a", 200) == 0

    site.servers["a"].start()
    site.dielb.wait_state("a", "up")
    die = site.dielb.dies()["a"]
    assert re.search(r"slow start at \d+%", die["reason"])
    assert die["weight"] < 60
    wait_until(lambda: each(site, "weight")["a"] > die["weight"] + 5, "the weight to rise")
    site.dielb.reload(site.config(slow_start="0s"))
    wait_until(lambda: share_of_next(site, "a", 200) > 0.5, "the die to take its part")


def test_a_weight_follows_the_speed(lab):
    site = model_site(lab)
    site.load(rate=600, duration=180)
    share_of_next(site, "a", 1200)
    site.servers["a"].set(speed=0.5)
    wait_weight(site, "a", lambda weight: weight <= 70, "a lower weight")
    site.servers["a"].set(speed=1)
    wait_weight(site, "a", lambda weight: weight == 100, "the full weight")


def test_a_frozen_die_loses_its_weight_and_recovers(lab):
    site = Site(lab, "nat", server=Nginx, check=UNCHECKED).start()
    site.load(rate=200, duration=180)
    share_of_next(site, "a", 200)
    site.servers["a"].freeze()
    wait_weight(site, "a", lambda weight: weight <= 10, "the least weight")
    site.servers["a"].thaw()
    wait_weight(site, "a", lambda weight: weight == 100, "the full weight")


@pytest.mark.parametrize("fault", ["reset", "503"])
@pytest.mark.parametrize("load", [{"rate": 600}, {"clients": 64}], ids=["open", "closed"])
def test_a_die_that_fails_fast_gets_at_most_twice_its_share(lab, fault, load):
    site = model_site(lab)
    site.load(duration=120, **load)
    share_of_next(site, "a", 500)
    site.servers["a"].set(fault=fault)
    shares = [round(share_of_next(site, "a", 600), 2) for _ in range(8 if FULL else 3)]
    print(shares)
    assert max(shares) <= 2

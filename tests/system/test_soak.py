"""Dies flap and operators fiddle, and the daemon neither grows nor loses a connection.

The quick form runs the sanitizer build if there is one, whose leak check fails the daemon's exit.
With DIELB_FULL=1 the ordinary build runs for ten minutes.
"""

import itertools
import time
from pathlib import Path

import pytest

from tests.system.serving import FULL, PATIENT_CHECK, Site, all_stay
from tools.lab import CHECKOUT

SANITIZED = CHECKOUT / "build" / "sanitize"
SECONDS = 600 if FULL else 0
ROUNDS = 4
# What the allocator may still take after warming up. A sanitizer holds freed memory back.
SLACK_KB = {False: 1024, True: 16 * 1024}


def usage(pid):
    """Descriptors, less those of the checks that happen to be under way, and kB of memory."""
    process = Path(f"/proc/{pid}")
    samples = []
    for _ in range(25):
        samples.append(len(list((process / "fd").iterdir())))
        time.sleep(0.02)
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    return min(samples), int(status["RssAnon"].split()[0])


def flap_and_fiddle(site, turn):
    dielb = site.dielb
    site.servers["c"].kill()
    site.dielb.wait_state("c", "down")
    site.servers["c"].start()
    site.dielb.wait_state("c", "up")
    for words in ("drain web b", f"weight web a {turn % 999 + 1}", "enable web b"):
        dielb.ctl(*words.split())
    for words in ("status", "metrics", "flows", "trace --count 1"):
        dielb.ctl(*words.split())
    assert dielb.reload("services: [", check=False).returncode == 1
    # A new name each time, so that ids are given up and taken again.
    dies = site.dies() | {f"passing-{turn}": {"targets": site.targets["a"]}}
    dielb.reload(site.config({"max-flows": 20000 + 10000 * (turn % 2)}, dies=dies))
    site.wait_resized()


@pytest.mark.parametrize("mode", ["local", "nat", "direct"] if FULL else ["local", "direct"])
def test_nothing_grows_while_dies_flap(lab, mode, monkeypatch):
    check = PATIENT_CHECK | {"type": "http", "path": "/now"}
    site = Site(lab, mode, 3, check=check, policy="round-robin", slow_start="200ms")
    sanitized = not FULL and (SANITIZED / "bin" / "dielbd").exists()
    with monkeypatch.context() as patch:
        if sanitized:
            patch.setenv("DIELB_BUILD", str(SANITIZED))
            patch.setenv("ASAN_OPTIONS", "quarantine_size_mb=8")
        site.start()
    held = [connection for connection in site.hold(30) if connection.die != "c"]
    load = site.load(rate=20, path="/now", duration=3600)
    turns = itertools.count()

    for _ in range(4 if FULL else 2):
        flap_and_fiddle(site, next(turns))
    descriptors, memory_kb = usage(site.dielb.process.pid)
    end = time.monotonic() + SECONDS
    while (turn := next(turns)) < ROUNDS or time.monotonic() < end:
        flap_and_fiddle(site, turn)
        time.sleep(3 * FULL)
    descriptors_after, memory_kb_after = usage(site.dielb.process.pid)

    print(f"{turn} rounds: {descriptors} -> {descriptors_after} descriptors,", end=" ")
    print(f"{memory_kb} -> {memory_kb_after} kB, sanitized: {sanitized}")
    assert load.stop()["requests"] > 0
    assert all_stay(held)
    assert descriptors_after <= descriptors
    assert memory_kb_after <= memory_kb + SLACK_KB[sanitized]
    site.dielb.stop()

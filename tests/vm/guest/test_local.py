"""Local mode on Debian's kernel, with four real dies."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.system import test_local as local
from tests.system import test_local_recipes as recipes
from tests.system.local_site import Site
from tools.lab import Dielb, vm, wait_until

# Arguments: addresses. Prints each answer's die, CPU and client.
CLIENT = """
import http.client, json, sys
def ask(address):
    connection = http.client.HTTPConnection(address, 80, timeout=60)
    connection.request("GET", "/")
    headers = connection.getresponse().headers
    return headers["X-Die"], int(headers["X-Cpu"]), headers["X-Client"]
print(json.dumps([ask(address) for address in sys.argv[1:] for _ in range(40)]))
"""

# Keeps its CPU from the kernel's thread while it sends more than that thread's queue holds.
OVERFLOW = """
import os, socket, sys
def hog():
    os.sched_setaffinity(0, {int(sys.argv[2])})
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(50))
    os.write(ready, b".")
    while os.getppid() == parent:
        pass
    os._exit(0)
parent, (waiting, ready) = os.getpid(), os.pipe()
os.sched_setaffinity(0, {0})
os.fork() or hog()
os.read(waiting, 1)
sender = socket.socket(type=socket.SOCK_DGRAM)
for _ in range(12000):
    sender.sendto(b"x", (sys.argv[1], 53))
"""


@pytest.fixture
def site(lab):
    site = Site(lab)
    assert site.real
    assert site.names == ["0", "1", "2", "3"]
    return site


def test_every_program_loads_with_every_feature(site):
    site.server.run("modprobe", "8021q")
    site.server.ip("link add link eth0 name eth0.7 up type vlan id 7")
    site.server.forward()
    local.start_plain(site)
    keys = {"steer": "on", "tunnel_from": "10.9.0.0/24", "deny": "10.8.0.0/24"}
    config = site.config(policy="round-robin", **keys) | {"interfaces": ["eth0", "eth0.7"]}
    site.balance(config)
    for port, mode in enumerate(["nat", "direct", "tunnel"], 81):
        config["services"][mode] = {
            "listen": [f"198.51.100.1:{port}", f"[2001:db8:9::1]:{port}"],
            "mode": mode,
            "dies": {"a": {"targets": ["10.1.0.50", "2001:db8:1::50"]}},
        }
    site.dielb.reload(config | {"max-flows": 4096})
    wait_until(lambda: "resized" in site.dielb.log, "the resize", timeout=60)
    assert len(site.dielb.status()["services"]) == 4
    site.assert_placed()


def test_dies_auto_finds_four_dies_behind_one_nginx(site):
    recipes.test_one_nginx(site)
    assert [die["cpus"] for die in site.dielb.dies().values()] == ["0-1", "2-3", "4-5", "6-7"]
    site.server.sysctl({"net.ipv4.tcp_syncookies": 2})
    site.assert_placed(ask=recipes.ask_nginx(site))
    assert site.server.counters()["TcpExtSyncookiesRecv"]


def test_apache_with_php(site):
    recipes.test_apache_with_php(site)


def test_instances_in_cpusets(site):
    recipes.test_instances_in_cpusets(site)


def test_haproxy(site):
    recipes.test_haproxy(site)


def test_redis(site):
    recipes.test_redis(site)


def test_go(site):
    recipes.test_go(site)


@pytest.fixture
def on_the_nic(site):
    """The site's server, with the machine's NIC in place of its veth."""
    site.server.ip("link delete eth0")
    prefixes = f"{vm.GUEST_V4}/24", f"{vm.GUEST_V6}/64"
    subprocess.run(["ip", "link", "set", "eth0", "netns", str(site.server.pid)], check=True)
    try:
        site.server.ip("link set eth0 up")
        site.server.add_addresses("eth0", *prefixes)
        yield site
    finally:
        if hasattr(site, "dielb"):
            site.dielb.unload()
        site.server.ip("link set eth0 netns 1")
        for words in f"add {prefixes[0]}", f"add {prefixes[1]} nodad":
            subprocess.run(f"ip address {words} dev eth0".split(), check=True)
        subprocess.run(["ip", "link", "set", "eth0", "up"], check=True)


def test_packets_and_memory_stay_on_the_die(on_the_nic):
    site = on_the_nic
    servers = local.start_plain(site)
    site.balance(site.config(policy="round-robin", steer="on"))
    done = vm.outside(sys.executable, "-c", CLIENT, vm.GUEST_V4, vm.GUEST_V6, timeout=300)
    assert done.returncode == 0, done.stderr
    answers = json.loads(done.stdout)
    assert {die for die, _, _ in answers} == set(site.names)
    assert [(die, cpu) for die, cpu, _ in answers if cpu not in site.cpus[die]] == []
    assert {client for _, _, client in answers} == {f"::ffff:{vm.OUTSIDE_V4}", vm.OUTSIDE_V6}
    assert site.server.checksum_errors() == 0
    print(site.dielb.ctl("status").stdout)

    for die, server in servers.items():
        maps = Path(f"/proc/{server.pid}/numa_maps").read_text().splitlines()
        own = "".join(line for line in maps if "anon=" in line and "file=" not in line)
        assert set(re.findall(r" N(\d+)=", own)) == {die}
        assert site.dielb.dies()[die]["local_pages_total"] > 0


def test_an_overflow_of_a_steering_queue_is_counted(site):
    listener = "import socket, time; s = socket.socket(type=2); s.bind(('', 53)); time.sleep(3600)"
    site.server.spawn("taskset", "-c", "7", sys.executable, "-IS", "-c", listener)
    keys = {"protocol": "udp", "steer": "on", "check": {"type": "none"}}
    dielb = Dielb(site.server, site.config(listen=f"{site.service4}:53", **keys)).start()
    dielb.wait_healthy()
    throttle = Path("/proc/sys/kernel/sched_rt_runtime_us")
    before = throttle.read_text()
    throttle.write_text("-1")
    try:
        site.client.run(sys.executable, "-IS", "-c", OVERFLOW, site.service4, 7)
    finally:
        throttle.write_text(before)
    wait_until(lambda: dielb.status()["events"]["steer_arrived"] >= 4096, "the queue to empty")
    events = dielb.status()["events"]
    print(events)
    assert events["steered"] - events["steer_arrived"] > 1000

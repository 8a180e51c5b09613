"""Local mode: which listener gets a connection, as servers and addresses come and go."""

import contextlib
import os
import signal
import sys
import time

import pytest

from tests.system.local_site import Site, Traffic, exchange
from tools.lab import Nginx, wait_until

WILDCARDS = ["0.0.0.0:80", "[::]:80"]

# Dual-stack, on the device that is given. SIGUSR1 makes it pause listening, as HAProxy can.
PLAIN_SERVER = r"""
import os, signal, socket, sys
listener = socket.socket(socket.AF_INET6)
listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, sys.argv[1].encode())
listener.bind(("::", 80))
listener.listen(1024)
def again(*_):
    listener.shutdown(socket.SHUT_RD)
    listener.listen(1024)
    print("again", flush=True)
signal.signal(signal.SIGUSR1, again)
while True:
    connection, client = listener.accept()
    with connection:
        if connection.recv(4096):
            cpu = connection.getsockopt(socket.SOL_SOCKET, socket.SO_INCOMING_CPU)
            connection.sendall((f"HTTP/1.1 200 OK\r\nX-Die: {os.environ['DIELB_DIE']}\r\n"
                f"X-Client: {client[0]}\r\nX-Cpu: {cpu}\r\nContent-Length: 0\r\n\r\n").encode())
"""


@pytest.fixture
def site(lab):
    return Site(lab)


def start_plain(site, device=""):
    command = [sys.executable, "-IS", "-c", PLAIN_SERVER, device]
    return {die: site.server.spawn(*site.launcher(die), *command) for die in site.names}


def instances(site, *, shared=True, **keywords):
    """An nginx for each die, not yet started, and the `dies` that name them."""
    servers, dies = {}, {}
    for die in site.names:
        port = 80 if shared else 8000 + int(die)
        own = {"reuseport": True} if shared else {"addresses": ["127.0.0.1", "[::1]"]}
        servers[die] = Nginx(
            site.server, die, port=port, launcher=site.launcher(die), **own | keywords
        )
        dies[die] = {"targets": [f"127.0.0.1:{port}", f"[::1]:{port}"]}
    return servers, "auto" if shared else dies


def serve(site, *, shared=True, nginx=None, **keys):
    servers, dies = instances(site, shared=shared, **nginx or {})
    for server in servers.values():
        server.start()
    site.balance(site.config(**{"dies": dies, "policy": "round-robin"} | keys))
    return servers


both_layouts = pytest.mark.parametrize("shared", [True, False], ids=["one port", "a port each"])


@both_layouts
def test_connections_reach_the_chosen_die_also_with_syn_cookies(site, shared):
    serve(site, shared=shared)
    site.assert_placed()
    site.server.sysctl({"net.ipv4.tcp_syncookies": 2})
    site.assert_placed()
    site.assert_placed(ask=site.ask_with_the_first_ack)
    assert site.server.counters()["TcpExtSyncookiesRecv"] >= 12
    wait_until(lambda: site.dielb.total("connections") == 0, "the counts to return to 0")
    assert site.server.get(site.service4).status == 200


def test_a_dies_connections_spread_over_its_listeners(site):
    serve(site, nginx={"workers": 3})
    site.wait_up(lambda _: 6)
    workers = set()

    def all_seen():
        workers.add(site.client.get(site.service4).headers["X-Worker"])
        return len(workers) == 3 * len(site.names)

    wait_until(all_seen, "every worker to answer", interval=0)


def test_listeners_that_are_bound_to_the_interface(site):
    start_plain(site, "eth0")
    site.balance(site.config(policy="round-robin"))
    site.assert_placed()


@both_layouts
def test_a_restarted_instance_returns_and_its_port_is_never_held(site, shared):
    servers = serve(site, shared=shared)
    port, others = (80, 2 * len(site.names) - 2) if shared else (8000, 0)
    for _ in range(2):
        servers["0"].kill()
        wait_until(lambda: site.server.listeners(port) == others, "the port to be free")
        assert "0" not in site.tally(10)
        with Traffic(site) as traffic:
            began = time.monotonic()
            servers["0"].start()
            print(f"serving {traffic.wait_for('0', began):.2f} s after its start")
        assert not traffic.failures


def test_a_listener_that_pauses_between_two_scans_is_taken_again(site):
    servers = start_plain(site)
    site.balance(site.config(policy="round-robin"))
    with site.daemon_paused():
        servers["0"].signal(signal.SIGUSR1)
        wait_until(lambda: "again" in servers["0"].log, "the pause")

    def only_its_own():
        before = site.fallbacks()
        return "0" in site.tally(12) and site.fallbacks() == before

    wait_until(only_its_own, "die 0 to be used")


def test_dies_stay_up_while_one_nginx_replaces_its_workers(site):
    masks = " ".join(f"{1 << min(cpus):b}" for cpus in site.cpus.values())
    pinned = {"workers": len(site.names), "main": f"worker_cpu_affinity {masks};"}
    nginx = Nginx(site.server, "all", reuseport=True, **pinned).start()
    site.balance(site.config(policy="round-robin"))
    with Traffic(site) as traffic:
        for _ in range(3):
            old = site.workers(nginx.process)
            nginx.reload()
            wait_until(lambda old=old: not site.workers(nginx.process) & old, "new workers")
            traffic.wait_more(60)
    # A worker that leaves closes the connections whose request it has not yet read.
    assert not [
        error for _, error in traffic.failures if not isinstance(error, ConnectionResetError)
    ]
    assert len(traffic.failures) <= 3 * len(site.names)
    assert not site.fallbacks()
    assert "up -> down" not in site.dielb.log


@both_layouts
def test_a_frozen_instance_stops_getting_connections(site, shared):
    servers = serve(site, shared=shared)
    began = time.monotonic()
    servers["0"].freeze()
    assert "stopped" in site.dielb.wait_state("0", "down")["reason"]
    print(f"down {time.monotonic() - began:.2f} s after SIGSTOP")
    wait_until(lambda: not any(t["healthy"] for t in site.dielb.dies()["0"]["targets"]))
    site.assert_placed(dies=site.names[1:])
    servers["0"].thaw()
    site.wait_up()
    site.assert_placed()


def test_one_frozen_worker_leaves_its_die_serving(site):
    servers = serve(site, nginx={"workers": 2})
    site.wait_up(lambda _: 4)
    began = time.monotonic()
    os.kill(min(site.workers(servers["0"].process)), signal.SIGSTOP)
    wait_until(lambda: sum(t["healthy"] for t in site.dielb.dies()["0"]["targets"]) == 2)
    print(f"avoided {time.monotonic() - began:.2f} s after SIGSTOP")
    assert "stopped" in site.dielb.wait_state("0", "up")["reason"]
    site.assert_placed()


def test_a_check_reaches_its_own_die_on_a_shared_port(site):
    servers, _ = instances(site)
    for server in servers.values():
        server.add_file("ok", 1)
        server.start()
    check = {"type": "http", "path": "/files/ok", "interval": "50ms", "timeout": "10s", "fall": 1}
    site.balance(site.config(policy="round-robin", check=check))
    (servers["1"].files / "ok").unlink()
    assert "404" in site.dielb.wait_state("1", "down")["reason"]
    wait_until(lambda: site.dielb.dies()["1"]["checks_failed_total"] >= 20, "more checks")
    passed = site.dielb.dies()["1"]["checks_passed_total"]
    site.assert_placed(dies=[die for die in site.names if die != "1"])
    wait_until(lambda: site.dielb.dies()["1"]["checks_failed_total"] >= 40, "more checks")
    assert site.dielb.dies()["1"]["checks_passed_total"] == passed
    assert site.dielb.dies()["0"]["checks_failed_total"] == 0


def test_an_unpinned_worker_is_named_and_used_once_it_is_pinned(site):
    servers = serve(site)
    [worker] = site.workers(servers["0"].process)
    os.sched_setaffinity(worker, os.sched_getaffinity(0))
    wait_until(lambda: f"worker {worker} " in site.status()["note"], "the note")
    assert "not pinned" in site.dielb.ctl("status").stdout
    assert f"worker {worker} " in site.dielb.log
    site.assert_placed(dies=site.names[1:])
    os.sched_setaffinity(worker, site.cpus["0"])
    site.wait_up()
    site.assert_placed()


def test_workers_that_share_one_listener_are_told_to_use_reuseport(site):
    Nginx(site.server, "all", workers=2).start()
    site.balance(site.config(), wait=False)
    wait_until(lambda: "SO_REUSEPORT" in site.status()["note"], "the note")
    assert site.tally(5) == {"all": 5}
    assert site.fallbacks() == {"no_die": 5}


def test_with_every_die_drained_the_kernel_delivers(site):
    serve(site)
    for die in site.names:
        site.dielb.ctl("drain", "web", die, "--force")
    site.tally(7)
    site.tally(3, site.service6)
    assert site.fallbacks() == {"no_die": 10}
    assert site.dielb.total("connections_total") == 0
    assert site.dielb.metric("dielb_fallbacks_total", service="web", reason="no_die") == 10


def test_a_family_that_no_target_takes_is_named(site):
    servers, dies = instances(site, shared=False)
    for die, server in servers.items():
        server.start()
        dies[die]["targets"].pop()
    site.balance(site.config(dies=dies), wait=False)
    wait_until(lambda: f"[{site.service6}]:80" in site.status()["note"], "the note")


@both_layouts
def test_servers_may_start_after_the_daemon(site, shared):
    servers, dies = instances(site, shared=shared)
    site.balance(site.config(dies=dies, policy="round-robin"), wait=False)
    with pytest.raises(ConnectionRefusedError):
        site.client.connect(site.service4)
    assert site.fallbacks() == {"no_die": 1}
    for server in servers.values():
        server.start()
    if shared:
        site.tally(20)
    site.wait_up()
    site.assert_placed()


@both_layouts
def test_the_daemon_knows_the_listeners_from_its_first_moment(site, shared):
    # These make the search for workers as slow as on a busy server.
    crowd = "import os, time; [os.dup(0) for _ in range(900)]; [os.fork() for _ in range(3)]; "
    site.server.spawn(sys.executable, "-IS", "-c", crowd + "time.sleep(600)")
    servers, dies = instances(site, shared=shared)
    for server in servers.values():
        server.start()
    site.balance(site.config(dies=dies), wait=False)
    site.tally(50)
    with Traffic(site) as traffic:
        for _ in range(2):
            site.dielb.restart()
            traffic.wait_more()
    assert not traffic.failures
    assert not site.fallbacks()
    assert "-> down" not in site.dielb.log


@both_layouts
def test_connections_survive_unloading(site, shared):
    serve(site, shared=shared, steer="on")
    with contextlib.ExitStack() as stack:
        addresses = site.service_addresses * 4
        connections = [stack.enter_context(site.client.connect(address)) for address in addresses]
        dies = [exchange(connection)["X-Die"] for connection in connections]
        site.dielb.unload()
        assert "xdp" not in site.server.ip("link show eth0")
        assert [exchange(connection)["X-Die"] for connection in connections] == dies
    if shared:
        site.tally(5)


def test_a_wildcard_follows_addresses(site):
    start_plain(site)
    site.balance(site.config(listen=WILDCARDS, policy="round-robin"))
    site.assert_placed([*site.service_addresses, site.server.address4, site.server.address6])
    added = ["192.0.2.77", "2001:db8::77"]
    for _ in range(2):
        site.server.add_addresses("eth0", *added)
        for address in added:

            def is_balanced(address=address):
                before = site.placed()
                site.tally(1, address)
                return site.placed() != before

            wait_until(is_balanced, f"{address} to be served")
        site.assert_placed(added)
        site.server.ip(*(f"address delete {a}/{128 if ':' in a else 32} dev eth0" for a in added))
        site.assert_placed()


def test_a_wildcard_leaves_other_listeners_alone(site):
    serve(site, listen=WILDCARDS)
    addresses = [site.service4, f"[{site.service6}]", "127.0.0.1", "[::1]"]
    with site.daemon_paused():
        other = Nginx(site.server, "other", addresses=addresses, reuseport=True).start()
        assert site.tally(5) + site.tally(5, site.service6) == {"other": 10}
    assert site.fallbacks() == {"other_listener": 10}
    site.assert_placed([site.server.address4, site.server.address6])
    for address in "127.0.0.1", "::1":
        assert site.server.get(address).headers["X-Die"] == "other"
    other.stop()
    site.assert_placed()


@pytest.mark.parametrize("listen", [WILDCARDS, ["192.0.2.10:80", "[2001:db8::10]:80"]])
def test_a_private_listener_is_never_exposed(site, listen):
    private = ["127.0.0.1", "[::1]"]
    Nginx(site.server, "private", addresses=private, launcher=site.launcher("0")).start()
    site.balance(site.config(listen=listen), wait=False)
    assert "nothing listens" in site.status()["note"]
    for address in site.service_addresses:
        with pytest.raises(ConnectionRefusedError):
            site.client.connect(address)


def test_a_wildcard_leaves_forwarded_traffic_alone(site):
    behind = site.lab.host("behind")
    site.lab.link(site.server, "back", behind, "eth0")
    site.server.add_addresses("back", "10.2.0.1/24", "2001:db8:2::1/64")
    behind.add_addresses("eth0", "10.2.0.2/24", "2001:db8:2::2/64")
    behind.ip("route add default via 10.2.0.1", "route add default via 2001:db8:2::1")
    site.server.forward()
    Nginx(behind, "behind").start()
    serve(site, listen=WILDCARDS, steer="on")
    assert site.tally(5, behind.address4) + site.tally(5, behind.address6) == {"behind": 10}
    assert not site.fallbacks()
    assert site.dielb.total("packets_in_total") == 0


def test_steering_processes_each_connection_on_its_die(site):
    start_plain(site)
    site.balance(site.config(policy="round-robin", steer="on"))

    def ask(address):
        with site.client.connect(address) as connection:
            headers = exchange(connection)
        assert int(headers["X-Cpu"]) in site.cpus[headers["X-Die"]]
        return headers["X-Die"], headers["X-Client"]

    for _ in range(4):
        site.assert_placed(ask=ask)

    def nothing_lost():
        events = site.dielb.status()["events"]
        return events["steered"] == events["steer_arrived"] > 0

    wait_until(nothing_lost, "every steered packet to arrive")
    assert site.lab.checksum_errors() == 0


@pytest.mark.parametrize("xdp_mode", ["native", "generic"])
@pytest.mark.parametrize("offload", [True, False], ids=["offload on", "steered"])
def test_large_transfers_on_a_veth(site, offload, xdp_mode):
    if offload:
        for host in site.client, site.server:
            host.run("ethtool", "-K", "eth0", "tx", "on", "tso", "on", "gro", "off")
    servers, dies = instances(site, shared=False)
    for server in servers.values():
        content = server.start().add_file("large", 4 << 20)
    config = site.config(dies=dies, policy="round-robin", steer="auto" if offload else "on")
    site.balance(config | {"xdp-mode": xdp_mode})
    for host in [site.service4, f"[{site.service6}]"] * 2:
        assert site.client.get(host.strip("[]"), path="/files/large").body == content.read_bytes()
        site.client.run("curl", "-fsST", content, f"http://{host}/files/copy")
    copies = [copy for server in servers.values() for copy in server.files.glob("copy")]
    assert {copy.read_bytes() for copy in copies} == {content.read_bytes()}
    assert site.lab.checksum_errors() == 0
    wait_until(lambda: site.dielb.total("connections") == site.dielb.total("pending") == 0)


def test_status_shows_the_probes(site):
    servers = serve(site)
    burner = site.server.spawn(*site.launcher("0"), "nice", "sh", "-c", "while :; do :; done")
    wait_until(lambda: (site.dielb.dies()["0"].get("cpu_use") or 0) > 0.5, "the CPU use")
    burner.kill()

    # Connections from the server itself bypass XDP.
    for server in servers.values():
        server.freeze()
    with contextlib.ExitStack() as stack:
        for _ in range(9):
            stack.enter_context(site.server.connect("127.0.0.1"))
        wait_until(lambda: site.dielb.total("accept_queue") == 9, "the accept queues")
    for name, die in site.dielb.dies().items():
        assert die["listeners"] == 2
        assert site.dielb.metric("dielb_die_listeners", die=name) == 2
        if os.path.exists("/sys/devices/system/node/node0/numastat"):
            assert die["local_pages_total"] > 0
            assert die["remote_pages_total"] >= 0
    print(site.dielb.ctl("status").stdout)

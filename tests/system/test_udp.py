"""UDP in all four modes."""

import contextlib
import signal
import socket
import time

import pytest

from tests.system.routed import (
    QUICK_CHECK,
    SERVICES,
    Datagrams,
    Site,
    both,
    configuration,
    route,
    start,
    start_echo,
    subnets,
    two_cpus,
)
from tests.system.serving import every_mode
from tools.lab import OneServer, wait_until


def deploy(lab, mode, run, **keys):
    """Two dies, each started by `run`. Gives the client, the balancer and the dies' processes."""
    keys["protocol"] = "udp"
    if mode == "local":
        net = OneServer(lab)
        cpus = two_cpus()
        processes = [run(net.server, str(i), SERVICES, cpu=cpu) for i, cpu in enumerate(cpus)]
        dies = {str(i): {"cpus": str(cpu)} for i, cpu in enumerate(cpus)}
        return (
            net.client,
            start(net.server, configuration(53, mode=mode, dies=dies, **keys)),
            processes,
        )
    site = Site(lab, mode)
    if mode == "tunnel":
        # A server's link has room for the tunnel, but its replies must fit the client's.
        for server in site.servers:
            route(server, subnets(1), both(site.router), "mtu 1500")
    processes = [run(s, s.name, both(s) if mode == "nat" else SERVICES) for s in site.servers]
    return site.client, site.balance(53, **keys), processes


def start_dnsmasq(host, name, bound):
    process = host.spawn(
        *("dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--pid-file=", "--no-hosts"),
        *("--no-resolv", "--log-facility=-", "--bind-interfaces", f"--txt-record=die.test,{name}"),
        *(f"--listen-address={address}" for address in bound),
    )
    process.wait_ready(lambda: "started" in process.log, "dnsmasq to listen")
    return process


@every_mode
def test_dnsmasq_serves(lab, mode):
    if mode == "local":
        # dnsmasq does not share its port, so a server has one.
        net = OneServer(lab)
        start_dnsmasq(net.server, "0", SERVICES)
        config = configuration(53, mode=mode, protocol="udp", dies="auto", check={})
        client, dielb, names = net.client, start(net.server, config), {'"0"'}
    else:
        client, dielb, _ = deploy(lab, mode, start_dnsmasq, policy="round-robin", check={})
        names = {'"0"', '"1"'}
    for address in SERVICES:
        # dig rejects a reply from any address but the one it asked.
        asked = client.run(
            "dig", "+short", "+tries=1", "+time=10", f"@{address}", *["die.test", "TXT"] * 8
        )
        assert len(asked.stdout.split()) == 8
        assert set(asked.stdout.split()) == names
    assert dielb.total("packets_in_total") >= 16
    assert lab.checksum_errors() == 0


@every_mode
def test_a_flow_keeps_its_die_with_its_fragments_until_it_is_idle(lab, mode):
    client, dielb, _ = deploy(
        lab, mode, start_echo, policy="round-robin", idle_timeout="3s", check={}
    )
    flows = [Datagrams(client, address) for address in SERVICES for _ in range(4)]
    dies = [flow.ask() for flow in flows]
    assert sorted(dies) == ["0"] * 4 + ["1"] * 4
    assert [flow.ask() for flow in reversed(flows)] == dies[::-1]
    assert [flow.ask(bytes(range(250)) * 20) for flow in flows] == dies
    assert dielb.total("connections_total") >= len(flows)
    wait_until(lambda: dielb.total("connections") == 0, "the flows to expire", timeout=60)
    assert dielb.total("pending") == 0
    before = dielb.total("connections_total")
    flows[0].ask()
    flows[0].ask()
    wait_until(lambda: dielb.total("connections_total") == before + 1, "a new flow")
    assert lab.checksum_errors() == 0


@pytest.mark.parametrize("mode", ["local", "nat"])
def test_a_request_is_pending_until_its_reply(lab, mode):
    client, dielb, processes = deploy(lab, mode, start_echo, pending_timeout="60s", check={})
    flows = [Datagrams(client, address) for address in SERVICES for _ in range(2)]
    for flow in flows:
        flow.ask()
    assert dielb.total("pending") == 0
    for flow in flows[1:]:
        flow.send(b"hold")
    wait_until(lambda: sum(p.log.count("holding") for p in processes) == 3, "the requests")
    assert dielb.total("pending") == 3
    for process in processes:
        process.signal(signal.SIGUSR1)
    for flow in flows[1:]:
        assert flow.sock.recv(100).endswith(b" hold")
    assert dielb.total("pending") == 0


@every_mode
def test_a_steady_sender_moves_when_its_die_fails(lab, mode):
    client, dielb, processes = deploy(
        lab, mode, start_echo, policy="round-robin", check=QUICK_CHECK
    )
    flows = [Datagrams(client, address) for address in SERVICES for _ in range(2)]
    assert [flow.ask() for flow in flows].count("0") == 2
    processes[0].kill()
    for flow in flows:
        wait_until(lambda flow=flow: flow.try_asking() == "1", "the flow to move")
    wait_until(lambda: dielb.dies()["0"]["state"] == "down", "the die to be down")
    processes[1].kill()
    wait_until(lambda: dielb.ctl("ready", check=False).returncode == 1, "no die to be left")
    if mode != "local":
        # The servers' kernels limit their ICMP errors, and the silence between those is no proof.
        time.sleep(2)
        assert "down -> up" not in dielb.log
    for address in SERVICES:
        flow = Datagrams(client, address)
        flow.sock.connect(flow.to)
        with pytest.raises(ConnectionRefusedError):
            flow.ask()


def test_a_fragment_without_its_first_part_reaches_no_die_and_is_counted(lab):
    client, dielb, _ = deploy(lab, "nat", start_echo, check={})
    raw = client.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
    header = bytes.fromhex("4500 0000 1234 00b9 4011 0000 00000000") + socket.inet_aton(SERVICES[0])
    with contextlib.closing(raw):
        raw.sendto(header + bytes(100), (SERVICES[0], 0))
    wait_until(lambda: dielb.metric("dielb_events_total", event="stray_fragment") == 1, "the count")
    assert dielb.total("packets_in_total") == 0

"""dielbctl doctor: break one thing in a sound lab, see it named, and apply the remedy."""

import json
import os
import shutil
import socket
import sys

import pytest

from tools.lab import Dielb, FrontBox, Nginx, OneServer, program, wait_until

# Unusual, as doctor also looks for the port in the machine's other namespaces.
PORT = 18473
IN_PEER = "in the peer's namespace: "
XDP_PASS, XDP_TX = 2, 3
two_cpus = pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs CPUs 0 and 1")


def run_doctor(host, config, *options, launcher=(), dielbctl=None):
    if config is not None:
        path = host.dir / "doctor.yaml"
        path.write_text(config if isinstance(config, str) else json.dumps(config))
        options = ("--config", path, *options)
    words = (dielbctl or program("dielbctl"), "--socket", host.dir / "none.sock", "doctor")
    return host.run(*launcher, *words, *options, check=False)


def findings(host, config, check, *levels, **keywords):
    """One check's faults and advice. Also holds the exit status to the number of faults."""
    result = run_doctor(host, config, "--json", **keywords)
    report = json.loads(result.stdout)
    assert result.returncode == (report["faults"] > 0), result.stderr
    assert all(f["remedy"] for f in report["findings"] if f["level"] in ("fault", "advice"))
    levels = levels or ("fault", "advice")
    return [f for f in report["findings"] if f["check"] == check and f["level"] in levels]


def expect(host, config, check, level, words, **keywords):
    """The remedy of the one finding that has these words."""
    found = findings(host, config, check, **keywords)
    matching = [f for f in found if words in f["text"]]
    assert [f["level"] for f in matching] == [level], found
    return matching[0]["remedy"]


def xdp_program(host, name, verdict):
    source = f'__attribute__((section("xdp"))) int {name}(void *c) {{ return {verdict}; }}'
    binary = host.dir / f"{name}.o"
    host.run("clang", "-O2", "-target", "bpf", "-xc", "-c", "-o", binary, "-", stdin=source)
    return binary


def with_target(net, address):
    return net.config(listen="192.0.2.10:80", dies={"a": {"targets": address}})


@pytest.mark.parametrize("mode", ["nat", "direct", "tunnel"])
def test_a_sound_front_box_has_nothing_to_mend(lab, mode):
    net = FrontBox(lab, mode)
    result = run_doctor(net.box, net.config())
    assert result.returncode == 0
    assert result.stdout.endswith("0 faults, 0 pieces of advice\n"), result.stdout


def test_without_a_file_the_host_is_checked_and_gets_only_advice(lab):
    if os.path.exists("/etc/dielb/dielb.yaml"):
        pytest.skip("this machine has a config file")
    net = OneServer(lab)
    net.client.run("ethtool", "-K", "eth0", "gro", "off")
    expect(net.server, None, "offloads", "advice", "GRO off")
    expect(net.server, None, "forwarding", "advice", "off on eth0")
    assert run_doctor(net.server, None).returncode == 0


def test_a_bad_or_missing_file_is_a_fault(lab):
    host = lab.host("host")
    expect(host, "interfaces: eth0\nsurprise: 1\n", "config", "fault", "doctor.yaml:2:")
    result = run_doctor(host, None, "--config", host.dir / "absent.yaml")
    assert result.returncode == 1
    assert "absent.yaml" in result.stdout


def test_unknown_and_dead_interfaces(lab):
    net = FrontBox(lab)
    config = net.config() | {"interfaces": ["front", "bakc"]}
    expect(net.box, config, "interfaces", "fault", "this host has front, back")
    net.box.ip("link set front down")
    remedy = expect(net.box, config, "interfaces", "fault", "front is down")
    assert remedy.startswith("ip link set front up")


@pytest.mark.parametrize(("setting", "words"), [("gro off", "GRO off"), ("tx on", "checksums")])
def test_a_veth_peers_offload_is_named_and_mended(lab, setting, words):
    net = FrontBox(lab)
    net.client.run("ethtool", "-K", "eth0", *setting.split())
    remedy = expect(net.box, net.config(), "offloads", "fault", words)
    assert remedy.startswith(IN_PEER)
    net.client.run("sh", "-c", remedy.removeprefix(IN_PEER))
    assert not findings(net.box, net.config(), "offloads")


def test_offloads_matter_only_to_the_modes_that_they_break(lab):
    net = FrontBox(lab)
    net.client.run("ethtool", "-K", "eth0", "gro", "off")
    assert not findings(net.box, net.config() | {"xdp-mode": "generic"}, "offloads")
    local = net.config(mode="local", dies="auto")
    assert not findings(net.box, local, "offloads")
    net.client.run("ethtool", "-K", "eth0", "tx", "on")
    expect(net.box, local, "offloads", "advice", "checksums")
    local["services"]["web"]["steer"] = "on"
    expect(net.box, local, "offloads", "fault", "checksums")


def test_another_xdp_program_is_named_and_removed(lab):
    net = FrontBox(lab)
    binary = xdp_program(net.box, "bystander", XDP_PASS)
    for mode in "xdpdrv", "xdpgeneric":
        net.box.ip(f"link set front {mode} object {binary} section xdp")
        remedy = expect(net.box, net.config(), "xdp", "fault", '"bystander"')
        net.box.run("sh", "-c", remedy.partition("or: ")[2])
        assert not findings(net.box, net.config(), "xdp")


def test_a_bridge_has_no_native_xdp(lab):
    net = FrontBox(lab)
    config = net.config() | {"interfaces": "br0"}
    expect(net.switch, config, "xdp", "advice", "generic XDP")
    expect(net.switch, config | {"xdp-mode": "native"}, "xdp", "fault", "will not start")


def test_a_running_daemon_gives_its_file_and_is_no_stranger(lab):
    net = FrontBox(lab)
    with Dielb(net.box, net.config()) as dielb:
        output = dielb.ctl("doctor").stdout
    assert f"{dielb.config_path} is valid" in output
    assert "dielb runs on front in native mode" in output


@pytest.mark.parametrize("family", [4, 6])
def test_forwarding_is_named_and_mended(lab, family):
    net = FrontBox(lab)
    net.box.sysctl({f"net.ipv{family}.conf.back.forwarding": 0})
    words = f"IPv{family} forwarding is off on back"
    net.box.run("sh", "-c", expect(net.box, net.config(), "forwarding", "fault", words))
    assert not findings(net.box, net.config(), "forwarding")


def test_routes_must_suit_the_mode(lab):
    net = FrontBox(lab, "direct")
    net.box.ip("route add 10.3.0.0/24 via 10.2.0.10")
    expect(net.box, with_target(net, "10.9.0.1"), "routes", "fault", "no route to target 10.9.0.1")
    expect(net.box, with_target(net, "10.2.0.1"), "routes", "fault", "this host itself")
    expect(net.box, with_target(net, "10.3.0.1"), "routes", "fault", "on-link")
    expect(net.box, net.config() | {"interfaces": "front"}, "routes", "advice", "slow path")
    net.mode = "nat"
    assert not findings(net.box, with_target(net, "10.3.0.1"), "routes")
    expect(net.box, net.config() | {"interfaces": "front"}, "routes", "fault", "not translated")


def test_mtus_that_lose_packets(lab):
    net = FrontBox(lab)
    expect(net.box, net.config(mode="tunnel"), "routes", "advice", "take 1520")
    expect(net.box, net.config(mode="tunnel"), "routes", "advice", "take 1540")
    net.box.ip("link set back mtu 1400")
    expect(net.box, net.config(), "routes", "advice", "MTU 1400")
    expect(net.box, net.config(), "offloads", "advice", "has 1500")


@pytest.mark.skipif(not shutil.which("nft", path="/usr/sbin"), reason="needs nftables")
def test_bypassed_firewall_rules_are_advice_on_a_front_box_only(lab):
    net = FrontBox(lab)
    chain = "chain through { type filter hook forward priority 0; policy drop; }"
    net.box.run("nft", "-f", "-", stdin=f"table inet guard {{\n{chain}\n}}\n")
    expect(net.box, net.config(), "firewall", "advice", "nftables inet guard through")
    assert not findings(net.box, net.config(mode="local", dies="auto"), "firewall")


def test_missing_privileges(lab):
    net = FrontBox(lab)
    confined = ("setpriv", "--bounding-set=-bpf,-perfmon")
    words = "CAP_PERFMON, CAP_BPF"
    expect(net.box, net.config(), "privileges", "fault", words, launcher=confined)
    confined = ("setpriv", "--bounding-set=-sys_admin")
    expect(net.box, net.config(), "privileges", "advice", "CAP_SYS_ADMIN", launcher=confined)
    as_nobody = {
        "launcher": ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"),
        "dielbctl": shutil.copy(program("dielbctl"), lab.dir),
    }
    expect(net.box, net.config(), "privileges", "advice", "this user lacks", **as_nobody)
    assert findings(net.box, net.config(), "firewall", "skipped", **as_nobody)
    assert run_doctor(net.box, net.config(), **as_nobody).returncode == 0


def test_a_listener_that_is_absent_elsewhere_or_present(lab):
    net = OneServer(lab)
    config = net.config([PORT], listen=f"{net.service4}:{PORT}")
    assert "start the server" in expect(net.server, config, "listeners", "fault", "nothing listens")
    Nginx(net.client, "contained", port=PORT).start()
    expect(net.server, config, "listeners", "fault", "another network namespace")
    Nginx(net.server, "here", port=PORT, launcher=("taskset", "-c", "0")).start()
    assert not findings(net.server, config, "listeners")


@two_cpus
def test_workers_that_are_unpinned_or_stopped(lab):
    net = OneServer(lab)
    config = net.config([PORT], dies={"a": {"cpus": "0"}, "b": {"cpus": "1"}})
    shared = {"port": PORT, "reuseport": True, "workers": 2}
    loose = Nginx(net.server, "loose", launcher=("taskset", "-c", "0,1"), **shared).start()
    wait_until(
        lambda: sum("(CPUs 0-1)" in f["text"] for f in findings(net.server, config, "listeners"))
        == 2
    )
    loose.stop()
    pinned = Nginx(net.server, "pinned", main="worker_cpu_affinity 01 10;", **shared).start()
    wait_until(lambda: not findings(net.server, config, "listeners"))
    pinned.freeze()
    assert wait_until(lambda: findings(net.server, config, "listeners", "fault"))


def test_a_small_backlog_and_file_limit(lab):
    net = OneServer(lab)
    config = net.config([PORT], listen=f"{net.service4}:{PORT}")
    server = f"import socket; s = socket.create_server(('', {PORT}), backlog=5); s.accept()"
    net.server.spawn("prlimit", "--nofile=512", sys.executable, "-c", server)
    wait_until(lambda: net.server.listeners(PORT))
    expect(net.server, config, "listeners", "advice", "backlog of 5")
    expect(net.server, config, "listeners", "advice", "only 512 open files")


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("net.core.somaxconn", 128, "somaxconn is 128"),
        ("net.ipv4.tcp_syncookies", 0, "SYN flood"),
        ("net.ipv4.ip_local_port_range", "40000 40099", "only 100 ports"),
    ],
)
def test_kernel_limits_are_named_and_mended(lab, key, value, words):
    net = OneServer(lab)
    net.server.sysctl({key: value})
    net.server.run("sh", "-c", expect(net.server, net.config(), "limits", "advice", words))
    assert not findings(net.server, net.config(), "limits")


def test_irqbalance_is_noticed(lab):
    net = OneServer(lab)
    stand_in = net.server.spawn(shutil.copy("/bin/sleep", lab.dir / "irqbalance"), "60")
    wait_until(
        lambda: any(
            f"pid {stand_in.pid})" in f["text"]
            for f in findings(net.server, net.config(), "irqbalance", "advice")
        )
    )


def test_packets_that_the_driver_lost_are_reported(lab):
    net = FrontBox(lab)
    binary = xdp_program(net.box, "mirror", XDP_TX)
    net.client.run("ethtool", "-K", "eth0", "gro", "off")
    net.box.ip(f"link set front xdpdrv object {binary} section xdp")
    with net.client.socket(kind=socket.SOCK_DGRAM) as sender:
        sender.sendto(b"x", (net.box.address4, 9))
    found = wait_until(lambda: findings(net.box, net.config(), "queues"))
    assert "front has lost packets that XDP sent" in found[0]["text"]

"""Starts that must be refused, unloading, privilege, and the warning about firewalls."""

import contextlib
import grp
import os
import socket
import stat
from pathlib import Path

import pytest

from tests.system import attached
from tests.system.serving import Site, all_stay, distinct_modes, every_mode
from tools.lab import Dielb, wait_until

CAP_DAC_READ_SEARCH, CAP_NET_ADMIN, CAP_SYS_PTRACE, CAP_PERFMON, CAP_BPF = 2, 12, 19, 38, 39
FORWARD_RULES = """
table inet guard {
    chain forward { type filter hook forward priority 0; tcp dport 80 drop; }
}
"""


def refusal(dielb, *options, launcher=()):
    """The one line of a run that fails, and that must change nothing."""
    before = attached.footprint(dielb)
    result = dielb.host.run(*launcher, *dielb.argv(*options), check=False)
    assert result.returncode == 1, result.stderr
    assert attached.footprint(dielb) == before
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


@pytest.mark.parametrize("mode", ["local", "nat"])
def test_a_failed_start_says_why_and_changes_nothing(lab, mode):
    site = Site(lab, mode, 1)
    dielb, interfaces = site.dielb, site.net.interfaces

    dielb.configure("interfaces: lo\nservices:\n  web: {listen: 192.0.2.10:80, mode: net}\n")
    assert refusal(dielb).startswith(f"{dielb.config_path}:3: ")

    dielb.configure(site.config())
    unprivileged = ("setpriv", "--bounding-set=-all", "--inh-caps=-all")
    assert "CAP_BPF" in refusal(dielb, launcher=unprivileged)

    dielb.configure(site.config({"interfaces": [*interfaces, "absent0"]}))
    assert '"absent0" does not exist' in refusal(dielb)

    # These fail after the programs are attached.
    dielb.configure(site.config({"control-group": "no-such-group"}))
    assert "no-such-group" in refusal(dielb)
    with site.box.call(socket.create_server, ("127.0.0.1", 9477)):
        dielb.configure(site.config({"metrics": "127.0.0.1:9477"}))
        assert "127.0.0.1:9477" in refusal(dielb)

    other = Dielb(site.box, site.config({"interfaces": interfaces[-1]}), name="other").start()
    other.stop()
    dielb.configure(site.config())
    assert f"{interfaces[-1]} already has another XDP program" in refusal(dielb)
    other.unload()
    assert site.start().connect().die == "a"


def test_a_start_without_forwarding_names_the_setting(lab):
    site = Site(lab, "nat", 1)
    site.box.sysctl({"net.ipv4.ip_forward": 0})
    assert "sysctl -w net.ipv4." in refusal(site.dielb)


def test_a_failed_restart_leaves_the_old_programs_serving(lab):
    site = Site(lab, "nat").start()
    held = site.hold(10)
    site.dielb.stop()
    site.box.ip("link add spare up type veth peer name spare-peer")
    larger = {"interfaces": [*site.net.interfaces, "spare"], "max-flows": 100000}

    config = site.config(larger | {"control-group": "no-such-group"})
    config["services"]["own"] = {"listen": "10.1.0.1:81", "mode": "local", "dies": "auto"}
    site.dielb.configure(config)
    assert "no-such-group" in refusal(site.dielb)
    site.dielb.configure(site.config({"xdp-mode": "generic"}))
    assert "--unload" in refusal(site.dielb)
    assert all_stay(held + site.hold(4))


def test_a_second_daemon_is_refused(lab):
    site = Site(lab, "nat").start()
    dielb = site.dielb
    assert "another dielbd" in refusal(dielb)
    assert "another dielbd" in refusal(dielb, "--socket", dielb.dir / "second.sock")
    assert "another dielbd" in refusal(dielb, "--unload")
    assert all_stay(site.hold(4))
    dielb.ctl("ready")


def test_state_of_an_unknown_layout_is_left_running(lab):
    site = Site(lab, "nat").start()
    held = site.hold(10)
    site.dielb.stop()
    (layout,) = site.box.path(site.dielb.pin_dir).iterdir()
    layout.rename(layout.with_name("v999"))

    assert "layout 999" in refusal(site.dielb)
    assert all_stay(held + site.hold(4))
    site.dielb.unload()
    assert not attached.programs(site.box) and not attached.pins(site.dielb)


def test_state_is_not_touched_from_another_namespace(lab):
    site = Site(lab, "nat").start()
    site.dielb.stop()
    assert "another network namespace" in refusal(
        site.dielb, "--unload", launcher=("unshare", "--net")
    )
    assert all_stay(site.hold(4))


@every_mode
def test_unload_leaves_nothing_behind(lab, mode):
    site = Site(lab, mode)
    site.box.ip("link add spare up type veth peer name spare-peer")
    before = attached.footprint(site.dielb)
    site.start()
    held = site.hold(10)
    site.dielb.restart()
    programs = attached.programs(site.box)
    objects = [("prog", number) for numbers in programs.values() for number in numbers]
    objects += attached.pinned_objects(site.dielb).values()
    assert {device for device, _ in programs} == set(site.net.interfaces)

    site.dielb.unload()
    assert attached.footprint(site.dielb) == before
    wait_until(lambda: not any(attached.exists(site.box, *o) for o in objects), "them to be freed")
    assert "nothing is loaded" in site.dielb.run("--unload").stderr
    if mode == "local":
        assert all_stay(held)


def test_unload_spares_what_others_attached_and_undoes_its_own_mount(lab):
    site = Site(lab, "nat", 1)
    dielb = site.dielb
    site.box.run(*"tc qdisc add dev front clsact".split())
    dielb.pin_dir = dielb.dir / "plain" / "pins"
    dielb.pin_dir.parent.mkdir()
    before = attached.footprint(dielb)

    assert site.start().connect().die == "a"
    dielb.unload()
    assert attached.footprint(dielb) == before


@distinct_modes
def test_the_daemon_keeps_only_the_capabilities_it_needs(lab, mode):
    site = Site(lab, mode, 1).start()
    needed = [CAP_NET_ADMIN, CAP_PERFMON, CAP_BPF]
    needed += [CAP_DAC_READ_SEARCH, CAP_SYS_PTRACE] * (mode == "local")

    for thread in Path(f"/proc/{site.dielb.process.pid}/task").iterdir():
        status = dict(line.split(":", 1) for line in (thread / "status").read_text().splitlines())
        for kind in ("CapEff", "CapPrm", "CapBnd"):
            assert int(status[kind], 16) == sum(1 << capability for capability in needed)
        assert status["NoNewPrivs"].strip() == "1"


def test_a_reload_that_needs_more_privilege_asks_for_a_restart(lab):
    site = Site(lab, "nat").start()
    held = site.hold(10)
    with_local = site.config()
    with_local["services"]["own"] = {"listen": "10.1.0.1:81", "mode": "local", "dies": "auto"}
    group = next(g for g in grp.getgrall() if g.gr_gid not in (0, *os.getgroups()))
    needier = {
        "CAP_SYS_PTRACE": with_local,
        "CAP_NET_BIND_SERVICE": site.config({"metrics": "127.0.0.1:900"}),
        "CAP_CHOWN": site.config({"control-group": group.gr_name}),
    }

    for capability, config in needier.items():
        result = site.dielb.reload(config, check=False)
        assert result.returncode == 1
        assert capability in result.stderr and "restart" in result.stderr
        site.dielb.restart()
        assert all_stay(held)
    socket_file = site.dielb.socket_path.stat()
    assert (socket_file.st_uid, socket_file.st_gid) == (0, group.gr_gid)
    assert stat.S_IMODE(socket_file.st_mode) == 0o660


def test_bad_control_clients_do_not_stall_the_daemon(lab):
    site = Site(lab, "nat").start()
    assert not site.dielb.socket_path.stat().st_mode & stat.S_IRWXO

    with contextlib.ExitStack() as clients:
        for sent in [b"", b'{"command": "sta', b"\xff\0\n", b"x" * 1_000_000] * 5:
            client = clients.enter_context(socket.socket(socket.AF_UNIX))
            client.connect(str(site.dielb.socket_path))
            client.setblocking(False)
            with contextlib.suppress(BlockingIOError, ConnectionError):
                client.send(sent)
        site.servers["a"].kill()
        site.dielb.wait_state("a", "down")
        assert site.spread(10) == {"b": 10}


@distinct_modes
def test_the_start_warns_of_firewall_rules_that_a_service_bypasses(lab, mode):
    site = Site(lab, mode, 1).start()
    assert "firewall" not in site.dielb.log
    site.box.run("nft", "--file", "-", stdin=FORWARD_RULES)
    site.dielb.restart()
    assert ("firewall rules" in site.dielb.log) == (mode != "local")
    assert all_stay(site.hold(2))

"""The host module and doctor on Debian's stock kernel, with VLANs, bonds and a multi-queue NIC."""

import json

import pytest

from tools.lab import program, run, vm


def doctor(tmp_path, interface, launcher=()):
    """The findings, as lines of "LEVEL CHECK TEXT -> REMEDY"."""
    service = {"listen": "0.0.0.0:80", "mode": "local", "dies": "auto"}
    path = tmp_path / "dielb.yaml"
    path.write_text(json.dumps({"interfaces": interface, "services": {"web": service}}))
    words = [*launcher, program("dielbctl"), "doctor", "--json", "--config", path]
    report = json.loads(run(*words, check=False).stdout)
    return "\n".join("{level} {check} {text} -> {remedy}".format(**f) for f in report["findings"])


@pytest.fixture
def host(lab):
    return lab.host("host")


@pytest.mark.parametrize("topic", ["link", "route", "neighbour", "process"])
def test_the_unit_tests_pass_and_none_is_skipped(topic):
    done = run(program(f"test_host_{topic}"))
    assert "SKIPPED" not in done.stdout + done.stderr


def test_the_kernel_and_the_nic_are_fit(tmp_path):
    found = doctor(tmp_path, "eth0")
    for check in "kernel", "privileges", "interfaces", "xdp", "offloads":
        assert f"ok {check} " in found, found


def test_too_few_queues_are_named(tmp_path):
    remedy = ["ethtool", "-L", "eth0", "combined", str(vm.QUEUES)]
    run(*remedy[:-1], "2")
    try:
        found = doctor(tmp_path, "eth0")
    finally:
        run(*remedy)
    assert "advice queues eth0 has 2 queues for 8 CPUs" in found
    assert " ".join(remedy) in found
    assert "ok queues" in doctor(tmp_path, "eth0")


def test_a_vlan_over_a_bond_is_checked_on_every_member(tmp_path, host):
    host.ip(
        "link add bond0 up type bond",
        *(f"link add m{n} master bond0 type veth peer name p{n}" for n in range(2)),
        "link set p0 up",
        "link add link bond0 name bond0.7 up type vlan id 7",
    )
    found = doctor(tmp_path, "bond0.7", host.command())
    assert "advice interfaces m1, a member of bond0.7, is down" in found
    for peer in "p0", "p1":
        assert f"-> ethtool -K {peer} txvlan off" in found
        host.run("ethtool", "-K", peer, "txvlan", "off", "tx", "off")
    assert "ok offloads" in doctor(tmp_path, "bond0.7", host.command())
    assert "m0 is a member of the bond bond0" in doctor(tmp_path, "m0", host.command())


def test_a_device_that_strips_tags_is_named(tmp_path, host):
    # The machine's NIC has no rx-vlan-offload, and a team device has.
    host.ip("link add team0 type team", "link add link team0 name team0.7 type vlan id 7")
    assert "advice offloads team0 strips VLAN tags" in doctor(tmp_path, "team0.7", host.command())
    assert "advice offloads team0 strips VLAN tags" in doctor(tmp_path, "team0", host.command())
    host.run("ethtool", "-K", "team0", "rxvlan", "off")
    assert "strips VLAN tags" not in doctor(tmp_path, "team0.7", host.command())

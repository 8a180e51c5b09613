"""Ordinary clients and an ordinary server, in nat mode and, where it holds, in the others."""

import filecmp
import re

from tests.system.serving import FULL, Site, all_stay, every_mode
from tools.lab import Dielb, FrontBox, ModelDie, Nginx, endpoint, wait_until


def curl(site, *words):
    return site.client.run("curl", "--silent", "--show-error", "--fail", *words, timeout=300).stdout


@every_mode
def test_curl_and_wrk_reach_nginx_from_their_own_address(lab, mode):
    site = Site(lab, mode, server=Nginx, policy="round-robin").start()
    own_addresses = site.client.address4, site.client.address6

    for address, own in zip(site.addresses, own_addresses, strict=True):
        url = f"http://{endpoint(address, 80)}/"
        assert {curl(site, url) for _ in range(4)} == {f"a {own}\n", f"b {own}\n"}
        report = site.client.run("wrk", "-t1", "-c8", "-d1s", "--timeout", "60s", url).stdout
        assert int(re.search(r"(\d+) requests in", report)[1]) > 0
        assert "Socket errors" not in report and "Non-2xx" not in report

    site.wait_counts(0)
    assert lab.checksum_errors() == 0


@every_mode
def test_large_transfers_arrive_intact_both_ways(lab, mode):
    site = Site(lab, mode, 1, server=Nginx).start()
    nginx = site.servers["a"]
    original = nginx.add_file("large", 100_000_000 if FULL or mode == "nat" else 10_000_000)
    fetched, stored = site.client.dir / "fetched", nginx.files / "stored"

    for address in site.addresses:
        folder = f"http://{endpoint(address, 80)}/files"
        curl(site, "--output", fetched, f"{folder}/large")
        curl(site, "--upload-file", original, f"{folder}/stored")
        for copy in (fetched, stored):
            filecmp.clear_cache()
            assert filecmp.cmp(original, copy, shallow=False)
            copy.unlink()

    assert lab.checksum_errors() == 0


@every_mode
def test_only_unanswered_requests_are_pending(lab, mode):
    site = Site(lab, mode, pending_timeout="60s").start()
    connections = site.hold(20)
    site.wait_counts(20, pending=0)

    for connection in connections[:7]:
        connection.send("/hold")
    site.wait_counts(20, pending=7)
    assert all_stay(connections[7:])
    site.wait_counts(20, pending=7)

    for connection in connections:
        connection.close()
    site.wait_counts(0, pending=0)


def test_ports_are_translated_and_a_die_spreads_over_its_targets(lab):
    net = FrontBox(lab, "nat", 2)
    targets = []
    for host in net.dies:
        ModelDie(host, host.name, port=8080).start()
        targets += [endpoint(host.address4, 8080), endpoint(host.address6, 8080)]
    dielb = Dielb(net.box, net.config(dies={"both": {"targets": targets}}, check={"type": "none"}))
    dielb.start()

    for address in net.service_addresses:
        names = {net.client.get(address, path="/now").headers["X-Die"] for _ in range(40)}
        assert names == {"0", "1"}
    assert lab.checksum_errors() == 0


def test_each_reply_comes_from_the_address_that_was_dialled(lab):
    """A client's kernel takes only such replies, so an answer proves the source."""
    site = Site(lab, "nat", 1)
    second = ["192.0.2.11", "2001:db8::11"]
    config = site.config()
    listen = [endpoint(address, 80) for address in second]
    config["services"]["other"] = config["services"]["web"] | {"listen": listen}
    site.dielb.configure(config)
    site.start()

    dialled = [*site.addresses, *second, *site.targets["a"]]
    own = site.client.address4, site.client.address6
    # Ports of their own: a target can't tell two connections from one port apart.
    connections = [
        site.connect(address, source=(own[i % 2], 5000 + i))
        for i, address in enumerate(dialled * 5)
    ]
    assert all_stay(connections)
    for service in ("web", "other"):
        wait_until(lambda name=service: site.dielb.total("connections", name) == 10, "the counts")

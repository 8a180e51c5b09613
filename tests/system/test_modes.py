"""nginx through every mode and kind of tunnel, and checks that take the clients' path."""

import pytest

from tests.system.routed import (
    FRONT_MODES,
    QUICK_CHECK,
    SERVICES,
    Session,
    Site,
    both,
    configuration,
    link_of,
    spread,
    start,
    transfer,
    wait_checked,
)
from tools.lab import Dielb, ModelDie, Nginx, OneServer, endpoint, wait_until


def test_nginx_serves_in_local_mode(lab):
    net = OneServer(lab)
    Nginx(net.server, "0").start()
    dielb = start(net.server, configuration(80, mode="local", dies="auto"))
    transfer(net.client)
    assert dielb.total("connections_total") == 2


@pytest.mark.parametrize("mode", FRONT_MODES)
def test_nginx_serves_through_a_one_armed_box(lab, mode):
    site = Site(lab, mode)
    site.serve()
    dielb = site.balance(policy="round-robin")
    for address, own in zip(SERVICES, both(site.client), strict=True):
        assert spread(site.client, address) == {"0": 10, "1": 10}
        assert site.client.get(address).headers["X-Client"] == own
    transfer(site.client)
    wait_until(lambda: dielb.total("connections") == dielb.total("pending") == 0, "counts of 0")
    assert lab.checksum_errors() == 0

    size = 4_000_000
    for nginx in site.nginxes:
        nginx.add_file("large", size)
    before = link_of(site.switch, site.box.switch_port)["stats64"]["tx"]["bytes"]
    assert len(site.client.get(SERVICES[0], path="/files/large").body) == size
    passed = link_of(site.switch, site.box.switch_port)["stats64"]["tx"]["bytes"] - before
    assert passed > size if mode == "nat" else passed < size / 4


@pytest.mark.parametrize("outer", [0, 1], ids=["in-v4", "in-v6"])
def test_either_family_goes_inside_either_to_a_server_behind_a_router(lab, outer):
    site = Site(lab, "tunnel", servers=1, far=True)
    (server,) = site.servers
    site.serve()
    dies = {"0": {"targets": both(server)[outer]}}
    dielb = site.balance(dies=dies, check=QUICK_CHECK | {"type": "http", "fall": 5})
    seen = site.core.counters()
    transfer(site.client)
    # Both uploads cross the router in the target's family, and so does one download.
    octets = ["IpExtInOctets", "Ip6InOctets"][outer]
    assert site.core.counters()[octets] - seen[octets] > 3 * 300_000
    assert lab.checksum_errors() == 0

    for address in SERVICES:
        server.ip(f"address del {address} dev lo")
        reason = wait_until(lambda: "service's address" in (r := dielb.dies()["0"]["reason"]) and r)
        assert both(server)[outer] in reason
        server.add_addresses("lo", address)
        wait_checked(dielb)

    site.far_ends[0].unload()
    assert "unwrap" in dielb.wait_state("0", "down")["reason"]
    assert site.core.get(both(server)[outer]).status == 200


def test_a_direct_target_without_the_address_fails_its_check_and_says_why(lab):
    site = Site(lab, "direct")
    site.serve()
    dielb = site.balance(check=QUICK_CHECK | {"fall": 3})
    server = site.servers[1]
    server.ip(*(f"address del {address} dev lo" for address in SERVICES))
    assert "service's address" in dielb.wait_state("1", "down")["reason"]
    assert site.box.get(server.address4).status == 200
    for address in SERVICES:
        assert spread(site.client, address, 6) == {"0": 6}
    server.add_addresses("lo", *SERVICES)
    wait_checked(dielb)


def test_a_direct_target_behind_a_router_is_refused_with_the_remedy(lab):
    site = Site(lab, "direct", servers=1, far=True)
    site.serve()
    dielb = Dielb(site.box, site.config()).start()
    assert "needs mode: tunnel or nat" in dielb.wait_state("0", "down")["reason"]


def test_a_server_unwraps_only_for_its_front_boxes(lab):
    site = Site(lab, "tunnel", boxes=2, servers=1)
    trusted, stranger = site.boxes
    site.serve()
    far_end = site.unwrap(site.servers[0], tunnel_from=list(both(trusted)))
    start(trusted, site.config())
    site.send_to(trusted)
    transfer(site.client)

    dielb = Dielb(stranger, site.config(check={"type": "none"})).start()
    site.send_to(stranger)
    for address in SERVICES:
        with pytest.raises(TimeoutError):
            site.client.connect(address, timeout=0.5)
    assert dielb.total("packets_in_total") >= 2

    far_end.reload(configuration(80, mode="local", dies="auto", tunnel_from=list(both(stranger))))
    transfer(site.client)


@pytest.mark.parametrize("mode", ["direct", "tunnel"])
def test_requests_are_pending_until_the_client_acknowledges_an_answer(lab, mode):
    site = Site(lab, mode, servers=1)
    ModelDie(site.servers[0], "0").start()
    dielb = site.balance(pending_timeout="60s")
    sessions = [Session(site.client, address) for address in SERVICES for _ in range(3)]
    wait_until(lambda: dielb.total("pending") == 0, "idle connections not to be pending")
    for session in sessions[1:5]:
        session.sock.sendall(b"GET /hold HTTP/1.1\r\nHost: lab.test\r\n\r\n")
    wait_until(lambda: dielb.total("pending") == 4, "four requests to be pending")
    assert dielb.total("connections") == 6


@pytest.mark.parametrize("mode", FRONT_MODES)
def test_a_box_may_hold_the_service_address_itself(lab, mode):
    site = Site(lab, mode, servers=1)
    site.serve()
    site.box.add_addresses("eth0", *SERVICES)
    Nginx(site.box, "box", port=8080).start()
    dielb = site.balance()
    transfer(site.client)
    for address in SERVICES:
        assert site.client.get(address, 8080).headers["X-Die"] == "box"
    assert [t["address"] for t in dielb.dies()["0"]["targets"]] == [
        endpoint(address, 80) for address in both(site.servers[0])
    ]

"""Bounded floods and ill-fitting segments, from the lab's client to the lab's service."""

import itertools
import random
import socket
import struct
import time

import pytest

from tests.system.serving import FULL, TCP_REPAIR, Site, all_stay, every_mode
from tools.lab import family_of, wait_until

FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10
TCP_REPAIR_QUEUE, TCP_QUEUE_SEQ, RECEIVE_QUEUE, SEND_QUEUE, REPAIR_OFF_QUIETLY = 20, 21, 1, 2, -1
MAX_FLOWS = 4096 if FULL else 256
FLOOD_RATE = 12500  # packets a second, at most
# The flooding addresses hear nothing, or their kernel's resets would end each attempt at once.
DEAF = """
table inet deaf {{
    chain input {{
        type filter hook input priority 0;
        ip daddr {{ {0} }} ip protocol tcp drop
        ip6 daddr {{ {1} }} meta l4proto tcp drop
    }}
}}
"""


class Sender:
    """Sends bare TCP segments from one of the client's addresses to the service's port."""

    def __init__(self, client, source, destination):
        family = family_of(source)
        self.sock = client.socket(family, socket.SOCK_RAW, socket.IPPROTO_TCP)
        self.sock.bind((source, 0))
        self.destination = destination, 0
        addresses = socket.inet_pton(family, source) + socket.inet_pton(family, destination)
        self.pseudo_header = int.from_bytes(addresses) + socket.IPPROTO_TCP + 20

    def send(self, port, flags, seq, ack):
        head = struct.pack("!HHIIBBH", port, 80, seq % 2**32, ack % 2**32, 5 << 4, flags, 65535)
        checksum = -(self.pseudo_header + int.from_bytes(head)) % 0xFFFF
        self.sock.sendto(head + struct.pack("!HH", checksum, 0), self.destination)


def sequence_numbers(sock):
    """What the socket will send next, and what it expects."""
    numbers = []
    sock.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR, 1)
    for queue in (SEND_QUEUE, RECEIVE_QUEUE):
        sock.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR_QUEUE, queue)
        numbers.append(sock.getsockopt(socket.IPPROTO_TCP, TCP_QUEUE_SEQ))
    sock.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR, REPAIR_OFF_QUIETLY)
    return numbers


def deaf_senders(site):
    """Before any real client starts, which could take a new address for its own."""
    sources = site.net.add_sources(4)
    site.client.run("nft", "--file", "-", stdin=DEAF.format(*map(", ".join, sources)))
    return [
        Sender(site.client, source, address)
        for address, family in zip(site.addresses, sources, strict=True)
        for source in family
    ]


def flood(senders, flags, count):
    """Each segment has an address and port of its own."""
    chance, began = random.Random(1), time.monotonic()
    origins = itertools.product(range(1024, 65536), senders)
    for sent, (port, sender) in enumerate(itertools.islice(origins, count)):
        sender.send(port, flags, chance.getrandbits(32), chance.getrandbits(32) * (flags == ACK))
        if sent % 100 == 0:
            time.sleep(max(0, began + sent / FLOOD_RATE - time.monotonic()))
    return count / (time.monotonic() - began)


@every_mode
@pytest.mark.parametrize("flags", [SYN, ACK], ids=["syn", "ack"])
def test_a_flood_displaces_nobody_and_real_clients_connect(lab, mode, flags):
    site = Site(lab, mode, policy="round-robin", top={"max-flows": MAX_FLOWS}).start()
    senders, held = deaf_senders(site), site.hold(100)
    # Closed load, so that a busy machine is not overloaded by the real clients themselves.
    load = site.load(clients=8, think=0.01, path="/now", duration=3600, timeout=60)

    rate = flood(senders, flags, 100 * MAX_FLOWS)
    report = load.stop()
    fallbacks = site.dielb.status()["services"][0]["fallbacks"]
    print(f"{rate:.0f} a second; {report['failed']} of {report['pages']} failed", report["errors"])
    print(report["latency_ms"], fallbacks)
    if (mode, flags) == ("local", ACK):
        assert site.box.counters()["TcpOutRsts"] > MAX_FLOWS
    else:
        # A slow machine may send too slowly to count as a flood; the table overflows all the same.
        placed = site.dielb.total("connections_total") - report["connections"]
        assert placed + fallbacks["flood"] + fallbacks["unknown_flow"] > 10 * MAX_FLOWS
    assert all_stay(held)
    assert report["pages"] > 0 and report["failed"] <= report["pages"] / 1000
    assert lab.checksum_errors() == 0
    if FULL:
        # The servers repeat their SYN-ACKs for a minute.
        site.wait_counts(len(held), timeout=120)


@every_mode
def test_segments_with_wrong_sequence_numbers_neither_move_nor_end_a_flow(lab, mode):
    site = Site(lab, mode, policy="round-robin").start()
    dielb, held = site.dielb, site.hold(8)
    site.wait_counts(len(held))

    def misfits(connection):
        source, port = connection.sock.getsockname()[:2]
        sender = Sender(site.client, source, connection.sock.getpeername()[0])
        seq, ack = sequence_numbers(connection.sock)
        for flags in (SYN, FIN, FIN | ACK, RST, RST | ACK):
            for error in (2**17, 2**21, 2**25, 2**31, -(2**17), -(2**25)):
                sender.send(port, flags, seq + error, ack + 2**30 + error)

    for connection in held:
        misfits(connection)
    # Before the clients speak, which could mend a flow that was ended.
    wait_until(lambda: dielb.total("packets_in_total") >= 30 * len(held), "the segments")
    assert dielb.total("connections") == len(held)
    assert all_stay(held)

    # A SYN that is real must then reach another die, so this is when a wrong one could too.
    dielb.ctl("drain", "web", "a")
    for connection in held:
        misfits(connection)
    assert dielb.dies()["a"]["connections"] == len(held) // 2
    assert all_stay(held) and all_stay(held)
    assert lab.checksum_errors() == 0

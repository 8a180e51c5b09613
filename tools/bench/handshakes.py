"""Opens connections in a nat box's flow table by running its XDP program, with nothing sent."""

import ctypes
import json
import os
import socket
import struct
from collections.abc import Iterable

from tools.lab import Host, LabError

SYN, ACK = 0x02, 0x10
XDP_DROP = 1
# Ethernet, IPv4 and TCP. The program checks no checksum.
FRAME = struct.Struct("!6s6xH BxH4xBB2x4s4s HHIIBBH4x")
End = tuple[bytes, int]


class _Run(ctypes.Structure):
    """The first part of libbpf's struct bpf_test_run_opts."""

    _fields_ = [
        ("size", ctypes.c_size_t),
        *((name, ctypes.c_void_p) for name in ("data_in", "data_out")),
        *((name, ctypes.c_uint32) for name in ("data_size_in", "data_size_out")),
        *((name, ctypes.c_void_p) for name in ("ctx_in", "ctx_out")),
        *((name, ctypes.c_uint32) for name in ("ctx_size_in", "ctx_size_out", "retval", "repeat")),
    ]


class _Port:
    def __init__(self, box: Host, device: str) -> None:
        link = json.loads(box.run("ip", "-json", "link", "show", device).stdout)[0]
        self._libbpf = ctypes.CDLL("libbpf.so.1", use_errno=True)
        self.program = self._libbpf.bpf_prog_get_fd_by_id(link["xdp"]["prog"]["id"])
        self._mac = bytes.fromhex(link["address"].replace(":", ""))
        self._frame = ctypes.create_string_buffer(FRAME.size)
        self._context = (ctypes.c_uint32 * 6)(0, FRAME.size, 0, link["ifindex"])  # struct xdp_md
        frame = ctypes.addressof(self._frame)
        self._run = _Run(ctypes.sizeof(_Run), frame, frame, FRAME.size, FRAME.size)
        self._run.ctx_in = ctypes.addressof(self._context)
        self._run.ctx_size_in = ctypes.sizeof(self._context)

    def receive(self, source: End, to: End, flags: int, seq: int, ack: int) -> End | None:
        """Where the segment would go on to, unless it is dropped."""
        ip = (0x45, 40, 64, socket.IPPROTO_TCP, source[0], to[0])
        tcp = (source[1], to[1], seq, ack, 0x50, flags, 65535)
        FRAME.pack_into(self._frame, 0, self._mac, 0x0800, *ip, *tcp)
        if self._libbpf.bpf_prog_test_run_opts(self.program, ctypes.byref(self._run)):
            raise LabError(f"cannot run the program: {os.strerror(ctypes.get_errno())}")
        fields = FRAME.unpack_from(self._frame)
        return None if self._run.retval == XDP_DROP else (fields[7], fields[9])


def open_connections(box: Host, pairs: Iterable[tuple[End, End]]) -> None:
    """Each pair is a client, behind the device "front", and a service with targets on "back"."""
    front, back = _Port(box, "front"), _Port(box, "back")
    with box.entered():
        for client, service in pairs:
            if target := front.receive(client, service, SYN, 1000, 0):
                back.receive(target, client, SYN | ACK, 5000, 1001)
                front.receive(client, service, ACK, 1001, 5001)
    os.close(front.program)
    os.close(back.program)

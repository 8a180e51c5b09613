"""Relays frames between two tap devices, late: `delay.py TAP TAP SECONDS`. It needs no netem."""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque

TUNSETIFF = 0x400454CA
IFF_TAP_NO_PI = 0x1002


def open_tap(name: str) -> int:
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP_NO_PI))
    return tap


def main() -> None:
    left, right, delay = open_tap(sys.argv[1]), open_tap(sys.argv[2]), float(sys.argv[3])
    in_flight: deque[tuple[float, int, bytes]] = deque()
    while True:
        timeout = max(0, in_flight[0][0] - time.monotonic()) if in_flight else None
        for tap in select.select([left, right], [], [], timeout)[0]:
            way_out = right if tap == left else left
            in_flight.append((time.monotonic() + delay, way_out, os.read(tap, 65536)))
        while in_flight and in_flight[0][0] <= time.monotonic():
            _, way_out, frame = in_flight.popleft()
            os.write(way_out, frame)


if __name__ == "__main__":
    main()

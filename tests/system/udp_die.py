"""udp_die.py NAME PORT ADDRESS...: answers a datagram with NAME, a space and the datagram.

The answer to "hold" is kept back until SIGUSR1.
"""

import selectors
import signal
import socket
import sys


def main(name, port, *addresses):
    selector = selectors.DefaultSelector()
    held = []

    def release(*_):
        while held:
            sock, reply, peer = held.pop()
            sock.sendto(reply, peer)

    for address in addresses:
        sock = socket.socket(
            socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM
        )
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        sock.bind((address, int(port)))
        selector.register(sock, selectors.EVENT_READ)
    signal.signal(signal.SIGUSR1, release)
    print("listening", flush=True)
    while True:
        for key, _ in selector.select():
            data, peer = key.fileobj.recvfrom(65536)
            reply = name.encode() + b" " + data
            if data == b"hold":
                held.append((key.fileobj, reply, peer))
                print("holding", flush=True)
            else:
                key.fileobj.sendto(reply, peer)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Removes a lab once its owner has closed it or died, even by SIGKILL.

Run as `janitor.py OWNER-PID DIRECTORY`. Standard input is a socket on which the owner sends each
network namespace (as a descriptor) and each cgroup (as a path) that it makes.
"""

import contextlib
import os
import shutil
import signal
import socket
import sys
import time


def kill_inhabitants(namespaces: set[int], owner: int) -> bool:
    """Says whether there were any. The owner may be visiting one of its hosts."""
    found = False
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with contextlib.suppress(OSError):
            if pid != owner and os.stat(f"/proc/{pid}/ns/net").st_ino in namespaces:
                os.kill(pid, signal.SIGKILL)
                found = True
    return found


def remove_cgroups(paths: list[bytes]) -> bool:
    """Says whether any is left, which happens while its processes are still exiting."""
    for path in paths:
        with contextlib.suppress(OSError):
            os.rmdir(path)
    return any(os.path.exists(path) for path in paths)


def main() -> None:
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    channel = socket.socket(fileno=0)
    namespaces: set[int] = set()
    cgroups: list[bytes] = []
    while True:
        message, descriptors, _, _ = socket.recv_fds(channel, 4096, 1)
        if descriptors:  # Kept open, so that no other namespace can take the number.
            namespaces.add(os.fstat(descriptors[0]).st_ino)
        elif message:
            cgroups.append(message)
        else:
            break
    deadline = time.monotonic() + 60
    while kill_inhabitants(namespaces, int(sys.argv[1])) or remove_cgroups(cgroups):
        if time.monotonic() > deadline:
            sys.exit(f"the lab in {sys.argv[2]} has processes that will not end")
        time.sleep(0.01)
    shutil.rmtree(sys.argv[2])


if __name__ == "__main__":
    main()

"""Private labs of network namespaces, for the demo, the system tests and the benchmarks.

    with Lab() as lab:
        net = FrontBox(lab, mode="nat", dies=2)
        for die in net.dies:
            Nginx(die, die.name).start()
        with Dielb(net.box, net.config()) as dielb:
            dielb.wait_healthy()
            print(net.client.get(net.service4).headers["X-Die"])

A lab needs root, and touches none of the machine's own interfaces, mounts or sockets.
"""

from .cgroup import Cgroup, parse_cpus
from .dielb import Dielb
from .host import Host, Reply, endpoint, family_of
from .lab import Lab
from .model import Load, ModelDie
from .nginx import Nginx
from .process import CHECKOUT, LabError, Process, program, run, wait_until
from .topologies import FrontBox, OneServer

__all__ = [
    "CHECKOUT",
    "Cgroup",
    "Dielb",
    "FrontBox",
    "Host",
    "Lab",
    "LabError",
    "Load",
    "ModelDie",
    "Nginx",
    "OneServer",
    "Process",
    "Reply",
    "endpoint",
    "family_of",
    "parse_cpus",
    "program",
    "run",
    "wait_until",
]

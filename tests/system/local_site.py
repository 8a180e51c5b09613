"""A server with dies, its client, and the recipes of docs/recipes.md, for local mode's tests."""

import contextlib
import functools
import http.client
import json
import os
import re
import shlex
import signal
import socket
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
import yaml

from tools.lab import (
    CHECKOUT,
    Dielb,
    OneServer,
    family_of,
    parse_cpus,
    program,
    run,
    vm,
    wait_until,
)
from tools.lab.dielb import POLL

IPPROTO_MPTCP = 262
RUN = "dielbctl run --die 0 -- "

# The host's own mounts, so that a recipe's files can lie where it says.
PRIVATE_FILES = """
set -e
mount -n -t tmpfs -o mode=755 run /run
mkdir /run/etc /run/work
mount -n -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/work etc /etc
for folder in /var/log /var/www /var/lib/nginx /etc/nginx/conf.d; do
    mount -n -t tmpfs -o mode=755 empty $folder
done
mkdir /var/log/nginx /var/log/apache2 /var/www/html
"""


def cpu_list(cpus):
    return ",".join(map(str, sorted(cpus)))


@functools.cache
def machine_dies():
    """Each die's CPUs, and whether those are real. Else they are the halves of the machine."""
    output = run(program("dielbctl"), "topology", "--json").stdout
    dies = [parse_cpus(die["cpus"]) for die in json.loads(output)["dies"]]
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("two dies need two CPUs")
    if 2 <= len(dies) <= 4 and set().union(*dies) == set(cpus):
        return dies, True
    return [set(cpus[: len(cpus) // 2]), set(cpus[len(cpus) // 2 :])], False


class Recipe:
    """One section: `files` by path, the `config` of dielb, and the `commands` for die 0."""

    def __init__(self, title):
        page = (CHECKOUT / "docs/recipes.md").read_text()
        section = page.split(f"\n## {title}\n")[1].split("\n## ")[0]
        blocks = re.findall(r"^```(\w+)\n(.*?)^```", section, re.M | re.S)
        self.files = {text.split()[1]: text for kind, text in blocks if kind != "sh"}
        self.config = yaml.safe_load(self.files.pop("/etc/dielb/dielb.yaml"))
        self.commands = [c for kind, text in blocks if kind == "sh" for c in text.splitlines()]


def exchange(connection, path="/"):
    """One request on an open connection; gives the reply's headers."""
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: test\r\n\r\n".encode())
    with contextlib.closing(http.client.HTTPResponse(connection)) as response:
        response.begin()
        response.read()
        assert response.status == 200
        return response.headers


def placed(service):
    return Counter({die["name"]: die["connections_total"] for die in service["dies"]})


class Site(OneServer):
    """Dies are named "0", "1" and so on. Servers name theirs in X-Die, the client in X-Client."""

    dielb: Dielb

    def __init__(self, lab):
        super().__init__(lab)
        cpus, self.real = machine_dies()
        self.cpus = {str(index): die for index, die in enumerate(cpus)}
        self.names = list(self.cpus)

    def launcher(self, die):
        if self.real:
            return [program("dielbctl"), "run", "--die", die, "--"]
        return ["env", f"DIELB_DIE={die}", "taskset", "-c", cpu_list(self.cpus[die])]

    def die_of(self, pid):
        allowed = os.sched_getaffinity(int(pid))
        return next(name for name, cpus in self.cpus.items() if allowed <= cpus)

    def balance(self, config, *, wait=True):
        """Starts dielbd, with the config's dies cut down to this machine's."""
        for service in config["services"].values():
            given = {} if service["dies"] == "auto" else service["dies"]
            given = {str(name): die for name, die in given.items()}
            if given or not self.real:
                service["dies"] = {
                    name: given.get(name, {}) | ({} if self.real else {"cpus": cpu_list(cpus)})
                    for name, cpus in self.cpus.items()
                }
        self.dielb = Dielb(self.server, {"max-flows": 16384} | config).start()
        if wait:
            self.wait_up()
        return self.dielb

    def wait_up(self, listeners=None):
        """Until every die is up with all of its listeners, and there is nothing to mend."""

        def whole(die):
            return (
                die["state"] == "up"
                and die["checks_passed_total"]
                and all(target["healthy"] for target in die["targets"])
                and (not listeners or die["listeners"] == listeners(die["name"]))
            )

        def ready():
            service = self.status()
            up = [die["name"] for die in service["dies"] if whole(die)]
            return up == self.names and not service["note"]

        try:
            wait_until(ready, "every die to be up", interval=POLL)
        except Exception:
            print(self.dielb.ctl("status").stdout)
            raise

    @contextlib.contextmanager
    def daemon_paused(self):
        """For what the programs must get right before the daemon has noticed a change."""
        self.dielb.process.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.dielb.process.signal(signal.SIGCONT)

    def status(self):
        return self.dielb.status()["services"][0]

    def fallbacks(self):
        return {reason: count for reason, count in self.status()["fallbacks"].items() if count}

    def placed(self):
        return placed(self.status())

    def ask(self, address, path="/"):
        """Gives the die that answered, and the client's address as it saw it."""
        with self.client.connect(address) as connection:
            headers = exchange(connection, path)
        return headers["X-Die"], headers["X-Client"]

    def ask_with_the_first_ack(self, address):
        """The handshake's last packet carries the request, as when a bare one is lost."""
        with self.client.socket(family_of(address)) as peer:
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 1)
            peer.settimeout(60)
            peer.connect((address, 80))
            headers = exchange(peer)
        return headers["X-Die"], headers["X-Client"]

    def tally(self, count, address=None, ask=None):
        address = address or self.service4
        answers = [(ask or self.ask)(address) for _ in range(count)]
        own = self.client.address6 if ":" in address else self.client.address4
        assert {client.removeprefix("::ffff:") for _, client in answers} == {own}
        return Counter(die for die, _ in answers)

    def assert_placed(self, addresses=None, ask=None, dies=None):
        """Each of `dies`, and no other, answers exactly the connections that dielb gave it."""
        expected = set(dies or self.names)
        before, answered = self.status(), Counter()
        for address in addresses or self.service_addresses:
            here = Counter()

            def all_answered(address=address, here=here):
                here.update(self.tally(3 * len(self.names), address, ask))
                return set(here) >= expected

            wait_until(all_answered, "every die to answer")
            assert set(here) == expected, here
            answered += here
        after = self.status()
        assert placed(after) - placed(before) == answered, (before, after, answered)
        assert after["fallbacks"] == before["fallbacks"], (before, after)

    def assert_recipe_works(self, addresses=None, ask=None):
        """Under the recipe's own policy, and then under one that is sure to use every die."""
        for address in addresses or self.service_addresses:
            self.tally(4, address, ask)
        assert self.dielb.total("connections_total")
        self.dielb.ctl("policy", self.status()["name"], "round-robin")
        self.assert_placed(addresses, ask)
        assert self.lab.checksum_errors() == 0

    def install(self, title):
        recipe = Recipe(title)
        self.server.run("sh", "-c", PRIVATE_FILES)
        for path, text in recipe.files.items():
            self.write(path, text)
        return recipe

    def write(self, path, text):
        self.server.path(path).write_text(text)
        self.server.path(path).chmod(0o644)

    def run_on(self, die, command, **keywords):
        assert command.startswith(RUN)
        words = shlex.split(command.removeprefix(RUN))
        return self.server.spawn(*self.launcher(die), *words, **keywords)

    def workers(self, master):
        children = Path(f"/proc/{master.pid}/task/{master.pid}/children")
        return {int(pid) for pid in children.read_text().split()}


class Traffic:
    """Connections one after another, in the background. `answers` has (time begun, die)."""

    def __init__(self, site, timeout=10):
        self.answers, self.failures = [], []
        self._site, self._timeout = site, timeout
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def _run(self):
        while not self._done.wait(0.005):
            began = time.monotonic()
            try:
                with self._site.client.connect(self._site.service4, timeout=self._timeout) as peer:
                    self.answers.append((began, exchange(peer)["X-Die"]))
            except (OSError, http.client.HTTPException) as error:
                self.failures.append((began, error))

    def wait_for(self, die, since):
        """Gives the seconds from `since` to the die's next connection."""
        found = wait_until(
            lambda: [at for at, name in self.answers if name == die and at > since],
            f"die {die} to answer",
        )
        return found[0] - since

    def wait_more(self, count=20):
        enough = len(self.answers) + count
        wait_until(lambda: len(self.answers) >= enough, "more answers")

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()


@functools.cache
def go_server():
    """Builds it, and gives its folder. The virtual machine leaves that to its host."""
    try:
        socket.socket(socket.AF_INET, socket.SOCK_STREAM, IPPROTO_MPTCP).close()
    except OSError:
        pytest.skip("this kernel has no MPTCP")
    folder = vm.BUILD / "go"
    source = Path(__file__).with_name("local_go") / "server.go"
    command = ["env", "CGO_ENABLED=0", f"GOCACHE={folder}/cache"]
    command += ["go", "build", "-o", f"{folder}/server", str(source)]
    done = vm.outside(*command, timeout=600) if vm.inside() else run(*command, check=False)
    if done.returncode == 127:
        pytest.skip("needs go")
    assert done.returncode == 0, done.stderr
    return folder

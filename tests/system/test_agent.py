"""Dies that report their weight and state in HAProxy's agent-check protocol."""

import socketserver
import threading

import pytest

from tests.system.routed import SERVICE4, Session, Site, both, spread
from tools.lab import endpoint, wait_until


class Agent(socketserver.TCPServer):
    line = b"up\n"
    polls = 0

    def finish_request(self, request, _):
        request.sendall(self.line)
        self.polls += 1

    def say(self, line):
        """Returns when the daemon has heard it: it polls again only after it has."""
        self.line = line
        polls = self.polls
        wait_until(lambda: self.polls >= polls + 3, "the agent to be polled")


@pytest.fixture
def site(lab):
    """Die 1 has an agent."""
    site = Site(lab, "direct")
    site.serve()
    server = site.servers[1]
    dies = {s.name: {"targets": list(both(s)), "weight": 100} for s in site.servers}
    dies["1"]["agent"] = endpoint(server.address4, 7777)
    with server.call(Agent, (server.address4, 7777), None) as site.agent:
        threading.Thread(target=site.agent.serve_forever, args=(0.05,), daemon=True).start()
        try:
            site.dielb = site.balance(dies=dies, policy="round-robin")
            yield site
        finally:
            site.agent.shutdown()


def wait_share(site, share):
    """Until die 1 gets that many of 20 connections, give or take one."""
    wait_until(lambda: abs(spread(site.client, SERVICE4)["1"] - share) <= 1, f"a share of {share}")


def test_an_agent_sets_the_weight(site):
    wait_share(site, 10)
    for line, share in (b"25%\n", 4), (b"up 300%\r\n", 15), (b"0%\n", 0), (b"100%", 10):
        site.agent.say(line)
        wait_share(site, share)


def test_an_agent_drains_and_fails_its_die_and_open_connections_go_on(site):
    sessions = [Session(site.client, SERVICE4) for _ in range(4)]
    assert {session.die for session in sessions} == {"0", "1"}
    for line, state, words, undo in [
        (b"drain\n", "draining", "its agent says drain", b"ready\n"),
        (b"maint\n", "draining", "its agent says", b"READY\n"),
        (b"down #disk full\n", "down", "its agent says down: disk full", b"up\n"),
    ]:
        site.agent.say(line)
        assert words in site.dielb.wait_state("1", state)["reason"]
        assert spread(site.client, SERVICE4, 6) == {"0": 6}
        for session in sessions:
            session.ask()
        site.agent.say(undo)
        site.dielb.wait_state("1", "up")
        wait_share(site, 10)


def test_what_an_agent_said_outlasts_nonsense_and_restarts_but_not_the_agent_key(site):
    site.agent.say(b"drain\n")
    site.dielb.wait_state("1", "draining")
    site.agent.say(b"\xff\x00HTTP/1.1 400\n")
    site.dielb.restart()
    site.dielb.reload()
    assert site.dielb.dies()["1"]["state"] == "draining"
    site.dielb.reload(site.config(policy="round-robin"))
    site.dielb.wait_state("1", "up")
    wait_share(site, 10)


def test_an_agent_does_not_undo_a_drain_by_hand(site):
    site.dielb.ctl("drain", "web", "1")
    site.agent.say(b"up ready 100%\n")
    assert site.dielb.dies()["1"]["state"] == "draining"
    assert spread(site.client, SERVICE4, 6) == {"0": 6}

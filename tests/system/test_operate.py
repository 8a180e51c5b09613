"""What an operator sees of a running daemon: names, flows, traces, top and exit statuses."""

import contextlib
import json
import re
import signal
import socket
import subprocess

import pytest

from tests.system.serving import Site
from tests.system.terminal import Terminal
from tools.lab import CHECKOUT, endpoint, program, wait_until

SERVICE = 'w "e" b\\n{x="1"} %s%n 網'
DIES = ["-d $(touch x) `y` 'z'", "d:é\\ 😀,<3>"]
METRICS_PORT = 9477
EXPORTER = {"metrics": f"127.0.0.1:{METRICS_PORT}"}


@contextlib.contextmanager
def tracing(dielb, *words):
    """Traces the block's traffic into the list that it yields, until --count is reached."""
    lines = []
    process = dielb.host.spawn(*dielb.ctl_argv("trace", *words))
    wait_until(lambda: "tracing" in process.log, "the trace to begin")
    yield lines
    assert process.wait() == 0
    lines += process.log.splitlines()[1:]
    if "--json" in words:
        lines[:] = map(json.loads, lines)


def flows(dielb, *words):
    return json.loads(dielb.ctl("flows", "--json", *words).stdout)["flows"]


def own_end(connection):
    return endpoint(*connection.sock.getsockname()[:2])


@pytest.fixture
def odd(lab):
    """A site whose service and dies have awkward names."""
    site = Site(lab, "nat")
    config = site.config(dies=dict(zip(DIES, site.dies().values(), strict=True)))
    config["services"] = {SERVICE: config["services"]["web"]}
    site.dielb.configure(config)
    return site.start()


def test_awkward_names_stay_text_in_every_output(odd):
    dielb = odd.dielb
    with tracing(dielb, SERVICE, "--count", 1) as text, tracing(dielb, "--json", "--count", 1) as t:
        held = odd.hold(4)
    assert t[0]["service"] == SERVICE and {score["die"] for score in t[0]["scores"]} == set(DIES)
    assert {(f["service"], f["die"]) for f in flows(dielb, SERVICE)} <= {(SERVICE, d) for d in DIES}
    assert list(dielb.dies(SERVICE)) == DIES
    assert dielb.ctl("names", SERVICE).stdout.splitlines() == DIES
    assert all(name in text[0] for name in [SERVICE, *DIES])
    assert all(name in dielb.ctl("status").stdout for name in [SERVICE, *DIES])
    assert dielb.ctl("flows").stdout.count(SERVICE) == len(held)
    odd.box.run("promtool", "check", "metrics", stdin=dielb.metrics())
    for die in DIES:
        dielb.ctl("drain", "--", SERVICE, die)
        assert dielb.metric("dielb_die_draining", service=SERVICE, die=die) == 1
        assert any(SERVICE in line and die in line for line in dielb.log.splitlines())
        dielb.ctl("enable", "--wait", "--", SERVICE, die)
    with Terminal(odd.box, *dielb.ctl_argv("top"), columns=100) as terminal:
        terminal.wait_for(lambda screen: all(name in screen for name in [SERVICE, *DIES]))


def test_completion_types_awkward_names_and_runs_none_of_them(odd, tmp_path):
    start = tmp_path / "bashrc"
    start.write_text(
        f"cd {tmp_path}; PS1='ready> '; PATH={program('dielbctl').parent}:$PATH; HISTFILE=\n"
        f". {CHECKOUT}/tools/package/dielbctl.bash\n"
    )
    with Terminal(odd.box, "bash", "--rcfile", start, columns=250) as terminal:
        for die, typed in zip(DIES, ["'-", "d:"], strict=True):
            terminal.wait_for(lambda screen: screen.rstrip().endswith("ready>"))
            terminal.press(f"dielbctl --socket {odd.dielb.socket_path} wei", "Tab", "-- w", "Tab")
            terminal.press(typed, "Tab", " 7", "Enter")
            terminal.wait_for(lambda _, d=die: odd.dielb.dies()[d]["weight"] == 7)
    assert list(tmp_path.iterdir()) == [start]


def test_refused_names_get_a_reason_and_never_reach_a_terminal(lab):
    site = Site(lab, "nat", 1).start()
    service = json.dumps(site.config()["services"]["web"])
    for name, reason in [
        ("a\\nb", "control character"),
        ("\\e[2J", "control character"),
        ("\\x9b2J", "control character"),
        ("a\\0b", "NUL"),
        ("", "empty"),
        ("*", "means 'all'"),
        ("é" * 32, "too long"),
    ]:
        config = f'interfaces: [front, back]\nservices:\n  "{name}": {service}\n'
        refusal = site.dielb.reload(config, check=False)
        assert refusal.returncode == 1
        assert re.search(f"dielb.yaml:3: .*{reason}", refusal.stderr)
        assert refusal.stderr.removesuffix("\n").isprintable()
    unknown = site.dielb.ctl("status", "\x1b[2J\x9b\r", check=False)
    assert unknown.returncode == 1 and unknown.stderr.removesuffix("\n").isprintable()
    assert site.dielb.log.replace("\n", "").isprintable()
    assert site.connect().die == "a"


def test_trace_explains_choices_fallbacks_and_drops(lab):
    site = Site(lab, "nat", pending_timeout="10min")
    (denied, other), _ = site.net.add_sources(2)
    site.dielb.configure(site.config(deny=denied, dies=site.dies(a=30, b=20)))
    dielb = site.start().dielb
    busy = site.connect()
    busy.send("/hold")
    site.wait_counts(1, pending=1)
    with tracing(dielb, "web", "--client", other, "--json", "--count", 1) as records:
        site.connect(site.net.service6).reset()
        site.wait_counts(1, pending=1)
        chosen = site.connect(source=(other, 0))
    assert (busy.die, chosen.die) == ("a", "b")
    expected = {"verdict": "choice", "reason": "pending", "die": "b", "client": own_end(chosen)}
    assert records[0].items() >= expected.items()
    scores = {s["die"]: (s["pending"], s["connections"], s["weight"]) for s in records[0]["scores"]}
    assert scores == {"a": (1, 1, 30), "b": (0, 0, 20)}

    def traced(source):
        with tracing(dielb, "--count", 1) as lines, site.client.socket() as sock:
            sock.bind((source, 0))
            sock.setblocking(False)
            sock.connect_ex((site.net.service4, 80))
        assert f" web {source}:" in lines[0]
        return lines[0]

    assert "drop denied: " in traced(denied)
    for die in "ab":
        dielb.ctl("drain", "web", die, "--force")
    assert "drop no_die: " in traced(other)
    dielb.ctl("bypass")
    assert "fallback bypass: " in traced(other)


def test_flows_are_filtered_and_outlive_their_die(lab):
    site = Site(lab, "nat", policy="round-robin", pending_timeout="10min")
    config = site.config()
    dies = {"only": {"targets": endpoint(site.net.dies[0].address4, 80)}}
    config["services"]["api"] = {"listen": "192.0.2.10:81", "mode": "nat", "dies": dies}
    site.dielb.configure(config)
    dielb = site.start().dielb
    web, api = site.hold(8), site.connect(port=81)
    api.send("/hold")
    wait_until(lambda: flows(dielb, "api")[0]["pending"], "the request")

    def clients(*words):
        return sorted(flow["client"] for flow in flows(dielb, *words))

    assert clients() == clients("*") == sorted(map(own_end, [*web, api]))
    assert clients("web", "--client", site.client.address4) == sorted(map(own_end, web[::2]))
    assert clients("--client", "2001:db8:1::/64") == sorted(map(own_end, web[1::2]))
    assert clients("--client", "10.1.0.3") == []
    assert {f["client"]: f["die"] for f in flows(dielb, "web")} == {own_end(c): c.die for c in web}
    row = dielb.ctl("flows", "api").stdout.splitlines()[1].split()
    assert row[:5] == ["api", "only", own_end(api), "10.2.0.10:80", "pending"]

    dielb.reload(site.config(dies=site.dies("b")))
    service = dielb.status()["services"][0]
    assert [die["name"] for die in service["dies"]] == ["b"]
    left = sum(connection.die == "a" for connection in web)
    assert [(die["name"], die["connections"]) for die in service["removed_dies"]] == [("a", left)]
    assert clients("api") == [own_end(api)]
    for connection in web:
        connection.reset()
    wait_until(lambda: not dielb.status()["services"][0]["removed_dies"], "the die to go")


def test_exit_statuses_and_their_reasons(lab):
    site = Site(lab, "nat", 1).start()
    held = site.connect()

    def expect(status, reason, command):
        result = site.dielb.ctl(*command.split(), check=False)
        assert result.returncode == status and reason in result.stderr, (command, result)
        assert not (status and result.stdout)

    expect(0, "", "ready web")
    expect(1, "did you mean 'web'", "status wbe")
    expect(1, "no service 'x'", "flows x")
    expect(1, "no service 'x'", "trace x")
    expect(1, "no die 'x'", "drain web x")
    expect(1, "--force", "drain web a")
    expect(1, "1 connection", "drain web a --force --wait --timeout 200ms")
    expect(1, "web", "ready")
    expect(2, "did you mean 'status'", "stauts")
    expect(2, "1000", "weight web a 1001")
    expect(2, "round-robin", "policy web fastest")
    expect(2, "--client", "flows --client nobody")
    expect(2, "terminal", "top")
    site.dielb.stop()
    expect(3, "forwarding goes on", "status")
    assert held.ask() == "a"


def test_enable_waits_for_each_address_family_but_not_for_each_target(lab):
    site = Site(lab, "nat", 1)
    (v4, v6), dead_port = site.targets["a"], 81

    def comes_up(*targets):
        site.dielb.reload(site.config(dies={"a": {"targets": targets}}))
        site.dielb.wait_state("a", "up")
        wait_until(lambda: "not checked" not in site.dielb.ctl("status", "--json").stdout)
        words = ["enable", "web", "a", "--wait", "--timeout", "2s"]
        return site.dielb.ctl(*words, check=False).returncode == 0

    site.start()
    assert not comes_up(v4, endpoint(v6, dead_port))
    assert comes_up(v4, v6, "10.2.0.1")


def test_top_fits_80_columns_and_survives_a_resize_and_a_restart(lab):
    site = Site(lab, "nat", policy="round-robin").start()
    site.load(rate=50, duration=600)
    top = site.dielb.ctl_argv("top", "--interval", "200ms")
    colour = re.compile(r"\x1b\[3[0-7]m")

    def shows_load(screen):
        return len(re.findall(r"^[ab] +up .* [\d.]+[mu]?s .*█", screen, re.MULTILINE)) == 2

    with Terminal(site.box, *top) as terminal:
        assert "TREND" in terminal.wait_for(shows_load)
        assert colour.search(terminal.screen(styles=True))
        terminal.resize(10, 2)
        terminal.wait_for(lambda screen: screen.count("\n") == 2)
        terminal.resize(120, 30)
        terminal.wait_for("OUT b/s")
        site.dielb.stop()
        terminal.wait_for("not reachable")
        site.dielb.start()
        terminal.wait_for(lambda screen: shows_load(screen) and "not reachable" not in screen)
        terminal.press("q")
        wait_until(lambda: not terminal.is_open, "top to end")
    with Terminal(site.box, *top, NO_COLOR="1") as terminal:
        terminal.wait_for(shows_load)
        assert not colour.search(terminal.screen(styles=True))


def read_to_end(sock):
    data = b""
    with contextlib.suppress(ConnectionResetError):
        while piece := sock.recv(1 << 16):
            data += piece
    return data


def test_slow_silent_and_oversized_clients_hold_nobody_up(lab):
    site = Site(lab, "nat", 1, top=EXPORTER)
    config = site.config()
    # Replies must exceed what the sockets' buffers hold.
    dies = {str(n): {"targets": site.targets["a"]} for n in range(64)}
    for n in range(40):
        config["services"][f"s{n}"] = site.net.service([1000 + n], check="none", dies=dies)
    site.dielb.configure(config)
    dielb = site.start().dielb

    def control(data):
        sock = socket.socket(socket.AF_UNIX)
        sock.settimeout(30)
        sock.connect(str(dielb.socket_path))
        sock.sendall(data)
        return sock

    def http(data):
        sock = site.box.connect("127.0.0.1", METRICS_PORT, timeout=30)
        with contextlib.suppress(ConnectionError):
            sock.sendall(data)
        return sock

    unread = [control(b'{"version": 1, "command": "metrics"}\n') for _ in range(2)]
    unread += [http(b"GET /metrics HTTP/1.0\r\n\r\n") for _ in range(2)]
    silent = [control(b'{"version"' * (n % 2)) for n in range(100)]
    silent += [http(b"GET /met" * (n % 2)) for n in range(40)]
    assert b"at most 2048 bytes" in read_to_end(control(b"x" * 20480))
    assert b"bad request" in read_to_end(control(b"status\n"))
    assert b" 200 " not in read_to_end(http(b"GET /metrics HTTP/1.0\r\nA: " + b"a" * 2_600_000))
    assert b" 405 " in read_to_end(http(b"POST /metrics HTTP/1.0\r\nContent-Length: 9999\r\n\r\n"))
    assert site.box.get("127.0.0.1", METRICS_PORT, "/other").status == 404

    lines = dielb.metrics().count("\n")
    assert site.box.get("127.0.0.1", METRICS_PORT, "/metrics").body.count(b"\n") == lines
    dielb.reload()
    assert read_to_end(unread[0]).count(b"\ndielb_die_up{") > 2500
    read_to_end(silent[99])  # The newest is cut off too, in time.
    site.servers["a"].kill()
    site.dielb.wait_state("a", "down")


def test_a_trace_that_is_not_read_loses_records_and_says_so(lab):
    site = Site(lab, "nat", 1, deny="0.0.0.0/0", protocol="udp", check="none").start()
    argv = site.box.command(*site.dielb.ctl_argv("trace", "--json"))
    errors = site.box.dir / "trace.errors"
    with (
        errors.open("w") as file,
        subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=file) as reader,
        site.client.socket(kind=socket.SOCK_DGRAM) as sock,
    ):

        def told_after_a_stall():
            reader.send_signal(signal.SIGSTOP)
            for _ in range(20):
                for _ in range(1000):
                    sock.sendto(b"x", (site.net.service4, 80))
                site.dielb.status()
            reader.send_signal(signal.SIGCONT)
            return "records were lost" in errors.read_text()

        try:
            wait_until(lambda: "tracing" in errors.read_text(), "the trace to begin")
            wait_until(told_after_a_stall, "the notice", 60, interval=0.5)
        finally:
            reader.kill()

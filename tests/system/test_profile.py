"""dielbctl profile, on real counters and real perf recordings."""

import json
import shutil
import signal
import subprocess
import sys
import time

import pytest

from tools.lab import Dielb, Nginx, OneServer, program, run

SPIN = "import time\nwhile time.process_time() < 0.5: pass"


def argv(tmp_path, *words):
    return [program("dielbctl"), "--socket", tmp_path / "none", "profile", *map(str, words)]


def profile(tmp_path, *words):
    return run(*argv(tmp_path, *words), check=False)


def watch(command, work):
    """Every die's rows from a run that spans `work` and is then interrupted, and the document."""
    command = [*command, "--json", "--count", "0", "--interval", "100ms"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            text = process.stdout.readline()
            work()
            ended_ms = time.time() * 1000
            while line := process.stdout.readline():
                text += line
                if json.loads(line.lstrip(","))["start_ms"] > ended_ms:
                    break
        finally:
            process.send_signal(signal.SIGINT)
        document = json.loads(text + process.stdout.read())
    assert process.returncode == 0
    return [die for interval in document["intervals"] for die in interval["dies"]], document


def test_intervals_adjoin_and_hold_the_cpu_time_spent(tmp_path):
    rows, document = watch(
        argv(tmp_path), lambda: subprocess.run([sys.executable, "-c", SPIN], check=True)
    )
    intervals = document["intervals"]
    assert [i["end_ms"] for i in intervals[:-1]] == [i["start_ms"] for i in intervals[1:]]
    assert sum(row["cpu_ms"] for row in rows) >= 400
    assert "bytes" in document["missing"]
    for name in "bytes", "cycles", "cache_misses", "remote_accesses", "context_switches":
        assert any(row[name] is None for row in rows) == (name in document["missing"])


def test_the_table_marks_what_is_missing(tmp_path):
    header, row, *rest = profile(tmp_path, "--count", 1, "--interval", "100ms").stdout.splitlines()
    cells = dict(zip(header.split(), row.split(), strict=True))
    assert cells["BYTES"] == cells["NS/B"] == "-"
    assert 0 <= float(cells["CPU%"]) <= 100
    assert rest[-1].startswith("bytes missing: ")


def test_bytes_are_those_that_the_daemon_counted(lab):
    net = OneServer(lab)
    nginx = Nginx(net.server, "only").start()
    nginx.add_file("large", 1_000_000)
    with Dielb(net.server, net.config()) as dielb:
        dielb.wait_healthy()
        rows, _ = watch(
            net.server.command(*dielb.ctl_argv("profile")),
            lambda: net.client.get(net.service4, path="/files/large"),
        )
        assert (
            1_000_000 < sum(row["bytes_out"] or 0 for row in rows) <= dielb.total("bytes_out_total")
        )
    busiest = max(rows, key=lambda row: row["bytes"] or 0)
    assert busiest["per_byte"]["cpu_ns"] == pytest.approx(
        busiest["cpu_ms"] * 1e6 / busiest["bytes"]
    )


def record(path, events, script):
    command = ["perf", "record", "-qN", "-e", events, "-o", path, sys.executable, "-Sc", script]
    if not shutil.which("perf") or subprocess.run(command, check=False).returncode:
        pytest.skip("perf cannot record here")
    return path


def test_compare_finds_the_work_that_was_added(tmp_path):
    base = "for _ in range(2_000_000): pass\n"
    extra = "import zlib\nfor _ in range(400): zlib.crc32(bytes(1 << 20))"
    one = record(tmp_path / "one; $x.data", "cpu-clock:u", base)
    many = record(tmp_path / "many.data", "cpu-clock:u", base * 2 + extra)
    result = json.loads(
        profile(tmp_path, "--compare", one, "1e6", many, "2e6", "--json", "--count", 0).stdout
    )
    functions = result["functions"]
    assert "libz" in functions[0]["function"]
    assert sum(row["share"] for row in functions) == pytest.approx(1)
    table = profile(tmp_path, "--compare", one, "1e6", many, "2e6", "--count", 1).stdout
    assert table.endswith(f"{functions[0]['function']}\n")


def test_compare_refuses_what_cannot_be_compared(tmp_path):
    one = record(tmp_path / "one", "cpu-clock:u", SPIN)
    for other, message in [
        (record(tmp_path / "faults", "page-faults:u", ""), "use one event"),
        (record(tmp_path / "both", "page-faults:u,cpu-clock:u", SPIN), "record one event"),
        (__file__, "perf cannot read"),
        (tmp_path / "absent", "No such file"),
    ]:
        done = profile(tmp_path, "--compare", one, 1, other, 1)
        assert (done.returncode, done.stdout) == (1, "")
        assert message in done.stderr


@pytest.mark.parametrize(
    "words",
    [
        "--interval 1ms",
        "--interval soon",
        "--count x",
        "a.data",
        "--compare a 1",
        "--compare a 0 b nan",
    ],
)
def test_wrong_usage(tmp_path, words):
    assert profile(tmp_path, *words.split()).returncode == 2

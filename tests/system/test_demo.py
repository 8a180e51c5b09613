"""tools/demo, as a user runs it."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from tools.lab import CHECKOUT, program


@pytest.fixture
def demo(root):
    """The running demo, and the folder that its lab is in."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        build = program("dielbd").parents[1]
        with subprocess.Popen(
            ["env", "--default-signal", CHECKOUT / "tools/demo", "--seconds", "4"],
            env=os.environ | {"DIELB_BUILD": str(build), "TMPDIR": name},
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            yield process, folder
            process.terminate()


def test_pending_moves_load_to_the_fast_dies(demo):
    process, folder = demo
    lines = process.communicate()[0].splitlines()
    assert process.returncode == 0
    splits = {line.split()[0]: [int(word) for word in line.split()[-4:]] for line in lines[-2:]}
    assert all(20 <= share <= 30 for share in splits["round-robin"])
    slow, fast, also_fast, also_slow = splits["pending"]
    assert fast + also_fast > slow + also_slow
    assert not list(folder.iterdir())


def test_ctrl_c_leaves_nothing(demo):
    process, folder = demo
    assert any(line.startswith("policy:") for line in process.stdout)
    assert list(folder.iterdir())
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert not list(folder.iterdir())

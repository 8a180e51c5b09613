"""Fixtures for the system tests, which run real programs in private labs (tools/lab)."""

import os

import pytest

from tools.lab import Lab
from tools.lab.dielb import SANITIZER_REPORT

LOG_TAIL = 4000


@pytest.fixture
def root():
    if os.geteuid() != 0:
        pytest.skip("a lab needs root")


@pytest.fixture
def lab(root):
    """An empty lab. Its logs are shown when the test fails, and a sanitizer's report fails it."""
    with Lab() as new:
        yield new
        paths = {process.log_path for host in new.hosts.values() for process in host.processes}
        logs = {path: path.read_text(errors="replace") for path in sorted(paths)}
    for path, text in logs.items():
        if text:
            print(f"--- {path.relative_to(new.dir)}\n{text[-LOG_TAIL:]}")
    assert not [path for path, text in logs.items() if SANITIZER_REPORT.search(text)]

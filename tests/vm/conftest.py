"""The tests in guest/ and systemd/ change IRQs and units, so they run only in the virtual machine.

test_vm.py boots it once for each of those folders, and reports every test by itself.
"""

from pathlib import Path

import pytest

from tests.system.conftest import lab, root  # noqa: F401
from tools.lab import vm

HERE = Path(__file__).resolve().parent

collect_ignore = [] if vm.inside() else ["guest", "systemd"]


def pytest_runtest_setup(item):
    if item.path.parent != HERE and not vm.inside():
        pytest.skip("runs in the virtual machine, through tests/vm/test_vm.py")

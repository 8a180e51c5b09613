"""A test for each test function in guest/ and systemd/, with its result from the guest."""

import ast
import functools
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tools.lab import vm

HERE = Path(__file__).resolve().parent
TIMEOUT = 1800

NAMES = [
    f"{path.relative_to(HERE)}::{node.name}"
    for path in sorted(HERE.glob("*/test_*.py"))
    for node in ast.parse(path.read_text()).body
    if isinstance(node, ast.FunctionDef) and node.name.startswith("test")
]


@pytest.fixture(scope="module")
def results(request, tmp_path_factory):
    """Gives a folder's JUnit cases, after one boot that runs its selected tests."""
    if reason := vm.unavailable():
        pytest.skip(reason)
    selected = [
        item.callspec.params["name"] for item in request.session.items if item.path == request.path
    ]

    @functools.cache
    def boot(folder):
        exchange = tmp_path_factory.mktemp(folder)
        command = ["python3", "-m", "pytest", "--tb=short", f"--junitxml={vm.EXCHANGE}/results.xml"]
        command += [f"{HERE}/{name}" for name in selected if name.startswith(f"{folder}/")]
        try:
            vm.run(command, exchange, systemd=folder == "systemd", timeout=TIMEOUT)
            return list(ElementTree.parse(exchange / "results.xml").iter("testcase"))
        except (RuntimeError, OSError) as error:
            return str(error)

    return boot


@pytest.mark.parametrize("name", NAMES)
def test_in_guest(results, name):
    path, function = name.split("::")
    everything = results(Path(path).parent.name)
    if isinstance(everything, str):
        pytest.fail(everything, pytrace=False)
    cases = [
        case
        for case in everything
        if case.get("classname").rpartition(".")[2] == Path(path).stem
        and case.get("name").partition("[")[0] == function
    ]
    # A file that cannot be imported leaves only an error of its own.
    faults = [
        f"{case.get('name')}:\n{child.text}"
        for case in cases or everything
        for child in case
        if child.tag in ("failure", "error")
    ]
    if faults or not cases:
        pytest.fail("\n\n".join(faults) or "the guest did not run it", pytrace=False)
    if skips := [case.find("skipped") for case in cases if case.find("skipped") is not None]:
        pytest.skip(f"{len(skips)} of {len(cases)} cases: {skips[0].get('message')}")

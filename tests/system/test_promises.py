"""The manual's page of promises names tests that exist, and limits that are true."""

import re

from tools.lab import CHECKOUT

PAGE = (CHECKOUT / "docs" / "promises.md").read_text()


def test_every_promise_names_a_test_that_exists():
    sources = "".join(path.read_text() for path in (CHECKOUT / "tests").rglob("test_*.py"))
    defined = set(re.findall(r"^def (test_\w+)", sources, re.MULTILINE))
    tables = re.findall(r"^\| promise \| test \|\n.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE)

    assert tables
    for row in "".join(tables).splitlines():
        assert re.search(r"`test_\w+` \|$", row), row
    assert set(re.findall(r"`(test_\w+)`", PAGE)) - defined == set()


def test_the_limits_are_those_of_the_code():
    header = (CHECKOUT / "include" / "dielb" / "terms.h").read_text()
    rows = re.findall(r"\| ([\d,]+) \| (MAX_\w+) \|", PAGE)
    stated = {name: number.replace(",", "") for number, name in rows}
    assert stated == dict(re.findall(r"(MAX_\w+) = (\d+)", header))

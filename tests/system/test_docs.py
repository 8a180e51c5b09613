"""The manuals and the examples in the docs, against the programs.

The unit tests ctl_arguments and config_read look for dielbctl's commands and the file's keys.
"""

import re
import textwrap

import pytest
import yaml

from tools.lab import CHECKOUT, program, run

MANUALS = sorted((CHECKOUT / "man").glob("*.[578]"))
PAGES = sorted([*CHECKOUT.glob("README.md"), *(CHECKOUT / "docs").rglob("*.md")])
WHOLE_FILE = re.compile(r"^(interfaces|services):", re.MULTILINE)
SERVICES = [
    {"listen": "192.0.2.10:80", "mode": "nat", "dies": {"a": {"targets": "10.2.0.10"}}},
    {"listen": "192.0.2.10:80", "mode": "local", "dies": "auto"},
]


def blocks(path, pattern):
    """Each match, unindented, with its place."""
    text = path.read_text()
    for found in re.finditer(pattern, text, re.MULTILINE | re.DOTALL):
        line = text.count("\n", 0, found.start()) + 1
        yield f"{path.name}:{line}", textwrap.dedent(found[1])


def examples():
    found = {}
    for page in PAGES:
        found.update(blocks(page, r"^ *```yaml\n(.*?)^ *```"))
    for manual in MANUALS:
        literals = blocks(manual, r"^\.Bd -literal[^\n]*\n(.*?)^\.Ed")
        found.update((place, text) for place, text in literals if WHOLE_FILE.search(text))
    sample = (CHECKOUT / "tools/package/dielb.yaml").read_text()
    found["the sample"] = re.sub(r"^#", "", sample[sample.index("\n##") :], flags=re.MULTILINE)
    return found


def completions(text):
    """The files that an example may stand for: it has top-level keys, or a service's."""
    keys = yaml.safe_load(text)
    if {"interfaces", "services"} <= keys.keys():
        return [text]
    files = [{"services": {}} | keys, *({"services": {"web": s | keys}} for s in SERVICES)]
    return [yaml.safe_dump({"interfaces": "eth0"} | file) for file in files]


EXAMPLES = examples()


@pytest.mark.parametrize("place", EXAMPLES)
def test_example_loads(place, tmp_path):
    path, results = tmp_path / "example.yaml", []
    for text in completions(EXAMPLES[place]):
        path.write_text(text)
        results.append(run(program("dielbd"), "--check", "--config", path, check=False))
    assert any(result.returncode == 0 for result in results), [r.stderr for r in results]


def test_examples_are_found_in_both_kinds_of_page():
    assert any(place.startswith("dielb.yaml.5:") for place in EXAMPLES)
    assert any(".md:" in place for place in EXAMPLES)


def commands():
    section = run(program("dielbctl"), "--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    return re.findall(r"^  ([a-z]+) ", section, re.MULTILINE)


def options(*argv):
    """Those that the usage, or the list of options, names."""
    lines = re.findall(r"^(?:[Uu]sage:.*|  --[a-z-]+)", run(*argv, "--help").stdout, re.MULTILINE)
    return set(re.findall(r"--([a-z-]+)", " ".join(lines)))


def test_each_option_is_described_under_its_command():
    manual = (CHECKOUT / "man/dielbctl.8").read_text()
    common = options(program("dielbctl")) | {"config", "unit"}
    assert all(f"Fl -{option}" in manual or f", -{option}" in manual for option in common)
    assert len(commands()) >= 19
    for command in commands():
        entries = re.findall(
            rf"^\.It Cm {command}\b(.*?)(?=^\.It Cm |^\.S[hs] )", manual, re.M | re.S
        )
        described = set(re.findall(r"(?:Fl|\|) -([a-z-]+)", "".join(entries)))
        assert entries and options(program("dielbctl"), command) - common <= described, command


def test_the_daemons_options_and_the_environment_are_described():
    manual = (CHECKOUT / "man/dielbd.8").read_text()
    described = set(re.findall(r"^\.It Fl -([a-z-]+)", manual, re.MULTILINE))
    assert described == options(program("dielbd")) | {"version"}
    sources = "".join(path.read_text() for path in (CHECKOUT / "src").rglob("*.c"))
    entries = re.findall(r"^\.It Ev .*", "".join(m.read_text() for m in MANUALS), re.MULTILINE)
    assert set(re.findall(r'env\("(\w+)"', sources)) <= set(" ".join(entries).split())


def test_every_manual_is_found():
    assert {m.name for m in MANUALS} == {"dielb.7", "dielb.yaml.5", "dielbctl.8", "dielbd.8"}

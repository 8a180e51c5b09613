"""The scale benchmark's counts. Its times are for people to judge."""

import json
import os
import subprocess
import sys

from tests.system.serving import FULL
from tools.lab import CHECKOUT, program


def test_every_flow_is_held_and_listed_and_every_excess_is_refused(root):
    services, flows = (1000, 1_000_000) if FULL else (200, 20_000)
    size = [f"--services={services}", f"--flows={flows}"]
    output = subprocess.check_output(
        [sys.executable, "-B", "-m", "tools.bench.scale", "--quick", "--json", *size],
        cwd=CHECKOUT,
        env=os.environ | {"DIELB_BUILD": str(program("dielbd").parents[1])},
    )
    full, _, refusals = json.loads(output)["sections"]
    counts = full["trials"]["flows"]
    assert counts["listed"] == counts["held"]
    assert 0.999 * flows <= counts["held"] <= flows
    assert len(refusals["rows"]) > 10
    assert all("accepted" in row["error"] for row in refusals["rows"])

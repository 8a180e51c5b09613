"""Four nginx dies of unequal speed behind dielb: round robin first, then the pending policy.

Everything runs in private network namespaces, which are removed at the end, or on Ctrl-C.
"""

import argparse
import base64
import sys
import time

from tools.lab import Dielb, FrontBox, Lab, LabError, Load, Nginx, endpoint
from tools.lab.dielb import Json

from .results import latency_columns, run_main, shares, table

QUOTAS = (0.15, 0.3, 0.3, 0.15)
LOAD = 0.8
BAR_WIDTH = 20
PASSWORD = "demo"
# Checking a password against its hash gives nginx a few milliseconds of honest work.
REQUEST: Json = {
    "path": "/files/page",
    "header": "Authorization: Basic " + base64.b64encode(f"demo:{PASSWORD}".encode()).decode(),
}


def start_dies(net: FrontBox) -> None:
    passwords = net.lab.dir / "passwords"
    passwords.write_text("demo:" + net.box.run("openssl", "passwd", "-6", PASSWORD).stdout)
    passwords.chmod(0o644)
    for die, quota in zip(net.dies, QUOTAS, strict=True):
        login = f"auth_basic demo; auth_basic_user_file {passwords};"
        nginx = Nginx(die, die.name, cgroup=net.lab.cgroup(quota=quota), server=login)
        nginx.add_file("page", 2000)
        nginx.start()


def measure_capacity(net: FrontBox, seconds: float) -> float:
    """Requests a second, with every die kept busy by clients that go to it directly."""
    to = [endpoint(die.address4, 80) for die in net.dies]
    report = Load(net.client, to, clients=3 * len(to), duration=seconds, **REQUEST).wait()
    if report["failed"]:
        raise LabError(f"the dies do not serve their page: {report['errors']}")
    return float(report["requests"] / report["seconds"])


def frame(before: dict[str, Json], now: dict[str, Json]) -> str:
    new = [
        die["connections_total"] - before[name]["connections_total"] for name, die in now.items()
    ]
    rows = []
    for (name, die), quota, count in zip(now.items(), QUOTAS, new, strict=True):
        share = count / max(1, sum(new))
        bar = "#" * min(BAR_WIDTH, round(2 * BAR_WIDTH * share))
        rows.append(
            {
                "die": name,
                "CPU quota": f"{quota:.0%}",
                "weight": die["weight"],
                "connections": die["connections"],
                "pending": die["pending"],
                "share of new connections": f"{share:4.0%} {bar:{BAR_WIDTH}}",
            }
        )
    return table(rows)


def watch(dielb: Dielb, seconds: float) -> None:
    """Redraws in place on a terminal, and elsewhere prints only the last picture."""
    history, picture = [dielb.dies()], ""
    end = time.monotonic() + seconds - 1  # The last picture must still show the load.
    while time.monotonic() < end:
        time.sleep(0.5)
        history.append(dielb.dies())
        lines = picture.count("\n")
        picture = frame(history[-5:][0], history[-1]) + "\n"
        if sys.stdout.isatty():
            print(f"\033[{lines}A\033[J" * (lines > 0) + picture, end="", flush=True)
    if not sys.stdout.isatty():
        print(picture, end="")


def config_for(net: FrontBox, policy: str) -> Json:
    config = net.config(policy=policy, slow_start="0s")
    for die in config["services"]["web"]["dies"].values():
        die["weight"] = 100 if policy == "round-robin" else "auto"
    return config


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/demo", description=__doc__)
    parser.add_argument("--seconds", type=float, default=12, help="for each policy (%(default)s)")
    seconds = parser.parse_args().seconds
    rows = []
    with Lab() as lab:
        print("client --- dielb (nat mode) --- 4 nginx dies, two of them half as fast", flush=True)
        net = FrontBox(lab, "nat", len(QUOTAS))
        start_dies(net)
        capacity = measure_capacity(net, seconds / 4)
        print(
            f"Together they serve {capacity:.0f} requests/s; clients will send {LOAD:.0%} of that."
        )
        with Dielb(net.box, config_for(net, "round-robin")) as dielb:
            dielb.wait_healthy()
            for policy in ("round-robin", "pending"):
                dielb.reload(config_for(net, policy))
                print(f"\npolicy: {policy}", flush=True)
                timing: Json = {"warmup": seconds / 4, "duration": seconds * 3 / 4}
                to = endpoint(net.service4, 80)
                load = Load(net.client, to, rate=LOAD * capacity, linger=1, **timing, **REQUEST)
                watch(dielb, seconds)
                report = load.wait()
                split = shares(report, [die.name for die in net.dies])
                rows.append({"policy": policy, **latency_columns(report), "split %": split})
    print(f"\n{table(rows)}")


if __name__ == "__main__":
    run_main(main)

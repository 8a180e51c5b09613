"""The counters, as Debian's Prometheus reads them."""

import json
import re
import shutil
import urllib.parse

import pytest
import yaml

from tests.system.serving import Site
from tools.lab import CHECKOUT, wait_until

PACKAGE = CHECKOUT / "tools/package"
EXPORTER = {"metrics": "127.0.0.1:9477"}
PORT = 9090

pytestmark = pytest.mark.skipif(not shutil.which("prometheus"), reason="needs prometheus")


class Prometheus:
    """Scrapes the host's own dielb, and evaluates the shipped rules."""

    def __init__(self, host):
        self.host = host
        job = {"job_name": "dielb", "static_configs": [{"targets": [EXPORTER["metrics"]]}]}
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(PACKAGE / "alerts.yml")],
            "scrape_configs": [job],
        }
        path = host.dir / "prometheus.yml"
        path.write_text(json.dumps(config))
        self.process = host.spawn(
            "prometheus",
            f"--config.file={path}",
            f"--storage.tsdb.path={host.dir / 'series'}",
            f"--web.listen-address=127.0.0.1:{PORT}",
        )

    def wait_scraped(self):
        def ready():
            return self.host.listeners(PORT) and self.get("/-/ready").status == 200

        wait_until(ready, "Prometheus to start", 60)
        self.wait_for("up == 1")

    def get(self, path):
        return self.host.get("127.0.0.1", PORT, path)

    def api(self, path):
        reply = json.loads(self.get(f"/api/v1/{path}").body)
        assert reply["status"] == "success", reply
        return reply["data"]

    def query(self, expression):
        return self.api("query?" + urllib.parse.urlencode({"query": expression}))["result"]

    def wait_for(self, expression):
        return wait_until(lambda: self.query(expression), expression, 60, interval=0.2)


def shipped_expressions():
    groups = yaml.safe_load((PACKAGE / "alerts.yml").read_text())["groups"]
    panels = json.loads((PACKAGE / "dashboard.json").read_text())["panels"]
    items = [rule for group in groups for rule in group["rules"]]
    items += [target for panel in panels for target in panel.get("targets", [])]
    return [
        re.sub(r"\$(instance|service)", ".*", item["expr"]).replace("$__rate_interval", "1m")
        for item in items
    ]


def test_prometheus_counts_what_was_sent_and_knows_every_shipped_metric(lab):
    site = Site(lab, "local", top=EXPORTER, pending_timeout="60s")
    prometheus = Prometheus(site.box)
    # The readings of local mode need CPUs.
    dies = {name: die | {"cpus": "0"} for name, die in site.dies().items()}
    site.dielb.configure(site.config(dies=dies))
    site.start()
    report = site.load(rate=50, pages=3, duration=2, timeout=60).wait()
    assert report["connections"] > 50 and not report["failed"]
    prometheus.wait_scraped()

    for die, sent in report["dies"].items():
        labels = f'{{service="web",die="{die}"}}'
        prometheus.wait_for(f"dielb_die_connections_total{labels} == {sent['connections']}")
        prometheus.wait_for(f"dielb_die_requests_total{labels} == {sent['requests']}")
        prometheus.wait_for(f"dielb_die_response_seconds_count{labels} == {sent['requests']}")
    assert sum(sent["requests"] for sent in report["dies"].values()) == report["requests"]

    for expression in shipped_expressions():
        prometheus.query(expression)
        for name in re.findall(r"[\w:]*dielb_[\w:]+", expression):
            prometheus.wait_for(name)
    text = site.box.get("127.0.0.1", 9477, "/metrics").body.decode()
    site.box.run("promtool", "check", "metrics", stdin=text)

    site.dielb.ctl("bypass")
    prometheus.wait_for('ALERTS{alertname="DielbNotSteering"}')
    rules = [rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]]
    assert not [rule for rule in rules if rule["health"] == "err"]


def counters(dielb):
    samples = (line.rsplit(" ", 1) for line in dielb.metrics().splitlines() if line[0] != "#")
    return {
        series: float(value)
        for series, value in samples
        if re.match(r"\w+_(total|bucket|count|sum)\b", series)
    }


def test_no_counter_goes_backwards_and_none_misses_a_request(lab):
    site = Site(lab, "nat", 3, policy="round-robin", pending_timeout="60s").start()
    dielb = site.dielb
    load = site.load(rate=50, pages=2, duration=600, timeout=60)
    many = {f"s{n}": site.net.service([1000 + n], check="none") for n in range(40)}
    grown = site.config()
    grown["services"] = many | grown["services"]

    def crash():
        dielb.kill()
        dielb.start()

    steps = [
        dielb.reload,
        dielb.restart,
        lambda: dielb.reload(site.config(dies=site.dies("cba", a=7))),
        lambda: dielb.reload(site.config(check={"interval": "100ms", "timeout": "5s"})),
        lambda: dielb.reload(grown),
        crash,
        lambda: dielb.reload(site.config({"max-flows": 200000})),
        dielb.restart,
    ]
    before = counters(dielb)
    for step in steps:
        served = dielb.total("requests_total", "web")
        wait_until(lambda n=served: dielb.total("requests_total", "web") > n + 10, "more requests")
        step()
        after = counters(dielb)
        kept = [series for series in before if 'service="s' not in series]
        assert not {s: (before[s], after[s]) for s in kept if after[s] < before[s]}
        before = after
    report = load.stop()
    assert not report["failed"]
    assert dielb.metric("dielb_die_connections_total") == report["connections"]
    assert dielb.metric("dielb_die_requests_total") == report["requests"]

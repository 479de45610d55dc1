"""The probes' histogram through a collector, a real Prometheus and back."""

import csv
import itertools
import subprocess
import sys
import time
from urllib.request import Request

import pytest

from rig import Collector, Process, fabricscope, free_port, wait_for, wait_for_port
from rig.fabricscope import HTTP
from rig.prometheus import Prometheus

NAME = "fabric_mesh_rtt_seconds"
NIC = 'device="gpu001",port="eth2"'
# As Prometheus 3 spells them, which is not our way.
BOUNDS = "1e-05 2.5e-05 5e-05 0.0001 0.00025 0.0005 0.001 0.0025 0.01 0.05 0.25 +Inf"
PROBES = [0, 60, 30, 0, 0, 0, 0, 9, 0, 0, 0, 1]


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    counts = zip(BOUNDS.split(), itertools.accumulate(PROBES), strict=True)
    lines = [f'{NAME}_bucket{{{NIC},le="{bound}"}} {count}' for bound, count in counts]
    lines += [f"{NAME}_sum{{{NIC}}} 0.31", f"{NAME}_count{{{NIC}}} 100"]
    folder, port = tmp_path_factory.mktemp("agent"), free_port()
    (folder / "metrics").write_text("\n".join(lines) + "\n")
    with Process([sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "--directory", folder, port]):
        wait_for_port(port)
        with Collector("run", "--interval", "1s", f"http://127.0.0.1:{port}/metrics") as collector:
            wait_for("the histogram", lambda: NAME in collector.get("/metrics"))
            yield collector


def test_promtool_accepts_it_as_text_and_as_openmetrics(collector, tmp_path):
    subprocess.run(["promtool", "check", "metrics"], input=collector.get("/metrics").encode(), check=True)
    asked = Request(f"{collector.url}/metrics/devices", headers={"Accept": "application/openmetrics-text"})
    lines = HTTP.open(asked).read().decode().splitlines()
    assert f"# TYPE {NAME} histogram" in lines
    (tmp_path / "page").write_text("".join(line + ("\n" if line[0] == "#" else " 1\n") for line in lines))
    backfill = [
        "promtool",
        "tsdb",
        "create-blocks-from",
        "openmetrics",
        tmp_path / "page",
        tmp_path / "blocks",
    ]
    subprocess.run(backfill, check=True)


def test_prometheus_takes_its_quantiles_and_gives_the_same_buckets_back(collector):
    start = int(time.time())
    with Prometheus([collector.url]) as prometheus:
        (median,) = wait_for("a scrape", lambda: prometheus.query(f"histogram_quantile(0.5, {NAME}_bucket)"))
        assert float(median["value"][1]) == pytest.approx(10e-6 + 15e-6 * 50 / 60)
        exported = fabricscope("export", prometheus.url, "--from", start).stdout.splitlines()
    values = {(row["signal"], row["index"]): float(row["value"]) for row in csv.DictReader(exported)}
    buckets = {("mesh_rtt_probes", str(bucket)): probes for bucket, probes in enumerate(PROBES)}
    assert values == buckets | {("mesh_rtt_sum_seconds", ""): 0.31}

"""A real Prometheus takes our OpenMetrics export, and is an input to replay."""

import csv
import io
import json
import socket
import subprocess
from pathlib import Path

from rig import Collector, Process, corpus, fabricscope, free_port, wait_for
from rig.fabricscope import HTTP
from rig.prometheus import Prometheus


def roots(*args: object) -> list[tuple[str, str, str]]:
    incidents = map(json.loads, fabricscope("replay", *args, "--json").stdout.splitlines())
    return [(i["kind"], i["root"]["device"], i["root"]["port"]) for i in incidents if i["severity"] != "info"]


def values(text: str) -> list[tuple[float, str, str, str, str, float]]:
    rows = list(csv.reader(io.StringIO(text)))[1:]
    return sorted((float(row[0]), row[1], row[2], row[3], row[4], float(row[5])) for row in rows)


def test_a_backfilled_trace_comes_back_whole_and_names_the_same_roots(tmp_path: Path) -> None:
    trace, links = corpus() / "traces/t10/counters.csv.gz", corpus() / "traces/t10/links.csv"
    fabricscope("export", trace, "--output", tmp_path / "trace.om")
    backfill = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "trace.om", "blocks"]
    subprocess.run(backfill, cwd=tmp_path, check=True, capture_output=True)
    samples = values(fabricscope("export", trace).stdout)
    window = ["--from", samples[0][0], "--to", samples[-1][0]]
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=/dev/null", f"--storage.tsdb.path={tmp_path}/blocks"]
    with Process(["prometheus", *flags, f"--web.listen-address={address}"]):
        url = f"http://{address}"
        wait_for("Prometheus", lambda: HTTP.open(f"{url}/-/ready", timeout=10).status == 200)
        assert values(fabricscope("export", url, *window).stdout) == samples
        assert roots(url, *window, "--links", links) == roots(trace, "--links", links) != []
        assert "holds no records" in fabricscope("replay", f"{url}?job=other", *window, status=2).stderr
        assert "give the server's own address" in fabricscope("replay", f"{url}/graph", status=1).stderr


def test_scrapes_of_the_demo_and_of_node_exporter_replay() -> None:
    node = f"127.0.0.1:{free_port()}"
    with (
        Process(["prometheus-node-exporter", f"--web.listen-address={node}"]),
        Collector("demo") as demo,
        Prometheus([demo.url, f"http://{node}"]) as server,
    ):
        root = demo.wait_for_incident("pause_storm")["root"]
        wait_for("the first scrapes", lambda: len(server.query("up == 1")) == 2)
        storm = ("pause_storm", root["device"], root["port"])
        wait_for("the storm in Prometheus", lambda: storm in roots(server.url, "--from", "-2m"))
        host = values(fabricscope("export", f"{server.url}?instance={node}", "--signal", "rx_bytes").stdout)
        assert {row[1] for row in host} == {socket.gethostname().split(".")[0]}

"""Simulated probe results: Prometheus accepts the pages, and a collector places a loss by them."""

import subprocess

import pytest

from rig import Collector, wait_for
from rig.fabricscope import HTTP
from simulator.fabric import Fabric


@pytest.fixture(scope="module")
def fabric():
    # With only two leaves, a spine and its links carry the same paths, and no probe can tell them apart.
    with Fabric("arista-eos", "lossy_spine", "--mesh", "--loss", 0.1, hosts=16) as served:
        yield served


def test_the_collector_names_the_lossy_spine(fabric):
    with Collector("run", "--inventory", fabric.inventory) as collector:
        incident = collector.wait_for_incident("silent_loss")
    fault = fabric.fault()
    assert (incident["root"]["device"], incident["cause"]) == (fault["root"]["device"], fault["cause"])


def test_promtool_reads_a_page_with_its_histogram(fabric):
    def with_probes():
        page = HTTP.open(fabric.addresses("gpu")[0]).read().decode()
        return "fabric_mesh_rtt_seconds_bucket" in page and page

    page = wait_for("the first probes", with_probes)
    check = subprocess.run(["promtool", "check", "metrics"], input=page, capture_output=True, text=True)
    # Status 3 is advice on names, which the signals of other families get.
    assert check.returncode in (0, 3), check.stderr
    assert "mesh" not in check.stderr

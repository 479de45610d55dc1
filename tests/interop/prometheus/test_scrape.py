"""A real Prometheus scrapes the demo."""

import subprocess

import pytest

from rig import Collector, wait_for
from rig.prometheus import Prometheus


@pytest.fixture(scope="module")
def demo():
    with Collector("demo") as collector:
        yield collector


def test_every_family_of_the_mission_moves_in_prometheus(demo):
    with Prometheus([demo.url]) as prometheus:
        for signal in [
            "pfc_rx_frames",
            "pfc_tx_pause_seconds",
            "ecn_marked_packets",
            "cnp_sent",
            "queue_drops",
            "rdma_retransmits",
            "link_downs",
        ]:
            query = f"increase(fabric_{signal}_total[2m]) > 0"
            wait_for(query, lambda query=query: prometheus.query(query))
        assert prometheus.query('fabric_optic_rx_power_dbm{device="leaf04",lane="1"}')
        storm = wait_for(
            "the storm", lambda: prometheus.query('fabricscope_open_incidents{kind="pause_storm"}')
        )
        assert (storm[0]["metric"]["device"], storm[0]["metric"]["port"]) == ("gpu003", "eth0")
        assert [row["value"][1] for row in prometheus.query("min(fabricscope_target_up)")] == ["1"]
        assert [target["lastError"] for target in prometheus.api("targets")["activeTargets"]] == [""]


def test_promtool_finds_nothing_wrong(demo):
    demo.wait_for_incident("pause_storm")
    done = subprocess.run(
        ["promtool", "check", "metrics"], input=demo.get("/metrics"), capture_output=True, text=True
    )
    assert (done.returncode, done.stdout + done.stderr) == (0, "")

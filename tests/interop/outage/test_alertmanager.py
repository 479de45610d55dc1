"""Alertmanager is away for a minute, or slower than the storm."""

import time
from contextlib import contextmanager

from rig import Collector, wait_for
from rig.paging import Alertmanager, Receiver
from rig.simulator import Simulator

OUTAGE_SECONDS = 60


@contextmanager
def storm(alertmanager, length):
    fault = ["--fault-start", "5s", "--fault-length", length]
    config = alertmanager.folder / "c.toml"
    config.write_text(f'notify = [{{ type = "alertmanager", url = "{alertmanager.url}", hold = "45s" }}]')
    with (
        Simulator("--scenario", "stuck_nic", "--seed", "1", "--hosts", "16", *fault) as fabric,
        Collector("run", "--inventory", fabric.inventory, "--config", config) as collector,
    ):
        yield collector


def one_page_and_one_recovery(alertmanager):
    wait_for("the end", lambda: "resolved" in alertmanager.statuses(severity="critical"), 300)
    # The resolution is repeated every 10 s, and a repeat must not notify again.
    time.sleep(12)
    assert alertmanager.statuses(severity="critical") == ["firing", "resolved"]


def test_an_outage_in_the_middle_of_a_storm(tmp_path):
    with Receiver() as receiver, storm(alertmanager := Alertmanager(tmp_path, receiver), "100s") as collector:
        with alertmanager.start():
            wait_for("the page", lambda: alertmanager.statuses(severity="critical"))
        time.sleep(OUTAGE_SECONDS)
        assert 'fabricscope_output_up{output="alertmanager"} 0' in collector.get("/metrics")
        with alertmanager.start():
            one_page_and_one_recovery(alertmanager)


def test_a_short_storm_within_an_outage_outlasts_the_default_group_wait(tmp_path):
    with (
        Receiver() as receiver,
        storm(alertmanager := Alertmanager(tmp_path, receiver, "30s"), "10s") as collector,
    ):
        time.sleep(OUTAGE_SECONDS)
        wait_for(
            "the storm to end", lambda: collector.wait_for_incident("pause_storm")["state"] == "resolved", 300
        )
        with alertmanager.start():
            one_page_and_one_recovery(alertmanager)

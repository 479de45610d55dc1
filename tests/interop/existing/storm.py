"""Whether a list of incidents is the simulator's storm, and nothing else."""

import json
import time
from typing import Any

from rig import Collector, fabricscope, wait_for
from simulator.fabric import Fabric

Incidents = list[dict[str, Any]]

# Long enough for a symptom of the storm to be raised as an incident of its own.
WATCHED_SECONDS = 30


def verdict(incidents: Incidents) -> list[tuple[str, str, str]]:
    loud = (incident for incident in incidents if incident["severity"] != "info")
    return [(incident["kind"], incident["root"]["device"], incident["root"]["port"]) for incident in loud]


def truth(fabric: Fabric) -> list[tuple[str, str, str]]:
    root = fabric.fault()["root"]
    return [("pause_storm", root["device"], root["port"])]


def watched(collector: Collector, fabric: Fabric) -> Incidents:
    """The collector's incidents, once the storm has paged and has lasted a while."""

    def settled() -> bool:
        paged = any(incident["severity"] == "critical" for incident in collector.incidents())
        return paged and time.time() > fabric.fault()["started_at"] + WATCHED_SECONDS

    try:
        wait_for("the storm", settled, 90)
    except AssertionError as error:
        raise AssertionError(f"{error}: {collector.get('/api/v1/targets')}") from None
    return collector.incidents()


def replayed(*args: object) -> Incidents:
    return [json.loads(line) for line in fabricscope("replay", *args, "--json").stdout.splitlines()]

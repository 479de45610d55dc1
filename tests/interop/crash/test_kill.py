"""The collector is killed at random moments, and its recording loses next to nothing."""

import csv
import io
import json
import random
import signal
import time
from datetime import datetime
from pathlib import Path

from rig import Collector, fabricscope
from rig.simulator import Simulator

KILLS = 50


def test_fifty_kills_lose_under_two_seconds_each_and_repeat_no_incident(tmp_path: Path) -> None:
    data, config = tmp_path / "data", tmp_path / "config.toml"
    # Short segments, so that kills also fall on checkpoints and on sealing.
    config.write_text('[recording]\nsegment = "2s"\n')
    chance, shown, gaps = random.Random(6), set(), []
    with Simulator(
        "--scenario", "stuck_nic", "--hosts", 8, "--fault-start", "20s", "--fault-length", "1h"
    ) as sim:
        flags = ["--inventory", sim.inventory, "--config", config, "--data-dir", data]
        for _ in range(KILLS):
            with Collector("run", *flags, env={"FABRICSCOPE_COMMUNITY": "public"}) as collector:
                started = time.time()
                time.sleep(chance.uniform(0, 6))
                shown |= {incident["id"] for incident in collector.incidents()}
                killed = time.time()
                collector.stop(signal.SIGKILL)
            if killed - started > 2:
                rows = csv.DictReader(
                    io.StringIO(fabricscope("export", data, "--from", f"{started:.3f}").stdout)
                )
                gaps.append(killed - max(float(row["time"]) for row in rows))
            elif gaps:
                fabricscope("replay", data, "--from", f"{started - 30:.3f}")
    print(f"the longest time from the last recorded sample to the kill was {max(gaps):.2f} s")
    assert max(gaps) < 2

    lines = (data / "incidents.jsonl").read_text().splitlines()
    raised = {incident["id"]: incident for incident in map(json.loads, lines)}
    replayed = [json.loads(line) for line in fabricscope("replay", data, "--json").stdout.splitlines()]
    assert {incident["id"] for incident in replayed} == set(raised) >= shown
    storms = [incident for incident in raised.values() if incident["kind"] == "pause_storm"]
    assert len(storms) == 1 and datetime.fromisoformat(storms[0]["detected_at"]).timestamp() < started - 60

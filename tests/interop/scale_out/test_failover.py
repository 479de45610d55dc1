"""Three shards, a redundant fourth and two correlators, on a real broker."""

import json
import signal
from contextlib import ExitStack

from rig import Collector, wait_for
from rig.kafka import Broker
from rig.paging import Alertmanager, Receiver
from rig.simulator import Simulator


def loud(correlator):
    return [incident for incident in correlator.incidents() if incident["severity"] != "info"]


def test_a_storm_across_shards_is_one_incident_and_outlives_its_correlator(tmp_path):
    with ExitStack() as stack:
        broker, start = Broker(tmp_path), stack.enter_context
        start(broker.start())
        alertmanager, hook = Alertmanager(tmp_path / "alertmanager", start(Receiver())), start(Receiver())
        start(alertmanager.start())
        fault = ["--fault-start", "15s", "--fault-length", "55s"]
        fabric = start(Simulator("--scenario", "stuck_nic", "--seed", "1", "--hosts", "16", *fault))
        (tmp_path / "c.toml").write_text(f"""
            kafka.brokers = "{broker.address}"
            inventory = [{{ file = "{fabric.inventory}" }}]
            notify = [
              {{ type = "alertmanager", url = "{alertmanager.url}", hold = "5s" }},
              {{ type = "webhook", url = "{hook.url}", min_severity = "critical" }},
            ]
        """)

        def run(*args):
            return start(Collector("run", "--config", tmp_path / "c.toml", *args))

        correlators = [run("--correlate", "--collector", name) for name in ("a", "b")]
        shards = [run("--shard", f"{number}/3") for number in (1, 2, 3)]
        run("--shard", "1/3", "--collector", "twin")
        shares = [
            {target["device"] for target in json.loads(shard.get("/api/v1/targets"))} for shard in shards
        ]

        wait_for("the page", lambda: hook.accepted and alertmanager.statuses(severity="critical"))
        (active,) = [correlator for correlator in correlators if correlator.incidents()]
        (storm,) = wait_for("the spread", lambda: [i for i in loud(active) if len(i["affected"]) > 4])
        assert storm["kind"] == "pause_storm"
        assert sum(any(port["device"] in share for port in storm["affected"]) for share in shares) > 1
        assert not any(shard.incidents() for shard in shards)

        broker.produce("fabric.samples", "default", "not a batch")
        wait_for("the count", lambda: 'dropped_total{output="kafka_input"} 1' in active.get("/metrics"))
        shards[0].stop(signal.SIGKILL)
        active.stop(signal.SIGKILL)

        (heir,) = [correlator for correlator in correlators if correlator is not active]
        assert [(i["id"], i["state"]) for i in wait_for("the heir", lambda: loud(heir))] == [
            (storm["id"], "open")
        ]
        wait_for(
            "the end",
            lambda: len(hook.accepted) > 1 and len(alertmanager.statuses(severity="critical")) > 1,
            300,
        )
        assert [(i["id"], i["state"]) for i in loud(heir)] == [(storm["id"], "resolved")]
        assert alertmanager.statuses(severity="critical") == ["firing", "resolved"]
        pages = [(body["status"], body["incident"]["id"]) for body in hook.accepted]
        assert pages == [("firing", storm["id"]), ("resolved", storm["id"])]

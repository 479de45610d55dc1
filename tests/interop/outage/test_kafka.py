"""The broker is stopped for two minutes under load, and the collector is killed in the middle of that."""

import json
import re
import signal
import subprocess
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from rig import Collector, binary, wait_for
from rig.kafka import Broker
from rig.paging import Receiver
from rig.simulator import Simulator


def resident_mb(process):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.child.pid}/status").read_text())[1]) / 1024


def metric(collector, name):
    return sum(map(float, re.findall(rf"^{re.escape(name)}\S* (\S+)$", collector.get("/metrics"), re.M)))


def test_every_sample_is_delivered_afterwards_and_paging_goes_on(tmp_path):
    with ExitStack() as stack:
        broker, start = Broker(tmp_path), stack.enter_context
        running, hook = start(broker.start()), start(Receiver())
        # Enough hosts to fill both buffers within the first minute or so.
        fabric = start(
            Simulator(
                "--scenario", "stuck_nic", "--hosts", "160", "--fault-start", "60s", "--fault-length", "20s"
            )
        )
        (tmp_path / "c.toml").write_text(f"""
            data_dir = "data"
            kafka = {{ brokers = "{broker.address}", format = "json" }}
            notify = [{{ type = "webhook", url = "{hook.url}" }}]
        """)
        run = [
            "run",
            "--config",
            tmp_path / "c.toml",
            "--inventory",
            fabric.inventory,
            "--data-dir",
            tmp_path / "data",
        ]
        first = start(Collector(*run))
        wait_for(
            "delivery", lambda: metric(first, 'fabricscope_output_sent_total{output="kafka_samples"}') > 500
        )
        running.stop()

        memory = []
        for _ in range(12):
            time.sleep(10)
            memory.append(round(resident_mb(first)))
        print("resident MB every 10 s of the outage:", memory)
        assert any(body["labels"]["kind"] == "pause_storm" for body in hook.accepted)
        time.sleep(1.5)
        first.stop(signal.SIGKILL)

        second = start(Collector(*run))
        start(broker.start())
        # With no new samples, the backlog has an end however slow the machine is.
        fabric.stop()
        end = time.time() + 5

        def newest():
            last = broker.kcat("-C", "-t", "fabric.samples", "-o", "-1", "-c", "1").splitlines()
            return any(json.loads(line)["time"] > time.strftime("%FT%T", time.gmtime(end)) for line in last)

        wait_for("the backlog", newest, 600)
        assert metric(second, 'fabricscope_output_dropped_total{output="kafka_samples"}') == 0
        assert second.stop() == 0

        sequences, samples = defaultdict(set), {}
        command = ["kcat", "-b", broker.address, "-q", "-C", "-t", "fabric.samples", "-e"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as kcat:
            for batch in map(json.loads, kcat.stdout):
                sequences[batch["epoch"]] |= {
                    batch["sequence"],
                    *(event["sequence"] for event in batch["events"]),
                }
                samples[batch["epoch"], batch["sequence"]] = sum(
                    s["value"] is not None for s in batch["samples"]
                )
        assert len(sequences) == 2 and all(seen == set(range(len(seen))) for seen in sequences.values())

        with subprocess.Popen([binary(), "export", tmp_path / "data"], stdout=subprocess.PIPE) as export:
            recorded = sum(1 for _ in export.stdout) - 1
        print("samples recorded:", recorded, "delivered:", sum(samples.values()))
        assert sum(samples.values()) == recorded
        # The buffers fill early, and nothing grows after that.
        assert memory[-1] - memory[-4] < 4

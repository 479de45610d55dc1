"""librdkafka sleeps by the wall clock. A step back must not put the outputs to sleep for as long."""

import re
import time
from pathlib import Path

from rig import Collector, wait_for
from rig.kafka import Broker
from rig.simulator import Simulator


def test_kafka_is_reached_again_after_the_clock_steps_back_in_an_outage(tmp_path):
    broker, clock = Broker(tmp_path), tmp_path / "clock"
    clock.write_text("+0\n")
    faked = {
        "LD_PRELOAD": str(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))),
        "FAKETIME_TIMESTAMP_FILE": str(clock),
        "FAKETIME_CACHE_DURATION": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }
    with (
        broker.start() as running,
        Simulator("--scenario", "healthy", "--hosts", 8) as fabric,
        Collector("run", "--inventory", fabric.inventory, "--kafka", broker.address, env=faked) as collector,
    ):

        def outputs_are(state):
            states = re.findall(r'output_up\{output="kafka_\w+"\} (\S+)', collector.get("/metrics"))
            return states == [state, state]

        wait_for("the broker", lambda: outputs_are("1"))
        clock.write_text("+3500\n")
        time.sleep(2)
        running.stop()
        wait_for("the outage", lambda: outputs_are("0"))
        time.sleep(4)
        clock.write_text("+0\n")
        with broker.start():
            wait_for("the broker again", lambda: outputs_are("1"), 240)

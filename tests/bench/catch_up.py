"""A correlator that works off what a shard has left in Kafka."""

import signal
import tempfile
import time
from datetime import datetime
from pathlib import Path

from bench.builds import OURS, POD_SERIES, Started, builds, targets_of
from bench.collectors import check_nothing_lost
from bench.measure import Load, Subject

from rig import binary, wait_for
from rig.kafka import Broker

INTERVAL = 10
CALM_SECONDS = 60
STORM_SECONDS = 40


def publish(broker: Broker, pods: int, folder: Path) -> float:
    """Leaves a calm stretch and a storm in the topic. Gives the time from which the whole fabric was read."""
    config = folder / "shard.toml"
    with Load("bundled", INTERVAL, "--pods", pods) as load:
        config.write_text(f'kafka.brokers = "{broker.address}"\n{targets_of(load)}')
        with Started(binary(), config, folder / "shard", "--shard", "1/1") as shard:
            wait_for("the first value", load.sent)
            began = time.time()
            time.sleep(CALM_SECONDS)
            load.ask("POST", "storm")
            time.sleep(STORM_SECONDS)
            sent, due = load.sent(), pods * POD_SERIES * (CALM_SECONDS + STORM_SECONDS) / INTERVAL
            assert sent >= 0.95 * due, f"the shard read {sent:,} of {due:,.0f} values"
            check_nothing_lost(Subject(shard, [f"{shard.url}/metrics"], b""))
    return began


def correlate(name: str, program: Path, broker: Broker, began: float, folder: Path) -> float:
    """Gives the fabric's seconds that it judged in a second, from its start until it showed the storm."""
    config = folder / f"{name}.toml"
    config.write_text(
        f'[kafka]\nbrokers = "{broker.address}"\nincidents_topic = "{name}"\n'
        f'properties = {{ "group.id" = "{name}", "auto.offset.reset" = "earliest" }}\n'
    )
    started = time.monotonic()
    with Started(program, config, folder / name, "--correlate") as correlator:
        correlator.wait_for_log("now owns fabric")
        joined = time.monotonic() - started
        (storm,) = wait_for("the storm", correlator.storms, 300)
        taken, subject = time.monotonic() - started, Subject(correlator, [f"{correlator.url}/metrics"], b"")
        assert (storm["root"]["device"], storm["root"]["port"]) == ("gpu0", "eth0"), storm["root"]
        judged = datetime.fromisoformat(storm["detected_at"]).timestamp() - began
        print(
            f"  {name}: {judged:.0f} s of the fabric in {taken:.1f} s, with {joined:.1f} s to join;"
            f" {subject.cpu_seconds():.1f} CPU-seconds, {subject.megabytes():.0f} MB"
        )
        if name == OURS:
            check_nothing_lost(subject)
        correlator.stop(signal.SIGKILL)
    return judged / taken


def catch_up(pods: int = 4) -> None:
    """A correlator catching up from one Kafka partition, at 4,096 GPUs every 10 s."""
    with tempfile.TemporaryDirectory(prefix="fabricscope-bench-") as scratch:
        folder = Path(scratch)
        broker = Broker(folder)
        with broker.start():
            began = publish(broker, pods, folder)
            for name, program in builds().items():
                speed = correlate(name, program, broker, began, folder)
                values = speed * pods * POD_SERIES / INTERVAL
                print(
                    f"  {name}: {speed:.1f} times real time, or {values:,.0f} values"
                    f" a second; at that rate, {speed / INTERVAL:.2f} times real time for a reading every 1 s"
                )

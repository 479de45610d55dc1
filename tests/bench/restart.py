"""A restart after `kill -9`, with a full log to catch up with."""

import math
import shutil
import signal
import tempfile
import time
from pathlib import Path

from bench.builds import OURS, POD_SERIES, Started, builds, targets_of
from bench.collectors import check_nothing_lost
from bench.measure import Load, Subject

from rig import wait_for

INTERVAL = 10
# A log ends at the first of these.
SEGMENT_SECONDS = 600
MOST_LOG_BYTES = 1 << 30


def fill(log: Path, share: float) -> int:
    """Repeats a log that holds `share` of a segment's values until it is full. Gives the number of copies.

    Each copy begins with the checkpoint, so the engine does a full log's work and ends in the true state.
    """
    once = log.read_bytes()
    copies = min(math.ceil(1 / share), MOST_LOG_BYTES // len(once))
    with log.open("ab") as file:
        for _ in range(copies - 1):
            file.write(once)
    return copies


def restart_of(name: str, program: Path, pods: int, folder: Path) -> None:
    config, data, series = folder / "bench.toml", folder / "data", pods * POD_SERIES
    with Load("bundled", INTERVAL, "--pods", pods) as load:
        config.write_text(targets_of(load))
        with Started(program, config, data) as first:
            wait_for("the first round", lambda: load.sent() >= series)
            load.ask("POST", "storm")
            (storm,) = wait_for("the storm", first.storms)
            # The incident reaches the disk after it shows.
            wait_for("the journal", lambda: '"critical"' in (data / "incidents.jsonl").read_text())
            first.stop(signal.SIGKILL)
        (log,), values = data.glob("segments/*.log"), load.sent()
        values *= fill(log, values / (series * SEGMENT_SECONDS / INTERVAL))
        megabytes, began = log.stat().st_size / 1e6, time.monotonic()
        with Started(program, config, data) as second:
            wait_for("an answer", lambda: second.ask("openapi.json"), 600)
            answering = time.monotonic() - began
            wait_for("a sample", lambda: any(target["last_sample_at"] for target in second.ask("targets")))
            collecting = time.monotonic() - began
            storms = wait_for("the verdict", second.storms, 600)
            judging, subject = time.monotonic() - began, Subject(second, [f"{second.url}/metrics"], b"")
            print(
                f"  {name}, {pods * 1024:,} GPUs, a log of {values:,} values in {megabytes:,.0f} MB:"
                f" answering after {answering:.1f} s, collecting after {collecting:.1f} s,"
                f" judging after {judging:.1f} s; {subject.megabytes():.0f} MB"
            )
            assert [(one["id"], one["state"]) for one in storms] == [(storm["id"], "open")], storms
            if name == OURS:
                check_nothing_lost(subject)
            second.stop(signal.SIGKILL)
    shutil.rmtree(data)


def restart(pods: int = 16) -> None:
    """A restart at 16,384 GPUs every 10 s, with a full log and an open storm."""
    with tempfile.TemporaryDirectory(prefix="fabricscope-bench-") as folder:
        for name, program in builds().items():
            restart_of(name, program, pods, Path(folder))

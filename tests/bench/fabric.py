"""A whole fabric every 10 s, with the engine, the recorder and the links' history on."""

import json
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench.builds import POD_SERIES, builds
from bench.collectors import check_nothing_lost, fabricscope
from bench.measure import Load, Meter, thread_seconds, warm_up

from rig import Collector, binary

INTERVAL = 10
POD_GPUS = 1024
STUCK_NIC = ("gpu0", "eth0")


@dataclass
class Run:
    series: int
    cores: float
    megabytes: float
    nanoseconds: float
    named_after: float
    busiest: tuple[str, float]

    def __str__(self) -> str:
        return (
            f"{self.series:,} counters: {self.cores:.3f} cores, {self.nanoseconds:.0f} ns a value,"
            f" {self.megabytes:.0f} MB, {self.megabytes * 1e6 / self.series:.0f} bytes a counter;"
            f" busiest thread {self.busiest[0]} at {self.busiest[1]:.3f} cores;"
            f" root named after {self.named_after:.0f} s; nothing dropped"
        )


def busiest(before: dict[str, float], after: dict[str, float], seconds: float) -> tuple[str, float]:
    shares = {thread: (spent - before.get(thread, 0)) / seconds for thread, spent in after.items()}
    return max(shares.items(), key=lambda share: share[1])


def storm_in(pods: int, *flags: object, program: Path | None = None, settings: str = "") -> Run:
    """A minute with one scrape, whose second half is stormy."""
    with (
        Load("bundled", INTERVAL, "--pods", pods, *flags) as load,
        fabricscope(load, None, program, settings) as ours,
    ):
        collector = ours.process
        assert isinstance(collector, Collector)
        warm_up(load, ours, 3 * pods * POD_SERIES)
        meter, threads = Meter(ours, load), ours.thread_seconds()
        ours.scrape()
        meter.sleep_until(30)
        assert collector.incidents() == [], f"a healthy fabric has incidents: {collector.incidents()[:2]}"
        load.ask("POST", "storm")
        began = time.monotonic()
        root = collector.wait_for_incident("pause_storm")["root"]
        named = time.monotonic() - began
        assert (root["device"], root["port"]) == STUCK_NIC, root
        meter.sleep_until(60)
        cost, megabytes = meter.read(), ours.megabytes()
        thread = busiest(threads, ours.thread_seconds(), cost.seconds)
        series = ours.check_values(load)
        check_nothing_lost(ours)
        return Run(series, cost.cores, megabytes, 1e9 / cost.rate, named, thread)


def baseline() -> Path | None:
    return builds().get("baseline")


def show(what: str, ours: Run, theirs: Run | None) -> None:
    print(f"  {what}: {ours}")
    if theirs:
        cpu, memory = ours.nanoseconds / theirs.nanoseconds, ours.megabytes / theirs.megabytes
        print(f"    the baseline: {theirs}")
        print(f"    ours has {cpu:.2f} of its CPU a value, and {memory:.2f} of its memory")


def fabric() -> None:
    """16,384 GPUs every 10 s with a storm."""
    show("16,384 GPUs", storm_in(16), storm_in(16, program=baseline()) if baseline() else None)


def field() -> None:
    """4,096 GPUs with a training job's traffic and queues, then with optics too, then over TLS too."""
    with tempfile.TemporaryDirectory(prefix="fabricscope-bench-") as folder, ThreadPoolExecutor() as pool:

        def run(flags: list[str], program: Path | None) -> Run:
            certificate = [Path(folder) / f"{program is None}.pem"] if "--tls" in flags else []
            return storm_in(4, *flags, *certificate, program=program)

        for flags in (["--training"], ["--training", "--optics"], ["--training", "--optics", "--tls"]):
            theirs = pool.submit(run, flags, baseline()) if baseline() else None
            show(" ".join(flags), run(flags, None), theirs.result() if theirs else None)


def largest() -> None:
    """65,536 GPUs every 10 s with a storm and a segment's end. The generator needs 19,000 open files."""
    run = storm_in(64, settings='recording.segment = "90s"\n')
    show("65,536 GPUs", run, None)
    assert run.named_after <= 3 * INTERVAL, "the root was named after more than three intervals"


def recorded() -> None:
    """100,352 GPUs every 10 s with a storm, replayed from a recording of two minutes."""
    pods, rounds = 98, 12
    with (
        tempfile.TemporaryDirectory(prefix="fabricscope-bench-") as folder,
        tempfile.TemporaryFile() as output,
    ):
        flags = ["--pods", str(pods), "--rounds", str(rounds), "--record", folder]
        subprocess.run(
            [binary().parent / "examples/load", "bundled", *flags], check=True, capture_output=True
        )
        threads: dict[str, float] = {}
        with subprocess.Popen([binary(), "replay", folder, "--json"], stdout=output) as replay:
            while not (ended := os.wait4(replay.pid, os.WNOHANG))[0]:
                threads |= thread_seconds(replay.pid)
                time.sleep(0.05)
        assert ended[1] == 0, "the replay failed"
        output.seek(0)
        roots = [(one["root"]["device"], one["root"]["port"]) for one in map(json.loads, output)]
    assert roots == [STUCK_NIC], roots
    seconds, usage = rounds * INTERVAL, ended[2]
    thread, share = busiest({}, threads, seconds)
    print(
        f"  {pods * POD_GPUS:,} GPUs, {pods * POD_SERIES:,} counters: {usage.ru_maxrss * 1024 / 1e6:.0f} MB;"
        f" in real time, {(usage.ru_utime + usage.ru_stime) / seconds:.3f} cores,"
        f" and the busiest thread, {thread}, {share:.3f}"
    )

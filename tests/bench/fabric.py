"""A whole fabric every 10 s, with the engine, the recorder and the links' history on."""

import json
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from bench.builds import OURS, POD_SERIES, builds
from bench.collectors import check_nothing_lost, fabricscope
from bench.measure import Load, Meter, thread_seconds, warm_up

from rig import Collector, binary

INTERVAL = 10
POD_GPUS = 1024
RECORDING_STARTS = 1_790_000_000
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


def side_by_side(pods: int, *flags: str) -> None:
    """Each build has a generator of its own. They run at once, since a shared machine's speed drifts."""
    with tempfile.TemporaryDirectory(prefix="fabricscope-bench-") as folder, ThreadPoolExecutor() as pool:

        def run(name: str, program: Path) -> Run:
            certificate = [Path(folder) / f"{name}.pem"] if "--tls" in flags else []
            return storm_in(pods, *flags, *certificate, program=program)

        running = {name: pool.submit(run, name, program) for name, program in builds().items()}
        ours = running.pop(OURS).result()
        print(f"  {pods * POD_GPUS:,} GPUs {' '.join(flags)}\n    {OURS}: {ours}")
        for name, future in running.items():
            theirs = future.result()
            cpu, memory = ours.nanoseconds / theirs.nanoseconds, ours.megabytes / theirs.megabytes
            print(f"    {name}: {theirs}")
            print(f"    ours has {cpu:.2f} of its CPU a value, and {memory:.2f} of its memory")


def fabric() -> None:
    """16,384 GPUs every 10 s with a storm."""
    side_by_side(16)


def field() -> None:
    """4,096 GPUs with a training job's traffic and queues, then with optics too, then over TLS too."""
    for flags in (["--training"], ["--training", "--optics"], ["--training", "--optics", "--tls"]):
        side_by_side(4, *flags)


def largest() -> None:
    """49,152 GPUs every 10 s with a storm and a segment's end. The generator needs 14,000 open files."""
    run = storm_in(48, settings='recording.segment = "90s"\n')
    print(f"  {run}")
    assert run.named_after <= 3 * INTERVAL, "the root was named after more than three intervals"


def replay(folder: str, *flags: str) -> tuple[dict[str, float], float, list[tuple[str, str]]]:
    """Gives the CPU-seconds of each thread, the peak megabytes and the incidents' roots."""
    threads: dict[str, float] = {}
    with tempfile.TemporaryFile() as output:
        command = [str(binary()), "replay", folder, "--json", *flags]
        with subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL) as child:
            while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
                threads |= thread_seconds(child.pid)
                time.sleep(0.05)
        assert ended[1] == 0, f"{command} failed"
        output.seek(0)
        roots = [(one["root"]["device"], one["root"]["port"]) for one in map(json.loads, output)]
    return threads, ended[2].ru_maxrss * 1024 / 1e6, roots


def recorded() -> None:
    """100,352 GPUs every 10 s with a storm, replayed from a recording of two minutes."""
    pods, rounds, first_rounds = 98, 12, 3
    with tempfile.TemporaryDirectory(prefix="fabricscope-bench-") as folder, ThreadPoolExecutor() as pool:
        flags = ["--pods", str(pods), "--rounds", str(rounds), "--record", folder]
        subprocess.run([binary().parent / "examples/load", "bundled", *flags], check=True)
        start_ends = datetime.fromtimestamp(RECORDING_STARTS + first_rounds * INTERVAL, UTC).isoformat()
        start = pool.submit(replay, folder, "--to", start_ends)
        threads, megabytes, roots = replay(folder)
    assert roots == [STUCK_NIC], roots
    learning = max(start.result()[0].values())
    share = (max(threads.values()) - learning) / ((rounds - first_rounds) * INTERVAL)
    print(
        f"  {pods * POD_GPUS:,} GPUs, {pods * POD_SERIES:,} counters, {megabytes:.0f} MB: the busiest thread"
        f" takes {learning:.0f} s for the first {first_rounds} readings, and then {share:.2f} of a core"
    )

#!/usr/bin/env python3
"""Measures the recording: its size beside Prometheus's blocks, and the CPU and memory of a replay.

    cargo build --release && tests/bench/recording.py target/release/fabricscope CORPUS

It needs promtool, and a few minutes.
"""

import argparse
import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

ROUNDS = 3


class Cost(NamedTuple):
    cpu_seconds: float
    peak_megabytes: float
    output: str


def run(*command: object) -> Cost:
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(words)} failed:\n{output}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


def size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def record(binary: Path, trace: Path, folder: Path) -> int:
    """Turns a trace into a sealed recording, and gives its number of samples."""
    flags = ["--links", trace / "links.csv", "--format", "recording", "--output", folder]
    return int(re.findall(r"wrote (\d+)", run(binary, "export", trace / "counters.csv.gz", *flags).output)[0])


def simulate(binary: Path, folder: Path, hosts: int, duration: str, interval: str) -> int:
    trace = folder.with_suffix(".trace")
    flags = ["--hosts", hosts, "--duration", duration, "--interval", interval, "--output", trace]
    run(binary, "sim", "--scenario", "healthy_eventful", *flags)
    return record(binary, trace, folder)


def sizes(binary: Path, traces: list[Path], scratch: Path) -> None:
    samples, pairs = 0, []
    for trace in traces:
        ours, text, theirs = (scratch / f"{trace.name}.{kind}" for kind in ("data", "om", "blocks"))
        samples += record(binary, trace, ours)
        run(binary, "export", ours, "--output", text)
        run("promtool", "tsdb", "create-blocks-from", "openmetrics", text, theirs)
        text.unlink()
        pairs.append((size(ours), size(theirs)))
    recorded, blocks = (sum(column) / samples for column in zip(*pairs, strict=True))
    worst = max(ours / theirs for ours, theirs in pairs)
    print(f"{len(traces)} traces, {samples} samples: {recorded:.2f} bytes a sample, Prometheus {blocks:.2f}")
    print(f"  {recorded / blocks:.2f} of Prometheus's size; on the worst trace {worst:.2f}")


def replays(binary: Path, scratch: Path) -> None:
    for duration in ("10m", "100m"):
        samples = simulate(binary, scratch / duration, 32, duration, "1s")
        cost = min(run(binary, "replay", scratch / duration) for _ in range(ROUNDS))
        print(
            f"{duration}, {samples} samples at {size(scratch / duration) / samples:.2f} bytes: "
            f"{samples / cost.cpu_seconds / 1e6:.1f} M a CPU-second, {cost.peak_megabytes:.0f} MB"
        )


def five_minutes(binary: Path, scratch: Path) -> None:
    """Finds which files a window reads by spoiling each in turn, which a reader would report."""
    simulate(binary, scratch / "day", 8, "24h", "30s")
    command = [binary, "replay", scratch / "day", "--from", "+12h2m", "--to", "+5m"]
    sound, needed = run(*command), 0
    segments = sorted((scratch / "day").glob("segments/*.parquet"))
    for segment in segments:
        kept = segment.read_bytes()
        segment.write_bytes(b"spoiled")
        again = subprocess.run([str(word) for word in command], capture_output=True, text=True)
        needed += again.stdout + again.stderr != sound.output
        segment.write_bytes(kept)
    print(f"five minutes of a day read {needed} of {len(segments)} segments")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("corpus", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sizes(
            args.binary, sorted(path.parent for path in args.corpus.glob("traces/*/links.csv")), Path(folder)
        )
        replays(args.binary, Path(folder))
        five_minutes(args.binary, Path(folder))


if __name__ == "__main__":
    main()

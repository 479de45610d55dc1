"""The load generator, and what a collector costs under it."""

import gzip
import json
import re
import time
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rig import Process, binary, wait_for
from rig.fabricscope import HTTP


class Load(Process):
    """A fresh generator, so that each collector meets the same start."""

    def __init__(self, style: str, interval: int, *flags: object) -> None:
        super().__init__([binary().parent / "examples/load", style, *flags])
        self.style, self.interval, self.url = style, interval, self.wait_for_log("listening on ")
        self.certificate = flags[flags.index("--tls") + 1] if "--tls" in flags else None
        self.targets: dict[str, str] = self.ask("GET", "targets")

    def ask(self, method: str, what: str) -> Any:
        with HTTP.open(urllib.request.Request(f"{self.url}/{what}", method=method), timeout=120) as reply:
            return json.load(reply)

    def sent(self) -> int:
        return int(self.ask("GET", "sent"))

    def endpoints(self) -> dict[str, str]:
        return {name: address.split("//")[1] for name, address in self.targets.items()}


def fetch(url: str, compressed: bool = True) -> bytes:
    """Scrapes as Prometheus does."""
    request = urllib.request.Request(url, headers={"Accept-Encoding": "gzip"} if compressed else {})
    with HTTP.open(request, timeout=300) as reply:
        body: bytes = reply.read()
        return gzip.decompress(body) if reply.headers["Content-Encoding"] == "gzip" else body


def thread_seconds(pid: int) -> dict[str, float]:
    """The CPU time of each living thread, by its name and id."""
    spent = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            name, nanoseconds = (
                (task / "comm").read_text().strip(),
                (task / "schedstat").read_text().split()[0],
            )
            spent[f"{name}/{task.name}"] = int(nanoseconds) / 1e9
    return spent


@dataclass
class Subject:
    """A running collector. `counters` matches the names, on its pages, of the generator's counters."""

    process: Process
    pages: list[str]
    counters: bytes

    def cpu_seconds(self) -> float:
        """User and system time of all its threads, from the clock that clock_getcpuclockid(3) gives."""
        return time.clock_gettime(~self.process.child.pid << 3 | 2)

    def thread_seconds(self) -> dict[str, float]:
        return thread_seconds(self.process.child.pid)

    def megabytes(self, field: str = "VmHWM") -> float:
        """Peak resident memory, or another figure of the kernel's."""
        status = Path(f"/proc/{self.process.child.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e6

    def scrape(self, compressed: bool = True) -> bytes:
        assert self.process.child.poll() is None, self.process.log
        return b"".join(fetch(page, compressed) for page in self.pages)

    def check_values(self, load: Load) -> int:
        """Stops the fabric's clock, and waits until the number and sum of the series are the generator's."""
        expected = load.ask("POST", "hold")
        second = 1e6 if load.style == "sonic" else 1e9
        line = re.compile(rb"^(" + self.counters + rb")\{.*\} (\S+)$", re.M)
        shown: dict[str, int] = {}

        def agrees() -> bool:
            time.sleep(load.interval + 1)
            shown.update(series=0, sum=0)
            for found in line.finditer(self.scrape(compressed=False)):
                shown["series"] += 1
                shown["sum"] += round(float(found[2]) * (second if b"_seconds" in found[1] else 1))
            shown["sum"] %= 1 << 64
            return bool(shown == expected)

        try:
            wait_for("every value", agrees, 30 + 2 * load.interval)
        except AssertionError as late:
            raise AssertionError(f"the collector shows {shown}, not {expected}") from late
        return int(expected["series"])


@dataclass
class Cost:
    values: int
    cpu_seconds: float
    seconds: float

    @property
    def rate(self) -> float:
        """Values a CPU-second."""
        return self.values / self.cpu_seconds

    @property
    def cores(self) -> float:
        return self.cpu_seconds / self.seconds


class Meter:
    """Counts from now on what the generator sends and the collector spends."""

    def __init__(self, subject: Subject, load: Load) -> None:
        self.subject, self.load = subject, load
        self.values, self.cpu_seconds, self.start = load.sent(), subject.cpu_seconds(), time.monotonic()

    def sleep_until(self, seconds: float) -> None:
        time.sleep(max(0, self.start + seconds - time.monotonic()))

    def read(self) -> Cost:
        spent = self.subject.cpu_seconds() - self.cpu_seconds
        return Cost(self.load.sent() - self.values, spent, time.monotonic() - self.start)


def warm_up(load: Load, subject: Subject, values: int) -> None:
    def arrived() -> bool:
        assert subject.process.child.poll() is None, "the collector has exited"
        return load.sent() >= values

    wait_for("the first rounds", arrived, 300)

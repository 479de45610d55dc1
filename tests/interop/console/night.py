"""A simulated fault as a counter file, with names as long as real ones, and the console on its replay."""

import csv
import gzip
import re
from pathlib import Path

from rig import Process, binary, fabricscope

DOMAIN = ".backend.pod7.row12.dc2.example.com"
# Probes make many series, so a night with them is short, and has three leaves.
PROBED = ["--mesh", "--hosts", 12, "--hosts-per-leaf", 4, "--fault-start", "15s", "--duration", "60s"]
DEVICE = re.compile(r"\b((?:gpu|leaf|spine)\d+),")


class Night:
    def __init__(self, folder: Path, scenario: str, *flags: object) -> None:
        size = () if "--hosts" in flags else ("--hosts", 16, "--hosts-per-leaf", 4)
        fabricscope("sim", "--scenario", scenario, *size, *flags, "--output", folder)
        self.counters, self.links = folder / "counters.csv", folder / "links.csv"
        counters = gzip.decompress((folder / "counters.csv.gz").read_bytes()).decode()
        self.counters.write_text(DEVICE.sub(rf"\1{DOMAIN},", counters))
        self.links.write_text(DEVICE.sub(rf"\1{DOMAIN},", self.links.read_text()))
        self.replay = ["replay", self.counters, "--links", self.links]

    def exported(self, device: str) -> list[dict[str, str]]:
        rows = fabricscope("export", self.counters, "--device", device).stdout.splitlines()
        return list(csv.DictReader(rows))


class Served(Process):
    def __init__(self, *replay: object) -> None:
        super().__init__([binary(), *replay, "--serve", "--listen", "127.0.0.1:0"])
        self.url = self.wait_for_log("listening on ")

"""The size of the links' history, and how soon a year of one link is drawn."""

import subprocess
import tempfile
import time
from pathlib import Path

from bench.measure import fetch

from rig import Collector, binary, wait_for

PORTS, KEPT_DAYS, PAGES = 100_000, 400, 5


def history() -> None:
    """A month of history, and a link's page over a year of 100,000 ports."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write = [str(binary().parent / "examples/score"), "history", scratch, "--ports", str(PORTS)]
        size, port_days = map(int, subprocess.run(write, check=True, stdout=subprocess.PIPE).stdout.split())
        each = size / port_days
        gigabytes = each * PORTS * KEPT_DAYS / 1e9
        print(f"  {each:.1f} bytes a port and day, so {gigabytes:.1f} GB in {KEPT_DAYS} days")

        rows = [row.split(",") for row in (folder / "links.csv").read_text().splitlines()]
        device, port = (rows[0].index(column) for column in ("device", "port"))
        pages = [
            f"/link?device={row[device]}&port={row[port]}&last=1y" for row in rows[1 :: len(rows) // PAGES]
        ]
        with Collector("run", "--data-dir", folder / "year", "--links", folder / "links.csv") as collector:
            began = time.monotonic()
            wait_for("the history", lambda: "Times down" in collector.get(pages[0]), 600)
            print(f"  the history is read {time.monotonic() - began:.0f} s after the start")
            seconds = []
            for page in pages[1:]:
                began = time.monotonic()
                assert b"Light received" in fetch(collector.url + page), page
                seconds.append(time.monotonic() - began)
            print(f"  a year of one link: {min(seconds):.2f} to {max(seconds):.2f} s")

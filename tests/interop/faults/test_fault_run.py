"""Half an hour on 200 simulated switches while everything around the collector fails in turn. It needs root.

Use a release build. FAULT_RUN_CYCLES shortens it; a cycle is five minutes.
"""

import csv
import io
import os
import re
import socket
import statistics
import subprocess
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

from faults.devices import Proxy, Restless
from rig import Collector, fabricscope, wait_for
from rig.kafka import Broker
from rig.paging import Alertmanager, Receiver
from rig.simulator import Simulator

CYCLES, CYCLE_SECONDS, INTERVAL = int(os.environ.get("FAULT_RUN_CYCLES", 6)), 300, 5
# In `healthy_eventful` every device sometimes stops answering for seconds, so none would count as healthy.
FABRIC = ["--scenario", "healthy", "--hosts", 784, "--hosts-per-leaf", 4, "--spines", 4]
DIALECTS = "arista-eos,sonic,cumulus,junos,srlinux,arista-eos:snmp"


@contextmanager
def small_disk(folder):
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=3g", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


class World:
    """The collector and all that it depends on."""

    def __init__(self, folder, start):
        self.start, self.folder, self.disk = start, folder, start(small_disk(folder / "disk"))
        self.broker, self.alertmanager = Broker(folder), Alertmanager(folder / "am", start(Receiver()))
        self.start_outputs()
        with start(Simulator(*FABRIC, "--dialect", DIALECTS)).inventory.open() as rows:
            devices = {row["name"]: row["address"] for row in csv.DictReader(rows)}
        switches = {name: address for name, address in devices.items() if not address.startswith("http")}
        assert len(switches) == 200
        streaming = [name for name, address in switches.items() if address.startswith("gnmi")]
        spine = next(name for name in streaming if name.startswith("spine"))
        self.proxies = {name: Proxy(int(switches[name].split(":")[2])) for name in [spine, *streaming[10:19]]}
        self.healthy = {name: address for name, address in switches.items() if name not in self.proxies}
        self.restless, self.generation = [start(Restless()) for _ in range(4)], 0
        self.churn_targets()
        self.step_clock(0)
        (folder / "c.toml").write_text(f"""
            interval = "{INTERVAL}s"
            inventory = [{{ file = "inventory.csv" }}]
            kafka.brokers = "{self.broker.address}"
            notify = [{{ type = "alertmanager", urls = ["{self.alertmanager.url}"] }}]
            defaults.timeout = "15s"
        """)
        clock = {
            "LD_PRELOAD": str(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))),
            "FAKETIME_TIMESTAMP_FILE": str(folder / "clock"),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }
        flags = ["--config", folder / "c.toml", "--data-dir", self.disk / "data"]
        self.collector, self.scrapers = start(Collector("run", *flags, env=clock)), []

    def start_outputs(self):
        self.outputs = [self.start(self.broker.start()), self.start(self.alertmanager.start())]

    def stop_outputs(self):
        for output in self.outputs:
            output.stop()

    def fill_disk(self):
        with suppress(OSError), (self.disk / "ballast").open("wb", buffering=0) as ballast:
            os.posix_fallocate(ballast.fileno(), 0, os.statvfs(self.disk).f_bavail * 4096 - (8 << 20))
            ballast.seek(0, os.SEEK_END)
            while ballast.write(bytes(4096)):
                pass

    def free_disk(self):
        assert self.metrics("fabricscope_output_up")['output="recorder"'] == 0
        (self.disk / "ballast").unlink()

    def step_clock(self, seconds):
        (self.folder / "clock").write_text(f"{seconds:+}\n")

    def churn_targets(self):
        """Two devices leave the inventory, and two new ones come."""
        self.generation += 1
        rows = self.healthy | {name: f"gnmi+plain://127.0.0.1:{p.port}" for name, p in self.proxies.items()}
        for number, device in enumerate(self.restless):
            rows[f"restless{number}-{self.generation if number < 2 else 0}"] = device.address
        draft = self.folder / "draft.csv"
        draft.write_text("name,address\n" + "".join(f"{name},{address}\n" for name, address in rows.items()))
        draft.rename(self.folder / "inventory.csv")

    def upset(self, mood):
        for proxy in self.proxies.values():
            proxy.mood = mood
        for number, device in enumerate(self.restless):
            device.nonsense = mood == "garbled"
            device.booted = time.monotonic() if mood == "off" else device.booted
            device.clock_offset = (-1) ** number * 86_400 if mood == "hung" else 0

    def stall_a_scrape(self):
        scraper = self.start(socket.socket())
        scraper.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        scraper.connect(("127.0.0.1", int(self.collector.url.split(":")[2])))
        scraper.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")

    def metrics(self, name):
        lines = re.findall(rf"^{name}(?:{{(.*)}})? (\S+)$", self.collector.get("/metrics"), re.M)
        return {labels: float(value) for labels, value in lines}

    def megabytes(self):
        status = Path(f"/proc/{self.collector.child.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) * 1024 / 1e6


def events(world, cycle):
    """What happens in one cycle, by the second."""
    moods = [(10, "hung"), (70, "well"), (110, "garbled"), (150, "well"), (190, "off"), (240, "well")]
    planned = [(second, partial(world.upset, mood)) for second, mood in moods]
    if cycle % 2 == 0:
        planned += [(20, world.stop_outputs), (120, world.start_outputs)]
    else:
        planned += [(30, world.fill_disk), (100, world.free_disk)]
        planned += [(160, partial(world.step_clock, 3600)), (220, partial(world.step_clock, -3600))]
    for second in range(0, CYCLE_SECONDS, 20):
        planned += [(second, world.churn_targets), (second, world.stall_a_scrape)]
    return planned


def test_healthy_targets_lose_nothing_nobody_is_woken_and_memory_is_flat(tmp_path):
    with ExitStack() as stack:
        world = World(tmp_path, stack.enter_context)
        wait_for("every target", lambda: sum(world.metrics("fabricscope_target_up").values()) == 204)
        began, began_at, memory = time.monotonic(), time.time(), [[] for _ in range(CYCLES)]
        for cycle, sizes in enumerate(memory):
            weighings = [(second, lambda s=sizes: s.append(world.megabytes())) for second in range(0, 300, 5)]
            for second, happen in sorted(events(world, cycle) + weighings, key=lambda event: event[0]):
                time.sleep(max(0, began + cycle * CYCLE_SECONDS + second - time.monotonic()))
                happen()
            print(f"cycle {cycle + 1}: median {statistics.median(sizes):.0f} MB, most {max(sizes):.0f} MB")
        ended_at = time.time()

        incidents, failures = world.collector.incidents(), world.metrics("fabricscope_target_failures_total")
        raised = [incident for incident in incidents if incident["severity"] != "info"]
        print(*(f"{i['severity']} {i['kind']} {i['state']}: {i['title']}" for i in raised), sep="\n")
        print(f"{sum(world.metrics('fabricscope_samples_total').values()):,.0f} samples")
        print(f"{sum(failures.values()):.0f} failed sessions, {len(world.alertmanager.notified())} alerts")
        dropped = world.metrics("fabricscope_output_dropped_total")
        assert world.metrics("fabricscope_dropped_samples_total") == {"": 0}
        assert all(world.metrics("fabricscope_output_up").values())
        stopping = time.monotonic()
        assert world.collector.stop() == 0
        print(f"stopped in {time.monotonic() - stopping:.1f} s; dropped by outputs: {dropped}")

        topic = f"kafka://{world.broker.address}/fabric.samples"
        rows = csv.DictReader(io.StringIO(fabricscope("export", topic, "--signal", "tx_bytes").stdout))
        times = defaultdict(set)
        for row in rows:
            if row["device"] in world.healthy and began_at < float(row["time"]) < ended_at:
                times[row["device"]].add(float(row["time"]))
        gaps = sorted(
            (after - before, before - began_at, name)
            for name in world.healthy
            for before, after in pairwise([began_at, *sorted(times[name]), ended_at])
        )
        print(f"longest times between readings of {len(world.healthy)} healthy switches, in Kafka:")
        print(*(f"{gap:.1f} s from second {at:.0f} on {name}" for gap, at, name in gaps[-5:]), sep="\n")

        assert gaps[-1][0] < 2 * INTERVAL
        assert not [
            labels
            for labels, n in failures.items()
            if n and re.search('device="(.*?)"', labels)[1] in world.healthy
        ]
        assert not any(count for output, count in dropped.items() if "recorder" not in output)
        assert not [incident for incident in raised if incident["severity"] == "critical"]
        assert world.alertmanager.notified(kind="telemetry_lost")
        # Each cycle is compared with the one before it that had the same outages.
        assert all(
            statistics.median(b) < 1.05 * statistics.median(a)
            for a, b in zip(memory[2:], memory[4:], strict=False)
        )

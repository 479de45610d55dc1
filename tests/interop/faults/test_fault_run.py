"""Half an hour of two storms on 200 simulated switches, while everything around the collector fails in turn.

It needs root and a release build. FAULT_RUN_CYCLES shortens it; a cycle is five minutes. FAULT_RUN_SWITCHES
shrinks it, and FAULT_RUN_SEED moves the storms.
"""

import csv
import io
import json
import os
import re
import shutil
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
SWITCHES, SPINES = int(os.environ.get("FAULT_RUN_SWITCHES", 200)), 4
# Both storms are paged before the first cycle, and last beyond the last one.
STORMS_START, CYCLES_START = 60, 120
STORMS_END = CYCLES_START + CYCLES * CYCLE_SECONDS + 20
# The storms hold all traffic up, so the reboots and clears go on for a while after them.
CALM_SECONDS = 130
FABRIC = [
    *("--scenario", "two_storms", "--fault-start", f"{STORMS_START}s"),
    *("--fault-length", f"{STORMS_END - STORMS_START}s", "--reboots"),
    *("--hosts", (SWITCHES - SPINES) * 4, "--hosts-per-leaf", 4, "--spines", SPINES),
    *("--seed", os.environ.get("FAULT_RUN_SEED", 0), "--links", "links.csv", "--truth", "truth.json"),
]
DIALECTS = "arista-eos,sonic,cumulus,junos,srlinux,arista-eos:snmp"


@contextmanager
def small_disk(folder):
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=3g", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def storms(simulator):
    """The leaf of each host whose NIC sticks."""
    truths = json.loads((simulator.folder / "truth.json").read_text())["incidents"]
    with (simulator.folder / "links.csv").open() as rows:
        leaves = {row["peer_device"]: row["device"] for row in csv.DictReader(rows)}
    return {truth["root"]["device"]: leaves[truth["root"]["device"]] for truth in truths}


class World:
    """The collector and all that it depends on."""

    def __init__(self, folder, start):
        self.start, self.folder, self.disk = start, folder, start(small_disk(folder / "disk"))
        self.broker, self.alertmanager = Broker(folder), Alertmanager(folder / "am", start(Receiver()))
        self.hook = start(Receiver())
        self.start_outputs()
        simulator = start(Simulator(*FABRIC, "--dialect", DIALECTS))
        self.began, self.storms = time.monotonic(), storms(simulator)
        with simulator.inventory.open() as rows:
            devices = {row["name"]: row["address"] for row in csv.DictReader(rows)}
        switches = {name: address for name, address in devices.items() if not address.startswith("http")}
        assert len(switches) == SWITCHES
        streaming = [name for name, address in switches.items() if address.startswith("gnmi")]
        spine = next(name for name in streaming if name.startswith("spine"))
        # One storm's leaf fails with the others, so that nothing sees its root. The other's stays healthy.
        blinded = next(leaf for leaf in self.storms.values() if leaf in streaming)
        leaves = [name for name in streaming if name.startswith("leaf") and name not in self.storms.values()]
        failing = [spine, blinded, *leaves[: max(1, SWITCHES // 25)]]
        self.proxies = {name: Proxy(int(switches[name].split(":")[2])) for name in failing}
        self.healthy = {name: address for name, address in switches.items() if name not in self.proxies}
        self.restless, self.generation = [start(Restless()) for _ in range(4)], 0
        self.churn_targets()
        self.step_clock(0)
        (folder / "c.toml").write_text(f"""
            interval = "{INTERVAL}s"
            inventory = [{{ file = "inventory.csv" }}]
            kafka.brokers = "{self.broker.address}"
            notify = [
              {{ type = "alertmanager", urls = ["{self.alertmanager.url}"] }},
              {{ type = "webhook", url = "{self.hook.url}" }},
            ]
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

    def pages(self):
        """What each receiver has been told so far, as (status, severity, kind, device)."""

        def brief(page):
            return (page["status"], *(page["labels"].get(name) for name in ("severity", "kind", "device")))

        told = {"webhook": self.hook.accepted, "alertmanager": self.alertmanager.notified()}
        return {
            receiver: [brief(page) for page in pages if "kind" in page["labels"]]
            for receiver, pages in told.items()
        }

    def all_were_told(self, status):
        expected = {(status, "critical", "pause_storm", host) for host in self.storms}
        return all(expected <= set(pages) for pages in self.pages().values())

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


def check_pages(world, during_storms):
    """Each storm woke somebody once and ended once. Nothing else was paged but the switches made to fail."""
    for receiver, pages in world.pages().items():
        for host in world.storms:
            story = [status for status, *about in pages if about == ["critical", "pause_storm", host]]
            assert story == ["firing", "resolved"], receiver
        for page in pages:
            _, severity, kind, device = page
            if kind == "pause_storm" and device in world.storms:
                assert page[0] == "firing" or page not in during_storms[receiver], receiver
            else:
                assert (severity, kind) == ("warning", "telemetry_lost"), (receiver, page)
                assert device not in world.healthy, (receiver, page)


def test_healthy_targets_lose_nothing_only_the_storms_page_and_memory_is_flat(tmp_path):
    with ExitStack() as stack:
        world = World(tmp_path, stack.enter_context)
        wait_for("every target", lambda: sum(world.metrics("fabricscope_target_up").values()) == SWITCHES + 4)
        wait_for("the storms' pages", lambda: world.all_were_told("firing"), CYCLES_START)
        began = world.began + CYCLES_START
        time.sleep(max(0, began - time.monotonic()))
        began_at, memory = time.time(), [[] for _ in range(CYCLES)]
        for cycle, sizes in enumerate(memory):
            weighings = [(second, lambda s=sizes: s.append(world.megabytes())) for second in range(0, 300, 5)]
            for second, happen in sorted(events(world, cycle) + weighings, key=lambda event: event[0]):
                time.sleep(max(0, began + cycle * CYCLE_SECONDS + second - time.monotonic()))
                happen()
            print(f"cycle {cycle + 1}: median {statistics.median(sizes):.0f} MB, most {max(sizes):.0f} MB")
        ended_at, during_storms = time.time(), world.pages()
        print("storms:", world.storms, "failing:", *world.proxies)
        print(*(f"{name}: {page}" for name, pages in during_storms.items() for page in pages), sep="\n")
        wait_for("the storms' end", lambda: world.all_were_told("resolved"), 300)
        time.sleep(CALM_SECONDS)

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
        # The recording explains a wrong page, so it outlives the small disk.
        shutil.copytree(world.disk / "data", tmp_path / "data")

        topic = f"kafka://{world.broker.address}/fabric.samples"
        # Junos omits zeros, and a cleared switch that a storm holds up has no bytes to count.
        readings = fabricscope("export", topic, "--signal", "tx_bytes,pfc_rx_frames").stdout
        rows = csv.DictReader(io.StringIO(readings))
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

        check_pages(world, during_storms)
        assert gaps[-1][0] < 2 * INTERVAL
        assert not [
            labels
            for labels, n in failures.items()
            if n and re.search('device="(.*?)"', labels)[1] in world.healthy
        ]
        assert not any(count for output, count in dropped.items() if "recorder" not in output)
        critical = [incident["root"]["device"] for incident in raised if incident["severity"] == "critical"]
        assert sorted(critical) == sorted(world.storms)
        assert world.alertmanager.notified(kind="telemetry_lost")
        # Each cycle is compared with the one before it that had the same outages.
        assert all(
            statistics.median(b) < 1.05 * statistics.median(a)
            for a, b in zip(memory[2:], memory[4:], strict=False)
        )

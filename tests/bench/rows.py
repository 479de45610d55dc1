"""Measures fabricscope beside other collectors. Each row fails unless every value arrived."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from bench.agent import host
from bench.catch_up import catch_up
from bench.collectors import Topic, check_nothing_lost, fabricscope, gnmic, snmp_exporter, telegraf
from bench.disk import disk
from bench.fabric import fabric, field, largest, recorded
from bench.history import history
from bench.measure import Cost, Load, Meter, Subject, warm_up
from bench.mesh import mesh
from bench.panels import panels
from bench.restart import restart

from rig import wait_for
from rig.kafka import Broker

Start = Callable[..., AbstractContextManager[Subject]]
OURS = "fabricscope"
SCRAPE_SECONDS = 15
SWITCH_SERIES = 64 * 40
# How each collector spells the received bytes of one port in a Kafka message.
RECEIVED_BYTES = (b"rx_bytes", b"in-octets", b"in_octets")


def compare(starts: Mapping[str, Start], measure: Callable[[str, Start], Cost]) -> None:
    rates = {}
    for name, start in {OURS: fabricscope, **starts}.items():
        try:
            cost = measure(name, start)
        except FileNotFoundError as absent:
            print(f"  {name}: not measured: {absent}")
            continue
        rates[name] = cost.rate
        ratio = "" if name == OURS else f"; ours is {rates[OURS] / cost.rate:.1f} times that"
        pace = cost.values / cost.seconds
        print(f"  {name}: {cost.rate:,.0f} values a CPU-second at {pace:,.0f} a second{ratio}")


def to_metrics(style: str, switches: int, name: str, start: Start) -> Cost:
    """One scrape period at a reading a second. snmp_exporter must be scraped for each reading."""
    with Load(style, 1, "--switches", switches) as load, start(load) as subject:
        if start is not snmp_exporter:
            warm_up(load, subject, 6 * switches * SWITCH_SERIES)
        subject.scrape()
        meter = Meter(subject, load)
        for second in range(0, SCRAPE_SECONDS, 1 if start is snmp_exporter else SCRAPE_SECONDS):
            meter.sleep_until(second)
            subject.scrape()
        meter.sleep_until(SCRAPE_SECONDS)
        cost = meter.read()
        subject.check_values(load)
        if name == OURS:
            check_nothing_lost(subject)
        return cost


def gnmi() -> None:
    """gNMI to /metrics, 40 values a notification."""
    compare({"gnmic": gnmic, "Telegraf": telegraf}, partial(to_metrics, "bundled", 16))


def single() -> None:
    """gNMI to /metrics, one value a notification."""
    compare({"gnmic": gnmic, "Telegraf": telegraf}, partial(to_metrics, "single", 8))


def sonic() -> None:
    """gNMI to /metrics, SONiC's JSON."""
    compare({"gnmic": gnmic, "Telegraf": telegraf}, partial(to_metrics, "sonic", 16))


def snmp() -> None:
    """SNMP to /metrics, the same tables."""
    compare({"snmp_exporter": snmp_exporter}, partial(to_metrics, "snmp", 8))


def to_kafka(broker: Broker, name: str, start: Start) -> Cost:
    topic, switches = Topic(broker.address, name.replace(" ", "-")), 16
    with Load("bundled", 1, "--switches", switches) as load, start(load, topic) as subject:
        warm_up(load, subject, 6 * switches * SWITCH_SERIES)
        meter = Meter(subject, load)
        meter.sleep_until(SCRAPE_SECONDS)
        cost = meter.read()
        load.ask("POST", "hold")

        def all_there() -> bool:
            time.sleep(2)
            stream = broker.kcat("-C", "-t", topic.name, "-e")
            return 40 * sum(map(stream.count, RECEIVED_BYTES)) == load.sent()

        wait_for("every reading of every port in the topic", all_there, 40)
        return cost


def kafka() -> None:
    """gNMI to Kafka."""
    peers: dict[str, Start] = {
        "gnmic": gnmic,
        "gnmic relaying": partial(gnmic, form="proto"),
        "Telegraf": telegraf,
    }
    with tempfile.TemporaryDirectory(prefix="fabricscope-bench-") as folder:
        broker = Broker(Path(folder))
        with broker.start():
            compare(peers, partial(to_kafka, broker))


def footprint(name: str, start: Start, switches: int) -> tuple[float, float]:
    """Peak megabytes, and a scrape's CPU-seconds. Readings stop first, so that the scrape alone is timed."""
    with Load("bundled", 10, "--switches", switches) as load, start(load) as subject:
        warm_up(load, subject, 3 * switches * SWITCH_SERIES)
        unscraped = subject.megabytes()
        series = subject.check_values(load)
        scrapes = []
        for compressed in (False, True):
            before = subject.cpu_seconds()
            subject.scrape(compressed)
            scrapes.append(subject.cpu_seconds() - before)
        if name == OURS:
            check_nothing_lost(subject)
        plain, gzip = (seconds / series * 1e9 for seconds in scrapes)
        print(
            f"  {name}, {series:,} series: {subject.megabytes():.0f} MB, {unscraped:.0f} before any scrape;"
            f" a scrape costs {plain:.0f} ns a series, {gzip:.0f} with gzip"
        )
        return subject.megabytes(), scrapes[1]


def memory() -> None:
    """Memory at 200,000 and a million series, and the cost of a scrape."""
    sizes = (78, 391)
    ours = [footprint(OURS, fabricscope, switches) for switches in sizes]
    further = (ours[1][0] - ours[0][0]) * 1e6 / ((sizes[1] - sizes[0]) * SWITCH_SERIES)
    print(f"  {further:.0f} bytes for each further series")
    for switches, (megabytes, scrape) in zip(sizes, ours, strict=True):
        try:
            theirs = footprint("gnmic", partial(gnmic, thrifty=False), switches)
        except AssertionError as behind:
            print(f"  gnmic, {switches * SWITCH_SERIES:,} series: not measured: {behind}")
            continue
        print(f"  {megabytes / theirs[0]:.3f} of its memory, {scrape / theirs[1]:.3f} of its gzip scrape")


def main() -> None:
    rows = {row.__name__: row for row in (gnmi, single, sonic, kafka, memory, snmp, host, mesh, history)}
    rows |= {row.__name__: row for row in (fabric, field, largest, recorded, panels, restart, catch_up, disk)}
    listing = "\n".join(f"  {name:10}{row.__doc__}" for name, row in rows.items())
    parser = argparse.ArgumentParser(
        "tests/bench/run",
        description=__doc__,
        epilog=f"rows:\n{listing}",
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="all by default")
    chosen = parser.parse_args().rows or rows
    if unknown := set(chosen) - set(rows):
        parser.error(f"no row called {unknown.pop()}; there are {', '.join(rows)}")
    for name in chosen:
        print(f"{rows[name].__doc__} Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.")
        try:
            rows[name]()
        except FileNotFoundError as absent:
            print(f"  not measured: {absent}")


if __name__ == "__main__":
    main()

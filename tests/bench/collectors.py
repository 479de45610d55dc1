"""Each collector, started against the load generator. With a `Topic` it publishes, and is not scraped."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from string import Template

from bench.builds import targets_of
from bench.measure import Load, Subject, fetch

from rig import Collector, Process, free_port, wait_for_port

PEERS = Path(__file__).with_name("peers")
# Go's collector of garbage runs a quarter as often, which trades memory for CPU time.
THRIFTY_GO = {"GOGC": "400"}
ARISTA_PATHS = [
    f"/interfaces/interface/{rest}" for rest in ("state/counters", "ethernet/state/counters", "ethernet/pfc")
]


@dataclass
class Topic:
    broker: str
    name: str


def installed(*names: str) -> str:
    """The first of a peer's names that is on PATH."""
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        raise FileNotFoundError(f"{names[0]} is not on PATH")
    return found


def filled(template: str, **values: object) -> str:
    return Template((PEERS / template).read_text()).substitute(values)


@contextmanager
def written(name: str, text: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="fabricscope-bench-") as folder:
        file = Path(folder) / name
        file.write_text(text)
        yield file


def subscription(load: Load) -> tuple[str, list[str]]:
    return ("COUNTERS_DB", ["/COUNTERS/Ethernet*"]) if load.style == "sonic" else ("", ARISTA_PATHS)


@contextmanager
def fabricscope(
    load: Load, topic: Topic | None = None, program: Path | None = None, settings: str = ""
) -> Iterator[Subject]:
    """With the engine and the recorder on. It also reads link state, speed and LLDP, uncounted."""
    text = settings
    if topic:
        text += f'kafka = {{ brokers = "{topic.broker}", samples_topic = "{topic.name}" }}\n'
    with (
        written("bench.toml", text + targets_of(load)) as file,
        Collector("run", "--config", file, program=program) as collector,
    ):
        yield Subject(collector, [f"{collector.url}/metrics"], rb"fabric_(?!link_downs)\w+_total")


def check_nothing_lost(ours: Subject) -> None:
    losses = (
        rb"^fabricscope_(?:dropped_samples|output_dropped|bad_values|target_failures)_total\b.* [1-9]\d*$"
    )
    lost = re.findall(losses, fetch(ours.pages[0], compressed=False), re.M)
    assert not lost, f"{len(lost)} counts of loss, among them {lost[:3]}"


@contextmanager
def gnmic(
    load: Load, topic: Topic | None = None, form: str = "event", thrifty: bool = True
) -> Iterator[Subject]:
    database, paths = subscription(load)
    targets = json.dumps({name: {"address": address} for name, address in load.endpoints().items()})
    text = filled("gnmic.yaml", targets=targets, database=database, paths=paths, interval=load.interval)
    listen = f"127.0.0.1:{free_port()}"
    if topic:
        text += filled("gnmic-kafka.yaml", broker=topic.broker, topic=topic.name, format=form)
    else:
        text += filled("gnmic-metrics.yaml", listen=listen)
    with (
        written("gnmic.yaml", text) as file,
        Process(
            [installed("gnmic"), "--config", file, "subscribe"], THRIFTY_GO if thrifty else {}
        ) as process,
    ):
        yield Subject(process, [] if topic else [f"http://{listen}/metrics"], rb"\w+")


@contextmanager
def telegraf(load: Load, topic: Topic | None = None) -> Iterator[Subject]:
    database, paths = subscription(load)
    paths = [path.removesuffix("/Ethernet*") for path in paths]
    pace = f'subscription_mode = "sample", sample_interval = "{load.interval}s"'
    subscriptions = ", ".join(f'{{ name = "s{n}", path = "{path}", {pace} }}' for n, path in enumerate(paths))
    text, listen = filled("telegraf.toml"), f"127.0.0.1:{free_port()}"
    for name, address in load.endpoints().items():
        text += filled(
            "telegraf-switch.toml",
            name=name,
            address=address,
            database=database,
            subscriptions=f"[{subscriptions}]",
        )
    if load.style == "sonic":
        text += filled("telegraf-sonic.toml")
    if topic:
        text += filled("telegraf-kafka.toml", broker=topic.broker, topic=topic.name)
    else:
        text += filled("telegraf-metrics.toml", listen=listen)
    with (
        written("telegraf.toml", text) as file,
        Process([installed("telegraf"), "--config", file], THRIFTY_GO) as process,
    ):
        yield Subject(process, [] if topic else [f"http://{listen}/metrics"], rb"\w+")


@contextmanager
def exporter(command: Sequence[object], env: dict[str, str]) -> Iterator[tuple[Process, str]]:
    port = free_port()
    with Process([*command, f"--web.listen-address=127.0.0.1:{port}"], env) as process:
        wait_for_port(port)
        yield process, f"http://127.0.0.1:{port}"


@contextmanager
def snmp_exporter(load: Load) -> Iterator[Subject]:
    program = installed("snmp_exporter", "prometheus-snmp-exporter")
    with exporter([program, f"--config.file={PEERS}/snmp_exporter.yml"], THRIFTY_GO) as (process, url):
        pages = [f"{url}/snmp?module=switch&target={address}" for address in load.endpoints().values()]
        yield Subject(process, pages, rb"(?!ifAdminStatus|ifOperStatus|ifHighSpeed|snmp_)\w+")

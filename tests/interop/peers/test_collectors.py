"""A storm gives its root through gnmic and Telegraf: from their pages, and from Kafka in each format."""

from contextlib import ExitStack

import pytest

from existing.storm import replayed, truth, verdict, watched
from peers.programs import Gnmic, Telegraf, advice
from rig import Collector
from rig.kafka import Broker
from rig.prometheus import Prometheus
from simulator.fabric import Fabric


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    broker = Broker(tmp_path_factory.mktemp("kafka"))
    with broker.start():
        yield broker


def switches(fabric):
    names = ("leaf01", "leaf02", "spine01", "spine02")
    return {name: fabric.addresses(name)[0].partition("://")[2] for name in names}


def check(fabric, stack, sources, *flags):
    """Each source gives the true root, live; and in replay, unless it is a page."""
    collectors = {source: stack.enter_context(Collector("run", source, *flags)) for source in sources}
    live = {source: verdict(watched(collector, fabric)) for source, collector in collectors.items()}
    past = {
        source: verdict(replayed(source, *flags)) for source in sources if not source.endswith("/metrics")
    }
    assert (live, past) == (dict.fromkeys(live, truth(fabric)), dict.fromkeys(past, truth(fabric)))


@pytest.mark.parametrize(
    ("dialect", "encoding", "path"),
    [
        ("arista-eos", "proto", "/interfaces/interface/state/counters"),
        ("cumulus", "proto", "/interfaces/interface/state/counters"),
        ("srlinux", "json_ietf", "native:/interface/statistics"),
        ("sonic", "json_ietf", "/COUNTERS/Ethernet*"),
    ],
)
def test_gnmic(dialect, encoding, path, broker, tmp_path):
    target = "COUNTERS_DB" if dialect == "sonic" else '""'
    present = f"  ports: {{paths: ['{path}'], target: {target}, stream-mode: sample, sample-interval: 1s}}\n"
    topics = {f"{dialect}-{form}": form for form in ("event", "json", "proto")}
    kafka = {"type": "kafka", "address": broker.address, "insert-key": True, "compression-codec": "zstd"}
    outputs = {topic: {**kafka, "topic": topic, "format": form} for topic, form in topics.items()}
    with ExitStack() as stack:
        fabric = stack.enter_context(Fabric(dialect, fault_start="25s"))
        with Gnmic(
            tmp_path / "first.yaml", switches(fabric), encoding, f"subscriptions:\n{present}", {}
        ) as first:
            subscriptions = advice(first.page, dialect) + present
        gnmic = stack.enter_context(
            Gnmic(tmp_path / "all.yaml", switches(fabric), encoding, subscriptions, outputs)
        )
        server = stack.enter_context(Prometheus([gnmic.page.removesuffix("/metrics")]))
        check(
            fabric,
            stack,
            [gnmic.page, server.url, *(f"kafka://{broker.address}/{topic}" for topic in topics)],
        )


def to_kafka(broker, name):
    """Telegraf's outputs for both formats, and the addresses of their topics."""
    output = '[[outputs.kafka]]\nbrokers = ["{}"]\ntopic = "{}-{form}"\ndata_format = "{form}"\n'
    forms = ("influx", "json")
    outputs = "".join(output.format(broker.address, name, form=form) for form in forms)
    return outputs, [f"kafka://{broker.address}/{name}-{form}" for form in forms]


def test_telegraf_over_gnmi(broker, tmp_path):
    """Its pages lack neighbours, so a plan is given. The switches share an address, so each is tagged."""

    def inputs(fabric, more):
        start = '[[inputs.gnmi]]\naddresses = ["{}"]\nencoding = "proto"\ntags = {{ switch = "{}" }}\n'
        present = '[[inputs.gnmi.subscription]]\nname = "ifcounters"\nsubscription_mode = "sample"\n'
        present += 'sample_interval = "1s"\npath = "/interfaces/interface/state/counters"\n'
        blocks = [present, more] if more else [present]
        return "".join(start.format(at, name) + it for name, at in switches(fabric).items() for it in blocks)

    (tmp_path / "import.toml").write_text('[defaults.import]\ndevice_label = "switch"')
    outputs, topics = to_kafka(broker, "gnmi")
    with ExitStack() as stack:
        fabric = stack.enter_context(Fabric("arista-eos", fault_start="25s"))
        with Telegraf(tmp_path / "first.toml", inputs(fabric, "")) as first:
            more = advice(first.page, "arista-eos")
        telegraf = stack.enter_context(Telegraf(tmp_path / "all.toml", outputs + inputs(fabric, more)))
        flags = ["--config", tmp_path / "import.toml", "--links", fabric.folder / "links.csv"]
        check(fabric, stack, [telegraf.page, *topics], *flags)


def test_telegraf_over_snmp(broker, tmp_path):
    def inputs(fabric, more):
        start = (
            '[[inputs.snmp]]\nagents = ["udp://{}"]\nagent_host_tag = "source"\ntags = {{ switch = "{}" }}\n'
        )
        present = '[[inputs.snmp.table]]\nname = "interface"\nindex_as_tag = true\nfield = [\n'
        present += '{ name = "ifName", oid = ".1.3.6.1.2.1.31.1.1.1.1", is_tag = true },\n'
        present += '{ name = "ifHCInOctets", oid = ".1.3.6.1.2.1.31.1.1.1.6" }]\n'
        return "".join(start.format(at, name) + present + more for name, at in switches(fabric).items())

    (tmp_path / "import.toml").write_text('[defaults.import]\ndevice_label = "switch"')
    outputs, topics = to_kafka(broker, "snmp")
    with ExitStack() as stack:
        fabric = stack.enter_context(Fabric("arista-eos:snmp", fault_start="25s"))
        with Telegraf(tmp_path / "first.toml", inputs(fabric, "")) as first:
            more = advice(first.page, "arista-eos")
        telegraf = stack.enter_context(Telegraf(tmp_path / "all.toml", outputs + inputs(fabric, more)))
        check(fabric, stack, [telegraf.page, *topics], "--config", tmp_path / "import.toml")

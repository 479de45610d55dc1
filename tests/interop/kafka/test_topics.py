"""kcat reads the demo's samples and incidents from a real broker, and protoc decodes them."""

import json
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from rig import Collector, fabricscope, repository, wait_for
from rig.kafka import Broker


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """Two demos, one a format. They start while the broker is still down."""
    folder = tmp_path_factory.mktemp("kafka")
    broker = Broker(folder)
    (folder / "json.toml").write_text(
        '[kafka]\nformat = "json"\nsamples_topic = "json"\nincidents_topic = "other"'
    )
    with ExitStack() as stack:
        binary = stack.enter_context(Collector("demo", "--kafka", broker.address, "--fabric", "pod1"))
        text = stack.enter_context(
            Collector("demo", "--kafka", broker.address, "--config", folder / "json.toml")
        )
        for demo in (binary, text):
            demo.wait_for_incident("pause_storm")
            demo.wait_for_incident("link_flap")
        while_down = binary.get("/metrics")
        stack.enter_context(broker.start())
        live = {}
        for topic, demo in (("fabric.samples", binary), ("json", text)):
            for output in ("kafka_samples", "kafka_incidents"):
                line = f'fabricscope_output_up{{output="{output}"}} 1'
                wait_for(line, lambda demo=demo, line=line: line in demo.get("/metrics"))
            live[topic] = demo.incidents()
            assert demo.stop() == 0
        yield SimpleNamespace(broker=broker, while_down=while_down, live=live)


def test_a_dead_broker_holds_up_neither_metrics_nor_detection(night):
    assert 'fabricscope_output_up{output="kafka_samples"} 0' in night.while_down
    assert 'fabricscope_open_incidents{kind="pause_storm"' in night.while_down


def test_incidents_are_json_keyed_by_id(night):
    latest = {
        message["key"]: json.loads(message["payload"])
        for message in night.broker.messages("fabric.incidents")
    }
    assert all(key == incident["id"] for key, incident in latest.items())
    roots = {incident["kind"]: incident["root"]["device"] for incident in latest.values()}
    assert (roots["pause_storm"], roots["link_flap"]) == ("gpu003", "leaf04")


def test_samples_decode_with_protoc_and_the_published_schema(night):
    command = ["protoc", "--decode=fabricscope.v1.Batch", "fabricscope/v1/samples.proto"]
    payload = max(night.broker.payloads("fabric.samples")[-60:], key=len)
    text = subprocess.run(
        command, cwd=repository() / "proto", input=payload, capture_output=True, check=True
    ).stdout
    assert b'fabric: "pod1"' in text and b'signal: "pfc_rx_frames"' in text and b"index: 3" in text


def test_json_samples_are_keyed_by_fabric_in_order_with_none_missing(night):
    sequences = []
    for message in night.broker.messages("json"):
        batch, headers = json.loads(message["payload"]), message["headers"]
        assert message["key"] == "default"
        assert dict(zip(headers[::2], headers[1::2], strict=True)).get("device", "") == batch["device"]
        sequences += [event["sequence"] for event in batch["events"]] + [batch["sequence"]] * bool(
            batch["device"]
        )
    assert len(sequences) > 100 and sequences == list(range(len(sequences)))


@pytest.mark.parametrize("topic", ["fabric.samples", "json"])
def test_replay_from_the_topic_gives_the_live_incidents(night, topic):
    lines = fabricscope("replay", "--json", f"kafka://{night.broker.address}/{topic}").stdout.splitlines()

    def identity(incident):
        return [incident[key] for key in ("id", "kind", "root", "started_at", "detected_at")]

    replayed = [identity(json.loads(line)) for line in lines]
    assert night.live[topic] and all(identity(incident) in replayed for incident in night.live[topic])

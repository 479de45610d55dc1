"""A real Apache Kafka broker in KRaft mode. A part that uses it lists `maven` and `kcat` in its apt.txt."""

import json
import subprocess
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rig.fabricscope import tools
from rig.process import Process, free_port, wait_for

POM = Path(__file__).with_name("kafka-pom.xml")


def java() -> list[str]:
    """The command that runs a class of Kafka's, whose jars are fetched on first use."""
    jars = tools() / f"kafka-{zlib.crc32(POM.read_bytes()):x}"
    if not (jars / "complete").exists():
        fetch = [
            "mvn",
            "-q",
            "-B",
            "-f",
            str(POM),
            "dependency:copy-dependencies",
            f"-DoutputDirectory={jars}",
        ]
        subprocess.run(fetch, check=True)
        (jars / "complete").touch()
    return ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{jars}/*"]


class Broker:
    """One broker's settings and disk. `with broker.start():` runs it, and it can be started again."""

    def __init__(
        self, folder: Path, settings: Mapping[str, object] | None = None, *format_flags: str
    ) -> None:
        self.address, controller = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
        own: dict[str, object] = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "log.dirs": folder / "kafka",
            "num.partitions": 3,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 2 << 20,
            **(settings or {}),
        }
        listeners = [f"PLAINTEXT://{self.address}", f"CONTROLLER://{controller}", own.get("listeners")]
        own["listeners"] = ",".join(str(listener) for listener in listeners if listener)
        self.properties = folder / "server.properties"
        self.properties.write_text("".join(f"{key}={value}\n" for key, value in own.items()))
        format_disk = [
            "kafka.tools.StorageTool",
            "format",
            "-t",
            "ZmFicmljc2NvcGUtcmlnMA",
            "-c",
            str(self.properties),
        ]
        done = subprocess.run([*java(), *format_disk, *format_flags], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def start(self) -> Process:
        process = Process([*java(), "kafka.Kafka", self.properties])
        try:
            wait_for("Kafka", lambda: "broker 1 at" in self.kcat("-L", "-m", "2").decode(), 180)
        except AssertionError:
            process.__exit__(True)
            raise
        return process

    def kcat(self, *args: str) -> bytes:
        return subprocess.run(
            ["kcat", "-b", self.address, "-q", *args], capture_output=True, timeout=300
        ).stdout

    def messages(self, topic: str) -> list[dict[str, Any]]:
        """Every message of a topic of text, with `key`, `headers` and `payload`."""
        return [json.loads(line) for line in self.kcat("-C", "-t", topic, "-e", "-J").splitlines()]

    def payloads(self, topic: str) -> list[bytes]:
        """Every message of a topic, as bytes."""
        stream, found, start = self.kcat("-C", "-t", topic, "-e", "-f", "%R%s"), [], 0
        while start < len(stream):
            end = start + 4 + int.from_bytes(stream[start : start + 4], "big")
            found.append(stream[start + 4 : end])
            start = end
        return found

    def produce(self, topic: str, key: str, payload: str) -> None:
        """Sends one message, to the partition on which Java would put its key."""
        command = [
            "kcat",
            "-b",
            self.address,
            "-P",
            "-t",
            topic,
            "-k",
            key,
            "-X",
            "partitioner=murmur2_random",
        ]
        subprocess.run(command, input=payload, text=True, check=True, timeout=60)

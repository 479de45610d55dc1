"""gnmic and Telegraf, which must be on PATH, each set up with the lines that `probe` prints for it."""

import json
from pathlib import Path
from typing import Any

from rig import Process, fabricscope, free_port, wait_for_port
from rig.fabricscope import HTTP
from rig.process import wait_for

SECONDS = {'"5s"': '"1s"', ": 5s": ": 1s", '"30s"': '"5s"', ": 30s": ": 5s"}


def advice(page: str, profile: str) -> str:
    """What `probe` says to add, at intervals that suit a test."""

    def has_samples() -> bool:
        with HTTP.open(page, timeout=60) as reply:
            return b'source="' in reply.read()

    wait_for("the first samples", has_samples)
    lines = fabricscope("probe", page, "--profile", profile).stdout.partition(" add this to ")[2]
    lines = lines.partition("\n")[2]
    for slow, quick in SECONDS.items():
        lines = lines.replace(slow, quick)
    return lines


class Gnmic(Process):
    """`subscriptions` is YAML that starts with that key. `page` is its Prometheus output."""

    def __init__(
        self, file: Path, targets: dict[str, str], encoding: str, subscriptions: str, outputs: dict[str, Any]
    ) -> None:
        port = free_port()
        self.page = f"http://127.0.0.1:{port}/metrics"
        page: dict[str, Any] = {
            "type": "prometheus",
            "listen": f"127.0.0.1:{port}",
            "metric-prefix": "fabric",
        }
        page |= {"append-subscription-name": True, "strings-as-labels": True, "export-timestamps": True}
        settings = {
            "insecure": True,
            # Cumulus sets up one subscription at a time, and refuses the others meanwhile.
            "retry": "500ms",
            "encoding": encoding,
            "targets": {name: {"address": address} for name, address in targets.items()},
            "outputs": {"page": page, **outputs},
        }
        file.write_text(
            "".join(f"{key}: {json.dumps(value)}\n" for key, value in settings.items()) + subscriptions
        )
        super().__init__(["gnmic", "--config", file, "subscribe"])
        wait_for_port(port)


class Telegraf(Process):
    """`page` is its Prometheus output."""

    def __init__(self, file: Path, plugins: str) -> None:
        port = free_port()
        self.page = f"http://127.0.0.1:{port}/metrics"
        agent = '[agent]\ninterval = "2s"\nflush_interval = "1s"\nmetric_buffer_limit = 100000\n'
        page = f'[[outputs.prometheus_client]]\nlisten = "127.0.0.1:{port}"\nmetric_version = 2\n'
        file.write_text(agent + page + plugins)
        super().__init__(["telegraf", "--config", file])
        wait_for_port(port)

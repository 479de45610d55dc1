"""A real Prometheus server. A part that uses it lists `prometheus` in its apt.txt."""

import json
import tempfile
import urllib.parse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rig.fabricscope import HTTP
from rig.process import Process, free_port, wait_for


def discovering(name: str, url: str, query: str, **settings: object) -> dict[str, Any]:
    """A job that asks a collector for its pages. `settings` apply to the asking and to the scrapes."""
    discovery = {"url": f"{url}/metrics/discovery?{query}", "refresh_interval": "2s", **settings}
    return {"job_name": name, "http_sd_configs": [discovery], **settings}


class Prometheus(Process):
    """Scrapes the collectors at `urls` every second, as job `fabricscope`, and runs `jobs`."""

    def __init__(
        self,
        urls: Sequence[str],
        rule_files: Sequence[Path] = (),
        jobs: Sequence[dict[str, Any]] = (),
        flags: Sequence[str] = ("--storage.tsdb.path=data",),
    ) -> None:
        job = {
            "job_name": "fabricscope",
            "static_configs": [{"targets": [url.split("//")[1] for url in urls]}],
        }
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(path) for path in rule_files],
            "scrape_configs": [job, *jobs],
        }
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        with tempfile.NamedTemporaryFile("w") as file:
            json.dump(settings, file)
            file.flush()
            super().__init__(
                ["prometheus", f"--config.file={file.name}", f"--web.listen-address={address}", *flags]
            )
            wait_for("Prometheus", lambda: HTTP.open(f"{self.url}/-/ready", timeout=10).status == 200)

    def api(self, path: str, **parameters: object) -> Any:
        with HTTP.open(
            f"{self.url}/api/v1/{path}?{urllib.parse.urlencode(parameters)}", timeout=150
        ) as reply:
            return json.load(reply)["data"]

    def query(self, expression: str) -> list[dict[str, Any]]:
        return list(self.api("query", query=expression)["result"])

"""A recording HTTP receiver, and a real Alertmanager (apt: prometheus-alertmanager)."""

import json
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from rig.fabricscope import HTTP
from rig.process import Process, free_port, wait_for

Answer = tuple[int, dict[str, str], str]


class Receiver(ThreadingHTTPServer):
    """Keeps each JSON body that `judge` answers with a 2xx. Use it in `with`."""

    def __init__(self, judge: Callable[[Any], Answer] = lambda _: (200, {}, "ok")) -> None:
        self.accepted: list[Any] = []
        self.refused: list[int] = []
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                status, headers, text = judge(body)
                if status < 300:
                    receiver.accepted.append(body)
                else:
                    receiver.refused.append(status)
                self.send_response(status)
                for name, value in {**headers, "content-length": str(len(text))}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, *_: Any, **__: Any) -> None:
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


def _receivers(route: dict[str, Any]) -> set[str]:
    own = {route["receiver"]} if "receiver" in route else set()
    return own.union(*map(_receivers, route.get("routes", [])))


class Alertmanager:
    """Notifies `receiver`, of each alert alone unless `settings` have a route. It can be started again."""

    def __init__(
        self, folder: Path, receiver: Receiver, group_wait: str = "1s", settings: dict[str, Any] | None = None
    ) -> None:
        self.folder, self.receiver, self.url = folder, receiver, f"http://127.0.0.1:{free_port()}"
        alone = {"receiver": "hook", "group_by": ["..."], "group_wait": group_wait, "group_interval": "1s"}
        settings = settings or {"route": alone}
        hook = {"webhook_configs": [{"url": receiver.url}]}
        receivers = [{"name": name, **hook} for name in _receivers(settings["route"])]
        folder.mkdir(exist_ok=True)
        (folder / "alertmanager.yml").write_text(json.dumps({**settings, "receivers": receivers}))

    def start(self) -> Process:
        flags = [
            f"--config.file={self.folder}/alertmanager.yml",
            f"--storage.path={self.folder}",
            f"--web.listen-address={self.url.split('//')[1]}",
            "--cluster.listen-address=",
        ]
        process = Process(["prometheus-alertmanager", *flags])
        wait_for("Alertmanager", lambda: HTTP.open(f"{self.url}/-/ready", timeout=10).status == 200)
        return process

    def notified(self, **labels: str) -> list[dict[str, Any]]:
        """The alerts with these labels in every notification so far, oldest first."""
        alerts = [alert for notification in self.receiver.accepted for alert in notification["alerts"]]
        return [alert for alert in alerts if labels.items() <= alert["labels"].items()]

    def statuses(self, **labels: str) -> list[str]:
        return [alert["status"] for alert in self.notified(**labels)]

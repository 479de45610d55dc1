"""The product, driven as a user would drive it."""

import json
import os
import subprocess
import urllib.request
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rig.process import Process, wait_for

# Loopback must never go through a proxy from the environment.
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def repository() -> Path:
    return Path(__file__).resolve().parents[3]


def binary() -> Path:
    return Path(os.environ["FABRICSCOPE_BIN"]).resolve()


def agent_binary() -> Path:
    return Path(os.environ.get("FABRICSCOPE_AGENT_BIN") or binary().with_name("fabricscope-agent")).resolve()


def tools() -> Path:
    """A folder for downloads that are kept between runs."""
    return Path(os.environ["FABRICSCOPE_RIG"])


def corpus() -> Path:
    folder = Path(os.environ["FABRICSCOPE_CORPUS"]).resolve()
    assert folder.is_dir(), f"no corpus at {folder}; set FABRICSCOPE_CORPUS"
    return folder


def fabricscope(
    *args: object, env: Mapping[str, str] | None = None, status: int = 0
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end and checks its exit status."""
    command = [str(word) for word in (binary(), *args)]
    done = subprocess.run(
        command, env={**os.environ, **(env or {})}, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == status, f"{command} exited {done.returncode}:\n{done.stderr}"
    return done


class Probe:
    """The result of `probe --json`. Look-ups give None for what is absent."""

    def __init__(self, report: dict[str, Any]) -> None:
        self.report = report
        self.samples: list[dict[str, Any]] = report["samples"]
        self.facts: list[dict[str, Any]] = report["facts"]

    def sample(self, port: str, signal: str, index: int | None = None) -> dict[str, Any] | None:
        key = (port, signal, index)
        return next((s for s in self.samples if (s["port"], s["signal"], s["index"]) == key), None)

    def value(self, port: str, signal: str, index: int | None = None) -> float | None:
        sample = self.sample(port, signal, index)
        return None if sample is None else sample["value"]

    def fact(self, port: str | None, key: str, index: int | None = None) -> str | None:
        wanted = (port, key, index)
        return next((f["value"] for f in self.facts if (f["port"], f["key"], f["index"]) == wanted), None)


def probe(*args: object, env: Mapping[str, str] | None = None) -> Probe:
    return Probe(json.loads(fabricscope("probe", "--json", *args, env=env).stdout))


class Server(Process):
    """Either binary, on a port that the system chose."""

    def __init__(self, command: Sequence[object], env: Mapping[str, str] | None) -> None:
        listen = [] if "--listen" in command else ["--listen", "127.0.0.1:0"]
        super().__init__([*command, *listen], env)
        self.url = self.wait_for_log("listening on ")
        if "catching up" in self.log:
            self.wait_for_log("caught up")

    def get(self, path: str) -> str:
        with HTTP.open(self.url + path, timeout=60) as reply:
            return str(reply.read().decode())


class SmallAgent(Server):
    """`fabricscope-agent`."""

    def __init__(
        self, *args: object, env: Mapping[str, str] | None = None, prefix: Sequence[object] = ()
    ) -> None:
        super().__init__([*prefix, agent_binary(), *args], env)


class Collector(Server):
    """`run` or `demo`. It records into its scratch folder by default."""

    def __init__(
        self,
        *args: object,
        env: Mapping[str, str] | None = None,
        prefix: Sequence[object] = (),
        program: Path | None = None,
    ) -> None:
        data = [] if "--data-dir" in args else ["--data-dir", "data"]
        super().__init__([*prefix, program or binary(), *args, *data], env)

    def incidents(self) -> list[dict[str, Any]]:
        return list(json.loads(self.get("/api/v1/incidents")))

    def wait_for_incident(self, kind: str) -> dict[str, Any]:
        """Waits for one above `info`, since until then its kind and its root may change."""

        def raised() -> dict[str, Any] | None:
            return next((i for i in self.incidents() if i["kind"] == kind and i["severity"] != "info"), None)

        return wait_for(f"a {kind}", raised)

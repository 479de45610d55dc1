"""Servers that a test starts and stops, and waiting with a deadline."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeVar

T = TypeVar("T")


def wait_for(what: str, ready: Callable[[], T | None], seconds: float = 120, pause: float = 0.1) -> T:
    """Polls until `ready` gives something true. A socket error counts as not yet."""
    deadline = time.monotonic() + seconds
    while True:
        with suppress(OSError):
            if value := ready():
                return value
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what}")
        time.sleep(pause)


def free_port(udp: bool = False) -> int:
    """A loopback port that the system chose, for programs that cannot report their own."""
    with socket.socket(type=socket.SOCK_DGRAM if udp else socket.SOCK_STREAM) as holder:
        holder.bind(("127.0.0.1", 0))
        return int(holder.getsockname()[1])


def wait_for_port(port: int) -> None:
    """Waits until something accepts TCP connections on a loopback port."""

    def accepts() -> bool:
        socket.create_connection(("127.0.0.1", port), timeout=5).close()
        return True

    wait_for(f"port {port}", accepts)


class Process:
    """A program in its own process group and scratch folder, with its output in `log`. Use it in `with`."""

    def __init__(self, command: Sequence[object], env: Mapping[str, str] | None = None) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="fabricscope-rig-")
        self.folder = Path(self._scratch.name)
        with open(self.folder / "log", "wb") as log:
            self.child = subprocess.Popen(
                [str(word) for word in command],
                cwd=self.folder,
                env={**os.environ, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def wait_for_log(self, text: str) -> str:
        """Waits for a whole line that holds `text`, and gives the rest of that line."""

        def line() -> str | None:
            exited = self.child.poll() is not None
            rest, newline, _ = self.log.partition(text)[2].partition("\n")
            assert newline or not exited, f"{self.child.args!r} exited:\n{self.log}"
            return rest + newline if newline else None

        return wait_for(f"{text!r} in the log", line).strip()

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        """Signals the process group, and kills it if it lingers. Gives the exit status."""
        if self.child.poll() is None:
            os.killpg(self.child.pid, how)
            try:
                self.child.wait(20)
            except subprocess.TimeoutExpired:
                os.killpg(self.child.pid, signal.SIGKILL)
        return self.child.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.stop()
        if failure:
            print(f"--- {self.child.args!r} ---\n{self.log[-8000:]}")
        self._scratch.cleanup()

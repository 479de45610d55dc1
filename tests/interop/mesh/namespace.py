"""Network namespaces with no names, so that none can clash or be left behind."""

import ctypes
import os
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from host.machine import CLONE_NEWNET

LIBC = ctypes.CDLL(None, use_errno=True)
OWN = "/proc/thread-self/ns/net"


@contextmanager
def returning() -> Iterator[None]:
    """Puts this thread back in its namespace afterwards."""
    with open(OWN) as outer:
        try:
            yield
        finally:
            assert LIBC.setns(outer.fileno(), CLONE_NEWNET) == 0


class Namespace:
    """It lasts until it is closed and its programs have ended."""

    def __init__(self, name: str) -> None:
        with returning():
            assert LIBC.unshare(CLONE_NEWNET) == 0, (
                f"a namespace needs root: {os.strerror(ctypes.get_errno())}"
            )
            self.descriptor = os.open(OWN, os.O_RDONLY)
        self.name, self.path = name, f"/proc/{os.getpid()}/fd/{self.descriptor}"

    def close(self) -> None:
        os.close(self.descriptor)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """What this thread opens or starts meanwhile is in the namespace."""
        with returning():
            assert LIBC.setns(self.descriptor, CLONE_NEWNET) == 0
            yield

    def run(self, command: str, stdin: str = "") -> str:
        with self.entered():
            done = subprocess.run(command.split(), input=stdin, capture_output=True, text=True)
        assert done.returncode == 0, f"{self.name}: {command} {stdin}: {done.stdout}{done.stderr}"
        return done.stdout

    def ip(self, *commands: str) -> None:
        self.run("ip -batch -", "\n".join(commands))

    def set(self, setting: str, value: int) -> None:
        with self.entered():
            Path("/proc/sys/net", setting).write_text(f"{value:d}")

    def drop(self, hook: str, match: str) -> None:
        """Drops packets in the firewall, which no interface counts."""
        chain = f"chain {hook} {{ type filter hook {hook} priority 0; {match} drop; }}"
        self.run("nft -f -", f"table inet faults {{\n{chain}\n}}")

    def udp(self, address: str = "", port: int = 0) -> socket.socket:
        with self.entered():
            made = socket.socket(type=socket.SOCK_DGRAM)
        made.bind((address, port))
        return made

    @contextmanager
    def standing_queue(self, port: str, neighbour: str) -> Iterator[None]:
        """Slows a port, and keeps about 50 ms of traffic queued on it. The sender's buffer bounds the queue,
        so nothing is dropped.
        """
        self.run(f"tc qdisc add dev {port} root tbf rate 2mbit burst 1600 limit 1mb")
        stopped = threading.Event()
        with self.udp() as sender:
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 15_000)

            def keep_full() -> None:
                while not stopped.wait(0.004):
                    with suppress(BlockingIOError):
                        while True:
                            sender.sendto(bytes(1000), socket.MSG_DONTWAIT, (neighbour, 9))

            filler = threading.Thread(target=keep_full)
            filler.start()
            try:
                yield
            finally:
                stopped.set()
                filler.join()

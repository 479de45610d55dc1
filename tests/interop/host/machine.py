"""Hosts to read: a network namespace of our own, and the corpus's sysfs trees."""

import ctypes
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rig import corpus

CLONE_NEWNET = 0x40000000


def ip(command: str) -> None:
    subprocess.run(["ip", *command.split()], check=True)


@contextmanager
def veth_namespace() -> Iterator[None]:
    """Moves this thread and what it starts into a new, silent namespace that has the veth pair va and vb.

    As after `unshare -n`, /sys still shows the machine's own devices.
    """
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as outer:
        assert libc.unshare(CLONE_NEWNET) == 0, f"a namespace needs root: {os.strerror(ctypes.get_errno())}"
        try:
            ipv6 = Path("/proc/sys/net/ipv6/conf/default/disable_ipv6")
            if ipv6.exists():
                ipv6.write_text("1")
            ip("link add name va type veth peer name vb")
            for name in ("lo", "va", "vb"):
                ip(f"link set dev {name} up")
            yield
        finally:
            assert libc.setns(outer.fileno(), CLONE_NEWNET) == 0


def flap(name: str, times: int) -> None:
    """Takes a device down and up, each flap within one run of `ip`."""
    for _ in range(times):
        commands = f"link set dev {name} down\nlink set dev {name} up\n"
        subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)


def sysfs_tree(name: str, root: Path) -> Path:
    """Lays out one of the corpus's `path:value` listings as a sysfs."""
    for line in (corpus() / "host/sysfs" / name).read_text().splitlines():
        path, _, value = line.partition(":")
        file = root / "class/infiniband" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(value + "\n")
    return root

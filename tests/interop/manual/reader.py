"""Follows the page that its argument names, in new namespaces. It prints what a reader would see."""

import os
import socket
import sys
import tempfile
from pathlib import Path

from manual.shell import Shell
from manual.sites import Site
from manual.steps import BUILDS, PAGES, planned
from rig import agent_binary, binary


def follow(page: str, folder: Path) -> None:
    assert os.getpid() == 1, "this changes mounts and interfaces, so start it as test_pages.py does"
    socket.sethostname("mon01")
    with Site(folder) as site:
        (folder / "bin/fabricscope").symlink_to(binary())
        (folder / "bin/fabricscope-agent").symlink_to(agent_binary())
        os.environ["PATH"] = f"{folder}/bin:{os.environ['PATH']}"
        PAGES[page][0](site)
        with Shell(site.folder, {"USER": "ada"}) as shell:
            for block, step in planned(page):
                if step not in BUILDS:
                    shell.follow(block, step)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="fabricscope-rig-") as scratch:
        follow(sys.argv[1], Path(scratch))

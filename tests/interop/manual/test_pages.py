"""Every command of the README and the guides runs as written, and prints what the page shows. Needs root."""

import os
import re
import sys
from contextlib import ExitStack

import pytest

from manual.pages import FENCED, Block, walked_pages
from manual.shell import Shell, Step
from rig import Process, repository

OWN_NAMESPACES = ["unshare", "--net", "--mount", "--uts", "--pid", "--kill-child", "--mount-proc"]


@pytest.fixture(scope="module")
def readers(request):
    """They mostly wait for faults to show, so all start at once."""
    chosen = [
        item.callspec.params["page"] for item in request.session.items if "readers" in item.fixturenames
    ]
    proxies = [word for name in os.environ if name.lower().endswith("_proxy") for word in ("-u", name)]
    command = ["env", *proxies, *OWN_NAMESPACES, sys.executable, "-m", "manual.reader"]
    env = {"PYTHONPATH": str(repository() / "tests/interop")}
    with ExitStack() as stack:
        yield {page: stack.enter_context(Process([*command, page], env)) for page in chosen}


@pytest.mark.parametrize("page", walked_pages())
def test_the_page_works_as_written(readers, page):
    status = readers[page].child.wait(600)
    print(readers[page].log)
    assert status == 0


@pytest.mark.parametrize("page", walked_pages())
def test_no_command_stands_outside_a_block(page):
    prose = FENCED.sub("", (repository() / page).read_text())
    assert re.findall(r"`(?:fabricscope|fabricscope-agent|cargo|sudo|curl) [^`]*`", prose) == []


@pytest.mark.parametrize(
    ("block", "fault"),
    [
        (Block("false\necho done\n"), "failed with"),
        (Block("false | cat\necho done\n"), "failed with"),
        (Block("echo\n"), "does not say: done"),
        (Block("echo done 3 s at gpu004\n", "done 12.5 s at gpu003\n"), "lacks the line"),
    ],
)
def test_a_block_that_does_not_work_is_caught(tmp_path, block, fault):
    with Shell(tmp_path, {}) as shell, pytest.raises(AssertionError, match=fault):
        shell.follow(block, Step("echo", says="done"))

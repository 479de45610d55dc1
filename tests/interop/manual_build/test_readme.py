"""The README's commands that build, run in this checkout. The demo needs port 9780 of loopback."""

import pytest

from manual.shell import Shell
from manual.steps import BUILDS, planned
from rig import repository

PATIENCE_SECONDS = 2 * 3600


@pytest.mark.parametrize("step", BUILDS, ids=lambda step: step.command.replace(" ", "_"))
def test_the_block_works_as_written(step, tmp_path):
    [block] = [block for block, its_step in planned("README.md") if its_step == step]
    with Shell(repository(), {"CARGO_INSTALL_ROOT": str(tmp_path)}, PATIENCE_SECONDS) as shell:
        shell.follow(block, step)

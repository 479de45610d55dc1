"""Runs a page's blocks as a reader would type them."""

import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from manual.pages import Block
from rig import Process, wait_for

# Each block starts with the variables that the last one left, and every failed command is noted.
PRELUDE = """cd "$READER_FOLDER"; set -a -o pipefail; . "$READER_VARIABLES"
trap 'echo $? >> "$READER_FAILURES"' ERR
trap 'export -p | grep -v " READER_" > "$READER_VARIABLES"' EXIT
"""


@dataclass(frozen=True)
class Step:
    """How to run the block that holds `command`, and what must come of it besides the output shown."""

    command: str
    says: str = ""
    writes: str = ""
    status: int = 0
    # It only asks, and is run again until the fabric has got that far.
    waits: bool = False
    # It runs until the end of the page, or until a step that `replaces` it.
    serves: bool = False
    replaces: bool = False
    # The network namespaces to run it in, in place of the collector's.
    nodes: tuple[str, ...] = ()


class Shell(ExitStack):
    """Works in `folder`. The servers that blocks start end with it."""

    def __init__(self, folder: Path, env: Mapping[str, str], patience_seconds: float = 120) -> None:
        super().__init__()
        self.folder, self.env, self.patience_seconds = folder, env, patience_seconds
        self.notes = Path(self.enter_context(tempfile.TemporaryDirectory()))
        (self.notes / "variables").touch()
        self.servers: dict[str, Process] = {}

    def follow(self, block: Block, step: Step) -> None:
        for node in step.nodes or ("",):
            if step.replaces:
                self.servers.pop(node).stop()
            output = self._serve(block, step, node) if step.serves else self._finish(block, step, node)
            print(f"{node}$ {block.commands}{output}", flush=True)

    def _start(self, block: Block, node: str) -> Process:
        (self.notes / "failures").write_text("")
        own = {f"READER_{name.upper()}": str(self.notes / name) for name in ("variables", "failures")}
        enter = ["ip", "netns", "exec", node] if node else []
        env = {**self.env, **own, "READER_FOLDER": str(self.folder)}
        return Process([*enter, "bash", "-c", PRELUDE + block.commands], env)

    def _serve(self, block: Block, step: Step, node: str) -> str:
        server = self.servers[node] = self.enter_context(self._start(block, node))

        def is_serving() -> bool:
            assert server.child.poll() is None, f"{block.commands}exited:\n{server.log}"
            return not self._faults(block, step, server.log)

        wait_for(f"the output of {step.command}", is_serving, self.patience_seconds)
        return server.log

    def _finish(self, block: Block, step: Step, node: str) -> str:
        output, faults = "", ["it never ended"]

        def is_as_written() -> bool:
            nonlocal output, faults
            with self._start(block, node) as commands:
                commands.child.wait(self.patience_seconds)
                output = commands.log
            faults = self._faults(block, step, output)
            return not faults or not step.waits

        try:
            wait_for(step.command, is_as_written, self.patience_seconds)
        finally:
            assert not faults, f"{block.commands}gave:\n{output}\nbut " + "\nand ".join(faults)
        return output

    def _faults(self, block: Block, step: Step, output: str) -> list[str]:
        faults = [f"it lacks the line: {line}" for line in block.unseen(output)]
        if step.says not in output:
            faults.append(f"it does not say: {step.says}")
        written = self.folder / step.writes
        if step.writes and not (written.exists() and written.stat().st_size):
            faults.append(f"it wrote no {step.writes}")
        failures = [int(status) for status in (self.notes / "failures").read_text().split()]
        if failures != ([step.status] if step.status else []):
            faults.append(f"its commands failed with {failures}, where the status should be {step.status}")
        return faults

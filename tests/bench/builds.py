"""This build and an earlier one, for rows that start and stop the collector themselves."""

import json
import os
from pathlib import Path
from typing import Any

from bench.measure import Load, fetch

from rig import Process, binary, free_port

OURS = "fabricscope"
POD_SERIES = 6144 * 40


def builds() -> dict[str, Path]:
    """Ours, and the binary that FABRICSCOPE_BASELINE names."""
    baseline = os.environ.get("FABRICSCOPE_BASELINE")
    return {OURS: binary()} | ({"baseline": Path(baseline).resolve()} if baseline else {})


def targets_of(load: Load) -> str:
    """The part of a configuration that reads the generator. It must come last."""
    text = f'interval = "{load.interval}s"\n'
    text += f'defaults.profile = "{"sonic" if load.style == "sonic" else "arista-eos"}"\n'
    if load.certificate:
        text += f'defaults.tls.ca_file = "{load.certificate}"\n'
    return text + "".join(
        f'[[target]]\nname = "{name}"\naddress = "{at}"\n' for name, at in load.targets.items()
    )


class Started(Process):
    """A collector for which nothing has been waited."""

    def __init__(self, program: Path, config: Path, data: Path, *flags: str) -> None:
        address = f"127.0.0.1:{free_port()}"
        super().__init__(
            [program, "run", "--config", config, "--data-dir", data, "--listen", address, *flags]
        )
        self.url = f"http://{address}"

    def ask(self, route: str) -> Any:
        assert self.child.poll() is None, self.log
        return json.loads(fetch(f"{self.url}/api/v1/{route}", compressed=False))

    def storms(self) -> list[dict[str, Any]]:
        return list(self.ask("incidents?kind=pause_storm&severity=critical"))

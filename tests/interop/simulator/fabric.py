"""A small simulated fabric, served by `fabricscope sim`."""

import csv
import json
from typing import Any

from rig.simulator import Simulator

GNMI = ["arista-eos", "sonic", "cumulus", "cumulus-5.13", "cisco-nxos", "junos", "srlinux", "openconfig"]
BOTH = ["arista-eos", "sonic", "cumulus", "cisco-nxos", "junos"]
SNMP = [*BOTH, "onyx", "dell-os10", "standard"]


class Fabric(Simulator):
    """Two spines, and four hosts a leaf. The same seed puts the fault in the same place every time."""

    def __init__(
        self,
        dialects: str,
        scenario: str = "stuck_nic",
        *flags: object,
        fault_start: str = "6s",
        hosts: int = 8,
    ) -> None:
        shape = ["--hosts", hosts, "--hosts-per-leaf", 4, "--spines", 2, "--transport", "dcqcn", "--seed", 1]
        fault = ["--scenario", scenario, "--fault-start", fault_start, "--fault-length", "10m"]
        files = ["--links", "links.csv", "--truth", "truth.json"]
        super().__init__("--dialect", dialects, *shape, *fault, *flags, *files)

    def _rows(self, name: str) -> list[dict[str, str]]:
        return list(csv.DictReader((self.folder / name).read_text().splitlines()))

    def addresses(self, *prefixes: str) -> list[str]:
        """The targets of the devices whose names start with one of the prefixes."""
        return [row["address"] for row in self._rows(self.inventory.name) if row["name"].startswith(prefixes)]

    def peers(self) -> dict[tuple[str, str], tuple[str, str]]:
        """Each cabled port's other end."""
        rows = self._rows("links.csv")
        cables = {(r["device"], r["port"]): (r["peer_device"], r["peer_port"]) for r in rows}
        return cables | {far: near for near, far in cables.items()}

    def fault(self) -> dict[str, Any]:
        [fault] = json.loads((self.folder / "truth.json").read_text())["incidents"]
        return dict(fault)

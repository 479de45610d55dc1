"""`fabricscope sim`, serving on loopback."""

from rig.fabricscope import binary
from rig.process import Process, wait_for


class Simulator(Process):
    """`inventory` lists its devices, for `run --inventory`."""

    def __init__(self, *args: object) -> None:
        super().__init__([binary(), "sim", *args, "--inventory", "inventory.csv"])
        self.inventory = self.folder / "inventory.csv"
        wait_for("the simulator", lambda: self.child.poll() is not None or "://" in self.log)
        assert self.child.poll() is None, self.log

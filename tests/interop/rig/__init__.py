"""What the rig's parts share: the binary, the corpus, processes and waiting."""

from rig.fabricscope import (
    Collector,
    Probe,
    SmallAgent,
    agent_binary,
    binary,
    corpus,
    fabricscope,
    probe,
    repository,
    tools,
)
from rig.process import Process, free_port, wait_for, wait_for_port

__all__ = [
    "Collector",
    "Probe",
    "Process",
    "SmallAgent",
    "agent_binary",
    "binary",
    "corpus",
    "fabricscope",
    "free_port",
    "probe",
    "repository",
    "tools",
    "wait_for",
    "wait_for_port",
]

"""Both host agents beside node_exporter, on 16 ports. All three are scraped once a second."""

import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from bench.collectors import exporter, installed
from bench.measure import Subject

from host.machine import ip, veth_namespace
from rig import Collector, SmallAgent, wait_for

PORTS = 16
SECONDS = 15
# The files of a ConnectX-7 port that either program reads.
COUNTERS = """VL15_dropped excessive_buffer_overrun_errors link_downed link_error_recovery
local_link_integrity_errors multicast_rcv_packets multicast_xmit_packets port_rcv_constraint_errors
port_rcv_data port_rcv_errors port_rcv_packets port_rcv_remote_physical_errors port_rcv_switch_relay_errors
port_xmit_constraint_errors port_xmit_data port_xmit_discards port_xmit_packets port_xmit_wait symbol_error
unicast_rcv_packets unicast_xmit_packets"""
HW_COUNTERS = "implied_nak_seq_err local_ack_timeout_err out_of_sequence packet_seq_err roce_adp_retrans"


def write_sysfs(root: Path) -> None:
    files = {
        "board_id": "MT_0",
        "fw_ver": "28.0.0",
        "hca_type": "MT4129",
        "ports/1/link_layer": "InfiniBand",
        "ports/1/phys_state": "5: LinkUp",
        "ports/1/rate": "400 Gb/sec (4X NDR)",
        "ports/1/state": "4: ACTIVE",
        **{f"ports/1/counters/{name}": "7" for name in COUNTERS.split()},
        **{f"ports/1/hw_counters/{name}": "7" for name in HW_COUNTERS.split()},
    }
    for port in range(PORTS):
        for name, text in files.items():
            file = root / f"class/infiniband/mlx5_{port}" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text + "\n")


def series(agent: Subject) -> set[bytes]:
    """The names and labels of the host's signals and facts."""
    return {line.rsplit(b" ", 1)[0] for line in agent.scrape().splitlines() if line.startswith(b"fabric_")}


def compare(title: str, flags: Sequence[object], command: Sequence[object], their_bytes: bytes) -> None:
    quiet = ["--collector.disable-defaults", "--web.disable-exporter-metrics"]
    with (
        SmallAgent(*flags) as small,
        Collector("run", *flags) as full,
        exporter([*command, *quiet], {}) as (peer, url),
    ):
        ours = {
            name: Subject(agent, [f"{agent.url}/metrics"], b"\nfabric_rx_bytes_total{")
            for name, agent in [("fabricscope-agent", small), ("fabricscope", full)]
        }
        theirs = Subject(peer, [f"{url}/metrics"], b"\n" + their_bytes + b"{")
        every = {**ours, "node_exporter": theirs}
        wait_for("every port", lambda: all(it.scrape().count(it.counters) >= PORTS for it in every.values()))
        spent = {name: -subject.cpu_seconds() for name, subject in every.items()}
        start = time.monotonic()
        for second in range(1, SECONDS + 1):
            for subject in every.values():
                subject.scrape()
            time.sleep(max(0, start + second - time.monotonic()))
        for name, subject in every.items():
            spent[name] += subject.cpu_seconds()
            memory = f"{subject.megabytes():.1f} MB, of which {subject.megabytes('RssAnon'):.1f} its own"
            print(f"  {title}: {name} {spent[name] / SECONDS * 1e3:.2f} ms of CPU a second, {memory}")
        for name, subject in ours.items():
            cpu, size = spent[name] / spent["node_exporter"], subject.megabytes() / theirs.megabytes()
            print(f"  {title}: {name} takes {cpu:.2f} of its CPU and {size:.2f} of its memory")
        assert series(ours["fabricscope-agent"]) == series(ours["fabricscope"]), "the agents' series differ"


def host() -> None:
    """The host agents with 16 ports."""
    program = installed("node_exporter", "prometheus-node-exporter")
    with tempfile.TemporaryDirectory(prefix="fabricscope-bench-") as sysfs:
        write_sysfs(Path(sysfs))
        command = [program, f"--path.sysfs={sysfs}", "--collector.infiniband"]
        compare("InfiniBand", ["--sysfs", sysfs], command, b"node_infiniband_port_data_received_bytes_total")
    if os.geteuid() != 0:
        print("  Ethernet: not measured, since a network namespace needs root")
        return
    with veth_namespace():
        for pair in range(1, PORTS // 2):
            ip(f"link add name va{pair} up type veth peer name vb{pair}")
            ip(f"link set dev vb{pair} up")
        # node_exporter finds network devices in sysfs, which must be mounted again to show this namespace.
        own_sysfs = ["unshare", "--mount", "sh", "-c", 'mount -t sysfs sysfs /sys && exec "$@"', "-"]
        command = [*own_sysfs, program, "--collector.netdev", "--collector.netclass", "--collector.ethtool"]
        compare("Ethernet", [], command, b"node_network_receive_bytes_total")

"""What each page takes for granted: a fabric, servers and files. Every device is simulated."""

import csv
import shutil
import ssl
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from existing.exporter import SnmpExporter
from manual.relay import Relay
from rig import Collector
from rig.paging import Alertmanager, Receiver
from rig.prometheus import Prometheus
from rig.simulator import Simulator

NODES = ("gpu001", "gpu002")
SMALL = "--hosts 8 --hosts-per-leaf 4 --spines 2 --transport dcqcn --seed 1"
# gpu003 eth0 sticks, and leaf04 Ethernet6 flaps.
DEMO = "--scenario demo --dialect arista-eos:both"

NCCL_ERROR = (
    "3: [{time}] gpu001:41:42 [0] transport/net_ib.cc:2330 NCCL WARN NET/IB: Got completion from peer "
    "gpu003<4242> with status=12 opcode=0 len=0 vendor err 129 (Send) hca mlx5_0\n"
)
FAILED_JOB = "4711|4711|ada|FAILED|{start}|{end}|gpu[001-008]|gres/gpu=64|llama-70b"
# Stands in for Slurm. It prints the file squeue.txt, with the delimiter that the collector asks for.
SQUEUE = """#!/bin/bash
format=${@: -1}; first=${format%%,*}; row=$(cat "$0.txt")
echo "${row//|/"${first#*:}"}"
"""


def run(command: str, folder: Path | None = None) -> None:
    subprocess.run(command.split(), cwd=folder, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)


class Site(ExitStack):
    """The reader works in `folder`. It must be made in a network and a mount namespace of its own."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder, self.private = folder / "work", folder
        self.folder.mkdir()
        (folder / "bin").mkdir()
        (folder / "hosts").write_text("127.0.0.1 localhost\n")
        run(f"mount --bind {folder}/hosts /etc/hosts")
        run("ip link set lo up")
        self.relay = Relay(folder / "hosts")

    def fabric(self, flags: str) -> Simulator:
        simulator = self.enter_context(Simulator(*flags.split(), "--links", self.private / "links.csv"))
        self.devices = list(csv.DictReader(simulator.inventory.read_text().splitlines()))
        return simulator

    def name_the_devices(self) -> None:
        """Serves gNMI on port 6030, SNMP on 161 and the agents on 9780. gNMI's authority is in ca.pem."""
        names = ",".join(sorted({f"DNS:{device['name']}" for device in self.devices}))
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        run(f"{request} -subj /CN=ca -keyout ca.key -out work/ca.pem", self.private)
        signed = (
            f"-CA work/ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName={names}"
        )
        run(f"{request} -subj /CN=switch -keyout switch.key -out switch.pem {signed}", self.private)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.private / "switch.pem", self.private / "switch.key")
        tls.set_alpn_protocols(["h2"])
        for name, address in ((device["name"], device["address"]) for device in self.devices):
            if address.startswith("snmp"):
                self.relay.udp(name, 161, address)
            elif address.startswith("gnmi"):
                self.relay.tcp(name, 6030, address, tls)
            else:
                self.relay.tcp(name, 9780, address)

    def prometheus(self) -> None:
        """Has the switches' counters from snmp_exporter."""
        exporter = self.enter_context(SnmpExporter(self.private))
        addresses = (device["address"] for device in self.devices)
        agents = [address.removeprefix("snmp://") for address in addresses if address.startswith("snmp")]
        jobs = [exporter.job(module, agents, 3) for module in ("if_mib", "fabric")]
        self.relay.tcp("prometheus", 9090, self.enter_context(Prometheus([], jobs=jobs)).url)

    def alertmanager(self) -> None:
        alertmanager = Alertmanager(self.private / "alertmanager", self.enter_context(Receiver()))
        self.enter_context(alertmanager.start())
        self.relay.tcp("alertmanager", 9093, alertmanager.url)

    def nodes(self) -> None:
        """Two hosts whose eth2 are cabled to each other."""
        run("mount -t tmpfs tmpfs /run")
        for node in NODES:
            run(f"ip netns add {node}")
        run(f"ip link add eth2 netns {NODES[0]} type veth peer eth2 netns {NODES[1]}")
        for number, node in enumerate(NODES, 1):
            run(f"ip -n {node} address add 10.2.0.{number}/24 dev eth2")
            for device in ("lo", "eth2"):
                run(f"ip -n {node} link set {device} up")

    def collector(self, settings: str = "") -> Collector:
        """Watches the demo's fabric, at the default address."""
        inventory, config = self.fabric("--scenario demo").inventory, self.private / "fabricscope.toml"
        config.write_text(f'links = "links.csv"\n{settings}')
        flags = ["--config", config, "--inventory", inventory, "--listen", "127.0.0.1:9780"]
        return self.enter_context(Collector("run", *flags))


def readme(site: Site) -> None:
    site.fabric(DEMO)
    site.name_the_devices()
    site.prometheus()


def existing_data(site: Site) -> None:
    site.fabric(DEMO)
    site.prometheus()
    shutil.copy(site.private / "links.csv", site.folder)


def new_fabric(site: Site) -> None:
    site.fabric(f"--scenario healthy --dialect arista-eos:both {SMALL}")
    site.name_the_devices()
    site.alertmanager()
    site.nodes()
    (site.folder / "switch.password").write_text("secret\n")
    (site.folder / "community").write_text("public\n")


def troubled_fabric(site: Site) -> None:
    site.collector()


def dead_job(site: Site) -> None:
    programs, start = site.private / "bin", int(time.time())
    for name, script in [("squeue", SQUEUE), ("squeue.txt", ""), ("sacct", "#!/bin/sh\n")]:
        (programs / name).write_text(script)
        (programs / name).chmod(0o755)
    site.collector('[slurm]\ninterval = "2s"\n').wait_for_incident("pause_storm")
    (programs / "squeue.txt").write_text(FAILED_JOB.format(start=start, end=int(time.time())))
    (site.folder / "slurm-4711.out").write_text(NCCL_ERROR.format(time=time.strftime("%Y-%m-%d %H:%M:%S")))


def new_pod(site: Site) -> None:
    shape = f"--topology rail --nics 2 --gigabits 400 {SMALL}"
    pod = site.fabric(f"--scenario healthy --defect slow_rail,old_software {shape}")
    shutil.copy(pod.inventory, site.folder / "pod7.csv")
    header, *links = (site.private / "links.csv").read_text().splitlines()
    plan = [f"{header},speed", *(f"{link},{'400G' if 'gpu' in link else ''}" for link in links)]
    (site.folder / "pod7-links.csv").write_text("\n".join(plan))

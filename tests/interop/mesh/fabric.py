"""A routed leaf-spine fabric of network namespaces with Linux ECMP, and real agents on its hosts."""

import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import product
from pathlib import Path

from mesh.namespace import Namespace
from rig import Collector, agent_binary, binary, wait_for
from rig.fabricscope import Server

PATHS = 16
UNPRIVILEGED = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--no-new-privs"]


class Page:
    """One scrape of an agent."""

    def __init__(self, text: str) -> None:
        lines = re.findall(r"^(fabric\w+)\{(.*)\} (\S+)$", text, re.M)
        self.series = [
            (name, dict(re.findall(r'(\w+)="([^"]*)"', labels)), float(value))
            for name, labels, value in lines
        ]

    def select(self, metric: str, **wanted: str) -> list[tuple[dict[str, str], float]]:
        named = ((labels, value) for name, labels, value in self.series if name == metric)
        return [(labels, value) for labels, value in named if wanted.items() <= labels.items()]

    def values(self, signal: str, **wanted: str) -> list[float]:
        return [value for _, value in self.select(f"fabric_mesh_{signal}", **wanted)]

    def total(self, counter: str, **wanted: str) -> float:
        return sum(self.values(f"{counter}_total", **wanted))

    def facts(self, key: str, **wanted: str) -> list[str]:
        return [labels["value"] for labels, _ in self.select("fabric_fact_info", fact=key, **wanted)]

    def devices(self) -> set[str]:
        return {labels["device"] for name, labels, _ in self.series if name.startswith("fabric_")}

    def mesh_is_up(self) -> list[bool]:
        return [value == 1 for _, value in self.select("fabricscope_target_up", target="mesh:")]


class Agent(Server):
    def page(self) -> Page:
        return Page(self.get("/metrics"))

    def wait_for_paths(self, rails: int = 1) -> Page:
        """Waits until every path has a round trip, and every one that leaves its leaf a route."""

        def complete() -> Page | None:
            page = self.page()
            timed = len(page.values("path_rtt_seconds")) == rails * PATHS
            routed = len(page.facts("mesh_gateway")) == rails and len(page.facts("mesh_route")) == crossing(
                page
            )
            return page if timed and routed else None

        return wait_for("every path's round trip and route", complete, pause=1)


def leaf_of(host: str) -> str:
    """`gpu21` is the first host of `leaf2`."""
    return f"leaf{host[3]}"


def crossing(page: Page) -> int:
    peers = page.select("fabric_fact_info", fact="mesh_peer")
    return sum(leaf_of(labels["value"]) != leaf_of(labels["device"]) for labels, _ in peers)


class Fabric(ExitStack):
    """Within `with`, the thread is on a management network of its own, which has a link to every host.

    Every link is a /31 or a /127. A host's NICs are `rail0` and so on, and a leaf's `up1` leads to `spine1`.
    """

    def __init__(
        self, spines: int = 2, leaves: int = 4, hosts: int = 2, rails: int = 1, ipv6: bool = False
    ) -> None:
        """`hosts` is the number under each leaf."""
        super().__init__()
        self.rails, self.ipv6 = rails, ipv6
        self.spines = [f"spine{spine}" for spine in range(1, spines + 1)]
        self.leaves = [f"leaf{leaf}" for leaf in range(1, leaves + 1)]
        self.hosts = [f"gpu{leaf}{host}" for leaf in range(1, leaves + 1) for host in range(1, hosts + 1)]
        self.addresses: dict[tuple[str, str], str] = {}
        self.cables: list[tuple[str, str, str, str]] = []
        self.commands: dict[str, list[str]] = defaultdict(list)

        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="fabricscope-mesh-")))
        self.folder.chmod(0o755)
        self.list = self.folder / "mesh.csv"
        self.nodes = {name: self._node(name) for name in ["manager", *self.spines, *self.leaves, *self.hosts]}
        self._cable_all()
        self._manage()
        for name, node in self.nodes.items():
            node.ip("link set lo up", *self.commands[name])
        self.write_list()
        self.enter_context(self["manager"].entered())

    def __getitem__(self, name: str) -> Namespace:
        return self.nodes[name]

    def _node(self, name: str) -> Namespace:
        node = Namespace(name)
        self.callback(node.close)
        is_switch, family = name in self.spines + self.leaves, "ipv6" if self.ipv6 else "ipv4"
        node.set("ipv6/conf/default/disable_ipv6", not self.ipv6)
        node.set("ipv6/conf/default/accept_dad", 0)
        node.set(f"{family}/conf/all/forwarding", is_switch)
        node.set(f"{family}/fib_multipath_hash_policy", 1)
        return node

    def _address(self, plane: int, leaf: int, last: int = 0) -> str:
        return f"fd00:{plane}:{leaf}::{last}" if self.ipv6 else f"10.{plane}.{leaf}.{last}"

    def _prefix(self, plane: int, leaf: int | None = None) -> str:
        octets = 2 if leaf is None else 3
        return f"{self._address(plane, leaf or 0)}/{octets * (16 if self.ipv6 else 8)}"

    def _connect(
        self, lower: tuple[str, str], upper: tuple[str, str], plane: int, leaf: int, link: int
    ) -> None:
        (device, port), (peer, peer_port) = lower, upper
        self.cables.append((device, port, peer, peer_port))
        ends = f"{port} netns {self[device].path} type veth peer name {peer_port} netns {self[peer].path}"
        self.commands["manager"].append(f"link add name {ends}")
        for last, (name, own_port) in enumerate([upper, lower], 2 * link):
            address = self.addresses[name, own_port] = self._address(plane, leaf, last)
            length = 127 if self.ipv6 else 31
            self.commands[name] += [
                f"addr add {address}/{length} dev {own_port}",
                f"link set dev {own_port} up",
            ]

    def _cable_all(self) -> None:
        planes, uplinks = range(1, self.rails + 1), 100
        for number, leaf in enumerate(self.leaves, 1):
            for link, spine in enumerate(self.spines, 1):
                self._connect((leaf, f"up{link}"), (spine, f"swp{number}"), uplinks, number, link)
                down = self.addresses[leaf, f"up{link}"]
                self.commands[spine] += [
                    f"route add {self._prefix(plane, number)} via {down}" for plane in planes
                ]
            hops = " ".join(f"nexthop via {self.addresses[spine, f'swp{number}']}" for spine in self.spines)
            self.commands[leaf].append(f"route add {'::/0' if self.ipv6 else 'default'} {hops}")
        for host, plane in product(self.hosts, planes):
            nic, port = (host, f"rail{plane - 1}"), (leaf_of(host), f"swp{host[4]}s{plane - 1}")
            self._connect(nic, port, plane, int(host[3]), int(host[4]))
            self.commands[host].append(f"route add {self._prefix(plane)} via {self.addresses[port]}")

    def _manage(self) -> None:
        manager = self.commands["manager"]
        manager += ["link add name bridge0 up type bridge", "addr add 192.168.0.1/24 dev bridge0"]
        for host in self.hosts:
            manager.append(
                f"link add {host} up master bridge0 type veth peer name mgmt netns {self[host].path}"
            )
            self.commands[host] += [f"addr add 192.168.0.{host[3:]}/24 dev mgmt", "link set dev mgmt up"]

    def write_list(self, hosts: Sequence[str] = (), switches: bool = True) -> None:
        """Lists these hosts, or all."""
        rows = ["device,port,address,role"]
        for (device, port), address in self.addresses.items():
            if device in (hosts or self.hosts):
                rows.append(f"{device},{port},{address},host")
            elif switches and device not in self.hosts:
                rows.append(f"{device},{port},{address},switch")
        self.list.write_text("\n".join(rows) + "\n")
        self.list.chmod(0o644)

    def write_cabling(self) -> Path:
        rows = ["device,port,peer_device,peer_port,role,peer_role"]
        rows += [
            ",".join([*cable, "host" if cable[0] in self.hosts else "switch", "switch"])
            for cable in self.cables
        ]
        (self.folder / "links.csv").write_text("\n".join(rows) + "\n")
        return self.folder / "links.csv"

    def _reachable(self, program: Path) -> Path:
        """The checkout may be where an unprivileged user cannot look."""
        copy = self.folder / program.name
        if not copy.exists():
            try:
                os.link(program, copy)
            except OSError:
                shutil.copy(program, copy)
        return copy

    def agent(
        self, host: str, *flags: object, full: bool = False, mesh: bool = True, port: int = 9780
    ) -> Agent:
        """Starts `fabricscope-agent`, or with `full` `fabricscope run`, with no privilege."""
        program = [self._reachable(binary()), "run"] if full else [self._reachable(agent_binary())]
        own = [
            "--listen",
            f"192.168.0.{host[3:]}:{port}",
            "--ports",
            "rail*",
            *(["--mesh", self.list] * mesh),
        ]
        with self[host].entered():
            return self.enter_context(Agent([*UNPRIVILEGED, *program, *own, *flags], {}))

    def collector(self, agents: Sequence[Agent], *flags: object) -> Collector:
        return self.enter_context(Collector("run", *(agent.url for agent in agents), *flags))

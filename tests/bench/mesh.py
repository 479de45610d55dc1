"""What the probe mesh adds to the small agent's cost."""

import json
import os
import time

from bench.measure import Subject

from mesh.fabric import PATHS, Agent, Fabric
from rig import wait_for

RAILS = 8
SECONDS = 60
# What Ethernet adds to each frame that an interface counts: checksum, preamble and gap.
FRAMING_BYTES = 24


def bits_on_the_wire(fabric: Fabric, host: str) -> dict[tuple[str, str], int]:
    """For each NIC and direction."""
    links = json.loads(fabric[host].run("ip -json -statistics link"))
    counts = {(link["ifname"], way): link["stats64"][way] for link in links for way in ("rx", "tx")}
    on_rails = {key: count for key, count in counts.items() if key[0].startswith("rail")}
    return {key: 8 * (count["bytes"] + FRAMING_BYTES * count["packets"]) for key, count in on_rails.items()}


def subject(agent: Agent) -> Subject:
    return Subject(agent, [f"{agent.url}/metrics"], b"")


class BackToBack(Fabric):
    """Two hosts with a cable for each rail, and nothing between."""

    def _cable_all(self) -> None:
        for rail in range(self.rails):
            self._connect((self.hosts[0], f"rail{rail}"), (self.hosts[1], f"rail{rail}"), rail + 1, 1, 1)


def measure(title: str, fabric: Fabric) -> None:
    """One host runs an agent with the mesh and one without. Both are scraped once a second."""
    host = fabric.hosts[0]
    probing, *_ = (fabric.agent(name) for name in fabric.hosts)
    both = [subject(probing), subject(fabric.agent(host, mesh=False, port=9779))]
    wait_for("every path", lambda: len(probing.page().values("path_rtt_seconds")) == RAILS * PATHS, pause=1)
    answered = probing.page().total("path_answered")
    before, spent = bits_on_the_wire(fabric, host), [-it.cpu_seconds() for it in both]
    start = time.monotonic()
    for second in range(1, SECONDS + 1):
        for it in both:
            it.scrape()
        time.sleep(max(0, start + second - time.monotonic()))
    seconds, after = time.monotonic() - start, bits_on_the_wire(fabric, host)
    on, off = ((cpu + it.cpu_seconds()) / seconds for cpu, it in zip(spent, both, strict=True))

    page = probing.page()
    pace = (page.total("path_answered") - answered) / seconds / RAILS
    assert pace > 0.95 * PATHS and page.total("lost") == 0, f"only {pace:.1f} answers a second and NIC"
    busiest = max(after[key] - before[key] for key in after) / seconds
    memory = both[0].megabytes() - both[1].megabytes()
    print(f"  {title}: {on:.3%} of a core, {off:.3%} without; it costs {on - off:.3%} and {memory:.1f} MB")
    print(f"  {title}: {busiest / 1e3:.1f} kb/s on the busiest NIC and direction, {pace:.1f} probes a second")


def mesh() -> None:
    """The probe mesh on 8 rails."""
    if os.geteuid() != 0:
        print("  not measured, since network namespaces need root")
        return
    with BackToBack(spines=0, leaves=1, hosts=2, rails=RAILS) as fabric:
        measure("back to back", fabric)
    # The kernel charges a packet's whole way to its sender, so this includes the work of three switches.
    with Fabric(leaves=4, hosts=1, rails=RAILS) as fabric:
        measure("leaf-spine", fabric)

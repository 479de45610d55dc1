"""A collector over eight agents on two spines and four leaves. The stories' fabrics run side by side."""

import json
import os
import shutil
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from mesh.fabric import PATHS, Fabric
from rig import Process, fabricscope, wait_for

# The engine learns each path's usual round trip first.
AT_EASE_SECONDS = 15
# After the first verdict, a second incident or another root has this long to show.
AFTER_SECONDS = 20
FIVE_PERCENT = "ip dscp 26 numgen random mod 100 < 5"


@contextmanager
def watched(named=True):
    """A fabric at ease, its agents and their collector. Without `named`, nothing tells of the switches."""
    with Fabric() as fabric:
        fabric.write_list(switches=named)
        agents = {host: fabric.agent(host, full=host in ("gpu11", "gpu32")) for host in fabric.hosts}
        collector = fabric.collector(list(agents.values()), *(["--links", fabric.write_cabling()] * named))
        for agent in agents.values():
            agent.wait_for_paths()
        wait_for_probes(agents["gpu12"], AT_EASE_SECONDS)
        try:
            assert faults(collector.incidents()) == []
            yield fabric, agents, collector
        except AssertionError as failure:
            kept = shutil.copytree(collector.folder / "data", tempfile.mkdtemp(prefix="mesh-") + "/data")
            failure.add_note(f"the recording is kept in {kept}")
            raise


def wait_for_probes(agent, seconds):
    """Time by an agent's own count, which stands still while the machine is too busy to run it."""
    goal = agent.page().total("sent") + seconds * PATHS
    wait_for(f"{seconds} s of probes", lambda: agent.page().total("sent") >= goal, 300, pause=2)


def faults(incidents):
    """An agent that is gone is no fault of the network."""
    return [it for it in incidents if it["severity"] != "info" and it["kind"] != "telemetry_lost"]


def verdict(incident):
    return incident["kind"], incident["root"]["device"], incident["root"]["port"]


def check_one_incident(agents, collector, *right):
    """Call it as the fault begins. The live verdict and that of the recording must be one of the `right`."""
    began = time.monotonic()
    wait_for("an incident", lambda: faults(collector.incidents()), 60, pause=1)
    delay, first = time.monotonic() - began, faults(collector.incidents())
    wait_for_probes(agents["gpu12"], AFTER_SECONDS)
    last = faults(collector.incidents())
    for found in (first, last):
        assert len(found) == 1 and verdict(found[0]) in right, [(verdict(it), it["title"]) for it in found]
    print(f"{last[0]['title']}: after {delay:.0f} s")

    collector.stop()
    replayed = map(json.loads, fabricscope("replay", collector.folder / "data", "--json").stdout.splitlines())
    assert [(it["id"], verdict(it)) for it in faults(replayed)] == [(last[0]["id"], verdict(last[0]))]


def lossy_spine():
    with watched() as (fabric, agents, collector):
        fabric["spine2"].drop("forward", FIVE_PERCENT)
        check_one_incident(agents, collector, ("silent_loss", "spine2", None))


def lossy_spine_that_nothing_names():
    with watched(named=False) as (fabric, agents, collector):
        fabric["spine2"].drop("forward", FIVE_PERCENT)
        addresses = [address for (device, _), address in fabric.addresses.items() if device == "spine2"]
        check_one_incident(agents, collector, *(("silent_loss", address, None) for address in addresses))


def black_hole():
    with watched() as (fabric, agents, collector):
        flow = "ip saddr . ip daddr . udp sport . udp dport"
        fabric["spine1"].drop("forward", f"ip protocol udp jhash {flow} mod 100 seed 1 < 25")
        check_one_incident(agents, collector, ("silent_loss", "spine1", None))


def standing_queue():
    with (
        watched() as (fabric, agents, collector),
        fabric["leaf3"].standing_queue("up1", fabric.addresses["spine1", "swp3"]),
    ):
        check_one_incident(agents, collector, ("high_latency", "leaf3", "up1"))


def lossy_nic():
    with watched() as (fabric, agents, collector):
        fabric["gpu22"].drop("input", "iifname rail0 numgen random mod 100 < 10")
        check_one_incident(agents, collector, ("silent_loss", "gpu22", "rail0"))


def absent_agents_and_busy_cpus():
    with watched() as (fabric, agents, collector), ExitStack() as load:
        witness, frozen = agents["gpu12"], [agents["gpu11"].child, agents["gpu21"].child]
        agents["gpu31"].stop()
        # A host that loses power says no goodbye, and refuses nothing.
        fabric["leaf4"].ip("link set dev swp1s0 down")
        fabric["manager"].ip("link set dev gpu41 down")
        agents.pop("gpu41").stop(signal.SIGKILL)
        for _ in range(2 * os.cpu_count()):
            load.enter_context(Process([sys.executable, "-c", "while True: pass"]))
        for seconds in (1, 3, 20):
            for how, lasting in [(signal.SIGSTOP, seconds), (signal.SIGCONT, 1)]:
                for child in frozen:
                    child.send_signal(how)
                wait_for_probes(witness, lasting)
        load.close()
        agents["gpu31"] = fabric.agent("gpu31")
        wait_for_probes(witness, AFTER_SECONDS)
        lost = {host: agent.page().values("lost_total") for host, agent in agents.items()}
        assert lost == dict.fromkeys(agents, [0])
        assert [it["title"] for it in faults(collector.incidents())] == []


FAULTS = [lossy_spine, lossy_spine_that_nothing_names, black_hole, standing_queue, lossy_nic]


@pytest.fixture(scope="module")
def outcomes(request):
    """Starts the story of every test that was chosen."""
    items = [item for item in request.session.items if item.module is request.module]
    stories = [item.callspec.params["story"] for item in items]
    with ThreadPoolExecutor(len(stories)) as pool:
        yield {story: pool.submit(story) for story in stories}


@pytest.mark.parametrize("story", FAULTS)
def test_a_fault_is_one_incident_at_its_place_within_a_minute(outcomes, story):
    outcomes[story].result()


@pytest.mark.parametrize("story", [absent_agents_and_busy_cpus])
def test_no_network_fault_is_raised(outcomes, story):
    outcomes[story].result()

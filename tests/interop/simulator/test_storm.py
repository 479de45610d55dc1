"""One storm, served in every dialect, gives one root: with no profile named and no cabling file."""

import time
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig import Collector, wait_for
from simulator.fabric import BOTH, GNMI, SNMP, Fabric

Case = namedtuple("Case", "dialects agents scenario", defaults=[False, "stuck_nic"])

WITHOUT_PFC = ["openconfig", "dell-os10:snmp"]
ALONE = [*GNMI, *(f"{name}:snmp" for name in SNMP), *(f"{name}:both" for name in BOTH)]
CASES = [
    # Where the switches count PFC, they must show the storm with no help from the hosts.
    *(Case(dialect, agents=dialect in WITHOUT_PFC) for dialect in ALONE),
    Case("junos,sonic:snmp,srlinux,cisco-nxos:snmp"),
    Case("standard:snmp,cumulus,sonic:both,junos:snmp", agents=True),
    Case("sonic,junos:snmp,cisco-nxos,onyx:snmp", scenario="switch_storm"),
    Case("arista-eos,arista-eos:snmp", scenario="switch_storm"),
]
AT_ONCE = 13
# Long enough for a symptom of the storm to be raised as an incident of its own.
WATCHED_SECONDS = 20


def place(port):
    return port["device"], port["port"]


def has_crossed(incident, case):
    """Whether a storm has been followed over the fabric; without PFC on the switches, to another host."""
    devices = {incident["root"]["device"], *(port["device"] for port in incident["affected"])}
    kinds = [name.rstrip("0123456789") for name in devices]
    if case.dialects in WITHOUT_PFC:
        return kinds.count("gpu") > 1
    return kinds.count("leaf") > 1 and "spine" in kinds


def collect(case):
    """Runs a case until its storm has paged and spread. Gives the fault, the cabling and the incidents."""
    with Fabric(case.dialects, case.scenario) as fabric:
        fault = fabric.fault()
        targets = fabric.addresses("leaf", "spine", *(["gpu"] if case.agents else []))
        with Collector("run", *targets, env={"FABRICSCOPE_COMMUNITY": "public"}) as collector:

            def settled():
                paged = (incident for incident in collector.incidents() if incident["severity"] == "critical")
                watched = time.time() > fault["started_at"] + WATCHED_SECONDS
                return watched and any(has_crossed(incident, case) for incident in paged)

            try:
                wait_for("the storm", settled)
            except AssertionError as error:
                raise AssertionError(f"{error}: {collector.incidents()}\n{collector.log[-4000:]}") from None
            return fault, fabric.peers(), collector.incidents()


@pytest.fixture(scope="module")
def runs(request):
    """Starts every selected case, since each mostly waits for simulated time to pass."""
    chosen = [item.callspec.params["case"] for item in request.session.items if item.module is request.module]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        yield {case: pool.submit(collect, case) for case in chosen}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.dialects)
def test_the_storm_is_one_incident_with_the_true_root(case, runs):
    fault, peers, incidents = runs[case].result()
    loud = [incident for incident in incidents if incident["severity"] != "info"]
    assert [incident["kind"] for incident in loud] == ["pause_storm"], [i["title"] for i in loud]
    [storm] = loud
    root = place(fault["root"])
    assert (place(storm["root"]), place(storm["root"]["peer"])) == (root, peers[root])
    victims = [place(port) for port in storm["affected"]]
    assert set(victims) <= set(peers), "a victim is not a port of the fabric"
    assert len(set(victims)) == len(victims), "a victim is counted twice"
    if case.dialects not in WITHOUT_PFC:
        assert peers[root] in victims

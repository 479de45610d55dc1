"""Replays small inputs with the troubles of real sites, and counters from Cisco's telemetry lab."""

import json

import pytest

from rig import corpus, fabricscope

FIELD, LAB = corpus() / "field", corpus() / "lab"
FLAPPING = ("critical", "link", "leaf8", "HundredGigE0/0/0/18")
YES = 3

# What is due above `info`, as severity, kind, device and port.
DUE = {
    FIELD / "stall-beside-incast": [
        ("critical", "pause_storm", "spineA", "Ethernet1"),
        ("warning", "congestion", "leafB", "Ethernet1"),
    ],
    FIELD / "loss-beside-crc": [
        ("critical", "link_errors", "leafB", "Ethernet1"),
        ("warning", "unexplained_loss", "gpuA1", "eth0"),
    ],
    FIELD / "outage-during-storm": [("critical", "pause_storm", "gpu003", "eth0")],
    FIELD / "bursty-incast": [("warning", "congestion", "leaf05", "Ethernet28")],
    FIELD / "slowly-refreshed-incast": [("warning", "congestion", "leaf05", "Ethernet28")],
    FIELD / "one-zero-reading": [],
    FIELD / "cached-bytes": [],
    FIELD / "stomped-frames": [("critical", "link_errors", "leaf01", None)],
    FIELD / "one-outage-kills-a-job": [("warning", "link", "leaf04", "Ethernet4")],
    LAB / "200121-0507-ecmp-balance": [FLAPPING],
    LAB / "200202-1940-bfd-1": [FLAPPING],
    LAB / "200202-2014-evtmix-1": [],
    LAB / "200205-0138-evtmix-1": [("warning", "telemetry_lost", "leaf7", None)],
}


def links(folder):
    return ["--links", folder / "links.csv"] if (folder / "links.csv").exists() else []


def raised(folder):
    done = fabricscope("replay", folder / "counters.csv.gz", *links(folder), "--json")
    incidents = map(json.loads, done.stdout.splitlines())
    return [incident for incident in incidents if incident["severity"] != "info"]


def summary(incident):
    """A link that both flaps and stays down keeps whichever kind it had first."""
    kind = "link" if incident["kind"] in ("link_flap", "link_down") else incident["kind"]
    return incident["severity"], kind, incident["root"]["device"], incident["root"]["port"]


@pytest.mark.parametrize("folder", DUE, ids=lambda folder: folder.name)
def test_what_is_due_is_raised_and_nothing_else(folder):
    assert sorted(map(summary, raised(folder))) == DUE[folder]


@pytest.mark.parametrize(("name", "roots"), [("eight-congested-ports", 8), ("six-slow-receivers", 6)])
def test_a_group_keeps_every_root(name, roots):
    [group] = raised(FIELD / name)
    assert len({(member["device"], member["port"]) for member in group["members"]}) == roots


def test_one_zero_reading_is_no_change():
    folder = FIELD / "one-zero-in-compare"
    fabricscope("compare", folder / "before.csv.gz", folder / "counters.csv.gz")


@pytest.mark.parametrize(
    ("name", "hosts"),
    [
        ("flaps-without-cabling", "gpu00000"),
        ("eight-congested-ports", "gpu00002"),
        ("one-outage-kills-a-job", "gpu008"),
        ("six-slow-receivers", "gpu[00000-00011]"),
    ],
)
def test_the_network_troubled_these_hosts(name, hosts):
    folder = FIELD / name
    fabricscope("incidents", folder / "counters.csv.gz", *links(folder), "--hosts", hosts, status=YES)


def test_six_slow_receivers_are_six_roots_and_the_only_hosts_to_drain():
    folder = FIELD / "six-slow-receivers"
    source = [folder / "counters.csv.gz", *links(folder), "--json"]
    verdict = json.loads(fabricscope("incidents", *source, "--hosts", "gpu[00000-00011]", status=YES).stdout)
    roots = [touch["host"] for touch in verdict["touched"] if touch["part"] == "root"]
    drained = [drain["host"] for drain in json.loads(fabricscope("drain-list", *source, status=YES).stdout)]
    assert len(roots) == 6 and drained == roots


def test_four_repeat_offenders_are_due_and_each_has_one_standing_ticket():
    folder = FIELD / "repeat-offenders"
    listed = fabricscope("repairs", folder / "counters.csv.gz", *links(folder), "--json", status=YES)
    due = ["swp1", "swp2", "swp3", "swp4"]
    assert sorted(row["port"] for row in json.loads(listed.stdout)) == due
    tickets = [incident for incident in raised(folder) if incident["severity"] == "warning"]
    assert sorted((one["root"]["port"], one["state"]) for one in tickets) == [(port, "open") for port in due]


def test_a_replaced_module_is_clean_since_and_then_resolved():
    folder = FIELD / "module-replaced"
    for end, state in ((["--to", "2026-12-29T03:35:00Z"], "open"), ([], "resolved")):
        [incident] = map(json.loads, fabricscope("replay", folder, *end, "--json").stdout.splitlines())
        assert (incident["state"], incident["cause"]) == (state, "optic")
        assert "module replaced, clean since 2026-12-29T03:31:" in incident["title"]
        assert all(line["text"].startswith("Before the repair") for line in incident["evidence"][1:])
    assert fabricscope("repairs", folder, "--json").stdout == "[]\n"

"""Replays the labelled traces of a packet-level simulator that is not ours through the real binary."""

import csv
import gzip
import json
import subprocess
from datetime import datetime

import pytest

from rig import binary, corpus, fabricscope

TRACES = sorted(truth.parent for truth in (corpus() / "traces").glob("*/truth.json"))
KEEP = {
    "without durations": lambda row, hosts: "_pause_seconds," not in row,
    "without hosts": lambda row, hosts: row.split(",", 2)[1] not in hosts,
}


def links(trace):
    with (trace / "links.csv").open() as file:
        return list(csv.DictReader(file))


def truth(trace):
    return json.loads((trace / "truth.json").read_text())["incidents"]


def replay(trace, counters):
    done = fabricscope("replay", counters, "--links", trace / "links.csv", "--json")
    return [json.loads(line) for line in done.stdout.splitlines()]


def names(incident, fault):
    """Whether the incident has the fault's kind, and one of the roots that are right for it."""
    root, wanted = incident["root"], fault["root"]
    places = [root, root["peer"]] if fault["kind"] == "link_degraded" else [root]
    right = [(place["device"], place["port"]) for place in [wanted, *fault.get("cycle", [])]]
    if fault["kind"] == "ecn_not_marking":
        right.append((wanted["device"], root["port"]))
    return incident["kind"] == fault["kind"] and any(
        (place["device"], place["port"]) in right for place in places
    )


def check(trace, incidents):
    raised = [incident for incident in incidents if incident["severity"] != "info"]
    for fault in truth(trace):
        found = [incident for incident in raised if names(incident, fault)]
        assert len(found) == 1, (fault, raised)
        raised.remove(found[0])
        delay = datetime.fromisoformat(found[0]["detected_at"]).timestamp() - fault["started_at"]
        assert delay <= 10
    assert raised == []


def test_the_corpus_has_traces():
    assert TRACES


@pytest.mark.parametrize("trace", TRACES, ids=lambda trace: trace.name)
def test_each_fault_is_one_incident_with_the_right_root(trace):
    check(trace, replay(trace, trace / "counters.csv.gz"))


@pytest.mark.parametrize("way", KEEP)
@pytest.mark.parametrize(
    "trace",
    [trace for trace in TRACES if all(fault["kind"] == "pause_storm" for fault in truth(trace))],
    ids=lambda trace: trace.name,
)
def test_storms_and_health_are_told_apart_with_less(trace, way, tmp_path):
    ends = [("device", "role"), ("peer_device", "peer_role")]
    hosts = {link[name] for link in links(trace) for name, role in ends if link[role] == "host"}
    counters = tmp_path / "counters.csv"
    with gzip.open(trace / "counters.csv.gz", "rt") as rows:
        counters.write_text("".join(row for row in rows if KEEP[way](row, hosts)))
    check(trace, replay(trace, counters))


@pytest.mark.parametrize("trace", TRACES, ids=lambda trace: trace.name)
def test_a_job_on_every_host_is_told_the_root_and_only_a_faulty_host_is_drained(trace):
    ends = [("device", "role"), ("peer_device", "peer_role")]
    hosts = {link[name] for link in links(trace) for name, role in ends if link[role] == "host"}
    source, faults = [trace / "counters.csv.gz", "--links", trace / "links.csv", "--json"], truth(trace)

    def ask(*args):
        return json.loads(subprocess.run([binary(), *args, *source], capture_output=True).stdout)

    verdict = ask("why", "--hosts", ",".join(hosts))
    assert (verdict["answer"] == "yes") == bool(faults)
    assert not faults or any(names(verdict["incidents"][0], fault) for fault in faults)
    roots = [(fault["root"]["device"], fault["root"]["port"]) for fault in faults]
    on_links = [
        link
        for link in links(trace)
        if {(link["device"], link["port"]), (link["peer_device"], link["peer_port"])} & set(roots)
    ]
    faulty = {link[end] for link in on_links for end in ("device", "peer_device")}
    assert {drain["host"] for drain in ask("drain-list")} <= faulty

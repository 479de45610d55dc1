"""A storm gives its root through snmp_exporter and Prometheus or VictoriaMetrics, with no cabling file."""

import csv
import io
import json
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from existing.exporter import SnmpExporter
from existing.storm import replayed, truth, verdict, watched
from rig import Collector, Process, fabricscope, free_port, probe, wait_for
from rig.prometheus import Prometheus
from simulator.fabric import Fabric


def victoria_metrics(folder, jobs, address):
    (folder / "scrape.yml").write_text(json.dumps({"scrape_configs": jobs}))
    flags = [f"-promscrape.config={folder}/scrape.yml", "-storageDataPath=data", "-http.pathPrefix=/vm"]
    return Process(["victoria-metrics", f"-httpListenAddr={address}", *flags])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The two modules are scraped by jobs of their own, at different intervals."""
    folder, victoria = tmp_path_factory.mktemp("site"), f"127.0.0.1:{free_port()}"
    with ExitStack() as stack:
        fabric = stack.enter_context(Fabric("arista-eos:snmp", fault_start="25s"))
        exporter = stack.enter_context(SnmpExporter(folder))
        agents = [address.removeprefix("snmp://") for address in fabric.addresses("leaf", "spine")]
        jobs = [exporter.job("if_mib", agents, 3), exporter.job("fabric", agents, 2)]
        server = stack.enter_context(Prometheus([], jobs=jobs))
        stack.enter_context(victoria_metrics(folder, jobs, victoria))
        wait_for("the first scrapes", lambda: len(server.query("up == 1")) == 2 * len(agents))
        (folder / "live.toml").write_text('[defaults.import]\ndelay = "4s"')
        collector = stack.enter_context(Collector("run", server.url, "--config", folder / "live.toml"))
        live = watched(collector, fabric)
        yield SimpleNamespace(
            fabric=fabric,
            server=server,
            victoria=f"http://{victoria}/vm",
            page=f"http://{exporter.address}/snmp?module=if_mib&target={agents[0]}",
            collector=collector,
            live=live,
        )


def test_polled_live(site):
    assert verdict(site.live) == truth(site.fabric)
    [target] = json.loads(site.collector.get("/api/v1/targets"))
    assert (target["up"], target["platform"], target["notes"]) == (True, "arista-eos via snmp_exporter", [])


def test_the_readmes_first_step_ends_in_a_report(site, tmp_path):
    report = tmp_path / "week.html"
    said = fabricscope("replay", site.server.url, "--from", "-7d", "--report", report).stdout
    [(_, device, port)] = truth(site.fabric)
    assert f"{device} {port}" in said and f"{device} {port}" in report.read_text()
    assert verdict(replayed(site.server.url)) == truth(site.fabric)


def test_victoria_metrics_behind_a_prefix(site):
    wait_for("the storm", lambda: verdict(replayed(site.victoria, "--from", "-5m")) == truth(site.fabric))
    assert probe(site.victoria).report["platform"] == "arista-eos via snmp_exporter"


def test_the_discovered_cabling_is_the_simulators(site):
    for source in ([site.server.url], ["--url", site.collector.url]):
        rows = list(csv.DictReader(io.StringIO(fabricscope("cabling", *source).stdout)))
        links = {(row["device"], row["port"]): (row["peer_device"], row["peer_port"]) for row in rows}
        assert links | {far: near for near, far in links.items()} == site.fabric.peers()
        assert {row["role"] for row in rows if row["device"].startswith("gpu")} == {"host"}


def test_probe_says_what_the_stock_module_lacks(site):
    said = fabricscope("probe", f"{site.server.url}?job=if_mib").stdout
    assert "4 devices from snmp_exporter, read as standard" in said
    assert "pause_storm" in said.partition("cannot be seen here")[2]
    assert "lldpRemSysName" in said and "--profile" in said
    with_vendor = fabricscope("probe", site.page, "--profile", "arista-eos").stdout
    assert "aristaPfcPriorityIndications" in with_vendor and "ifHCInOctets" not in with_vendor


def test_a_server_with_nothing_of_use_says_what_it_has(site):
    with Prometheus([site.server.url]) as other:
        wait_for("the first scrape", lambda: other.query("up == 1"))
        for command in ("probe", "replay"):
            said = fabricscope(command, other.url, status=1).stderr
            assert "nothing in the server is recognised" in said and "net_conntrack" in said

"""Every dashboard query and every rule, on a real Prometheus that scrapes simulated fabrics."""

import json
import math
import re
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest

from rig import Collector, Process, free_port, repository, wait_for, wait_for_port
from rig.grafana import dashboards, expand, panels, ranked, ranking_of
from rig.prometheus import Prometheus, discovering
from rig.simulator import Simulator

BOARDS = dashboards()
PANELS = panels(BOARDS)
# Each collector is scraped whole, and again as shares of the compact set.
COMPACT = "fabricscope-compact"
JOBS = ["fabricscope", COMPACT]
# The demo feeds each panel but these, which list faults that it lacks, and those of three dashboards.
SCENARIO_OF = {
    ("overview", "Links lost: where"): "switch_down",
    ("collector", "Not answering"): "switch_down",
    ("congestion", "Deepest queues"): "slow_pcie",
    ("links", "Links with CRC errors"): "corrupt_link",
    ("links", "Fading light"): "damaged_fibre",
    ("hosts", "Narrow PCIe links"): "slow_pcie",
    ("infiniband", "Ports that are not activated"): "stuck_in_init",
}
SCENARIO_OF_BOARD = {"infiniband": "credit_stall", "jobs": "corrupt_link", "latency": "lossy_nic"}
# The compact set has no histogram.
HEAT_MAP = ("latency", "Round trips")
SMALL = ["--hosts", 8, "--hosts-per-leaf", 4, "--spines", 2, "--fault-start", "12s", "--fault-length", "1h"]
VARIABLES = {"job": "fabricscope", "device": ".*", "port": ".*", "workload": ".*", "top": 5}
VARIABLES |= {"__range": "10m", "__rate_interval": "15s"}


def saturated_adapter(root):
    """The simulator's counters never saturate, so this host has an 8-bit one that has."""
    files = {"state": "4: ACTIVE", "link_layer": "InfiniBand", "counters/link_downed": "255"}
    for name, text in files.items():
        file = root / "class/infiniband/mlx5_0/ports/1" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text + "\n")
    return ["host:", "--sysfs", root]


@contextmanager
def one_job(folder):
    """Flags for a slurmrestd made of files, which runs one job on all hosts."""
    job = {
        "job_id": 7,
        "name": "train",
        "user_name": "ada",
        "nodes": "gpu[001-008]",
        "job_state": ["RUNNING"],
    }
    job |= {"start_time": int(time.time()), "tres_alloc_str": "gres/gpu=64"}
    (folder / "slurm/v0.0.44").mkdir(parents=True)
    for route in ("ping", "jobs"):
        (folder / "slurm/v0.0.44" / route).write_text(json.dumps({"jobs": [job]}))
    port = free_port()
    (folder / "c.toml").write_text(f'slurm = {{ url = "http://127.0.0.1:{port}", interval = "2s" }}')
    with Process([sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "--directory", folder, port]):
        wait_for_port(port)
        yield ["--config", folder / "c.toml"]


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """A Prometheus for each scenario, since they all use the same device names."""
    infiniband, roce = ["--transport", "infiniband"], ["--transport", "dcqcn", "--dialect", "sonic"]
    scenarios = dict.fromkeys(["credit_stall", "stuck_in_init"], infiniband)
    scenarios |= dict.fromkeys(["switch_down", "corrupt_link", "damaged_fibre", "slow_pcie"], roce)
    scenarios["lossy_nic"] = [*roce, "--mesh", "--loss", 0.3]
    rules = sorted(repository().glob("rules/prometheus/*.yml"))
    with ExitStack() as stack:

        def scrape(*args):
            url = stack.enter_context(Collector(*args)).url
            jobs = [discovering(COMPACT, url, "shares=3&set=compact")]
            if args == ("demo",):
                without_own = {"source_labels": ["page"], "regex": ".+", "action": "keep"}
                jobs.append(
                    discovering("half", url, "shares=1&set=compact") | {"relabel_configs": [without_own]}
                )
            return stack.enter_context(Prometheus([url], rules, jobs))

        started = {"demo": scrape("demo")}
        for name, flags in scenarios.items():
            simulator = stack.enter_context(Simulator("--scenario", name, *SMALL, *flags))
            host = saturated_adapter(tmp_path_factory.mktemp("sys")) if name == "credit_stall" else []
            jobs = (
                stack.enter_context(one_job(tmp_path_factory.mktemp("slurm")))
                if name == "corrupt_link"
                else []
            )
            started[name] = scrape("run", "--inventory", simulator.inventory, *host, *jobs)
        yield started


def ask(prometheus, panel, **chosen):
    """The panel's series, asked for as Grafana would."""
    (target,) = panel["targets"]
    variables, now = VARIABLES | chosen, time.time()
    if ranking := ranking_of(BOARDS, panel):
        variables |= ranked(ranking, prometheus.query(expand(ranking["query"], variables)))
    query = expand(target["expr"], variables)
    if target.get("instant"):
        return prometheus.query(query)
    return prometheus.api("query_range", query=query, start=now - 600, end=now, step=2)["result"]


def values(series):
    return [float(value) for _, value in series.get("values") or [series["value"]]]


def rows(prometheus, board, title, *labels, **chosen):
    """The highest value under each combination of `labels`."""
    result = ask(prometheus, PANELS[board, title], **chosen)
    return {tuple(series["metric"].get(label) for label in labels): max(values(series)) for series in result}


def test_no_two_panels_of_a_dashboard_share_a_title():
    assert len(BOARDS) == 9
    assert len(PANELS) == sum(
        panel["type"] != "row" for board in BOARDS.values() for panel in board["panels"]
    )


@pytest.mark.parametrize(
    ("key", "job"),
    [(key, job) for key in PANELS for job in JOBS if (key, job) != (HEAT_MAP, COMPACT)],
    ids=lambda part: part if isinstance(part, str) else ": ".join(part),
)
def test_a_panel_returns_data(servers, key, job):
    prometheus = servers[SCENARIO_OF.get(key, SCENARIO_OF_BOARD.get(key[0], "demo"))]
    panel = PANELS[key]
    result = wait_for(f"data in {key}", lambda: ask(prometheus, panel, job=job), 60)
    assert all(math.isfinite(value) for series in result for value in values(series))
    assert (
        len(result) <= {"stat": 1, "timeseries": VARIABLES["top"], "table": 100, "heatmap": 12}[panel["type"]]
    )
    linked = set(re.findall(r"__(?:field\.labels|data\.fields)\.(\w+)", json.dumps(panel)))
    assert linked <= {label for series in result for label in series["metric"]}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("name", BOARDS)
def test_variables_have_choices_and_incidents_are_annotated(servers, name, job):
    chosen = VARIABLES | {"job": job}
    prometheus = servers["corrupt_link" if name == "jobs" else "demo"]
    for variable in BOARDS[name]["templating"]["list"]:
        if variable["type"] == "query" and not variable.get("hide"):
            series, label = re.fullmatch(
                r"label_values\((.*), (\w+)\)", expand(variable["query"], chosen)
            ).groups()
            assert prometheus.api(f"label/{label}/values", **{"match[]": series})
    (annotation,) = BOARDS[name]["annotations"]["list"]
    assert wait_for("an annotation", lambda: prometheus.query(expand(annotation["expr"], chosen)))


@pytest.mark.parametrize("job", JOBS)
def test_the_dashboards_lead_from_the_storm_to_its_root(servers, job):
    demo, root = servers["demo"], ("gpu003", "eth0")
    incidents = ("overview", "Open incidents: the ports to fix", "kind", "device", "port")
    wait_for("the storm", lambda: ("pause_storm", *root) in rows(demo, *incidents, job=job))
    holders = ("hosts", "NICs holding their switch", "device", "port")
    wait_for("the root to rank first", lambda: rows(demo, *holders, top=1, job=job).get(root, 0) > 0.9)
    link = rows(demo, "congestion", "Who holds whom", "port", "peer_device", device="gpu003", job=job)
    assert list(link) == [("eth0", "leaf01")]


def test_the_weakest_light_is_on_the_flapping_link_and_not_on_a_spare_port(servers):
    weakest = ("links", "Weakest light sent", "device", "port")
    wait_for("the laser", lambda: list(rows(servers["demo"], *weakest, top=1)) == [("leaf04", "Ethernet6")])


def test_a_credit_stall_shows_as_a_peak_and_ethernet_stays_off_that_dashboard(servers):
    waiting = ("infiniband", "Waiting for credits", "device", "port")
    wait_for("the stall", lambda: max(rows(servers["credit_stall"], *waiting).values()) > 0.9)
    assert rows(servers["demo"], *waiting) == {}


def test_the_latency_dashboard_leads_to_the_lossy_nic_and_its_leaf(servers):
    prometheus = servers["lossy_nic"]
    incident = ("overview", "Open incidents: the ports to fix", "kind", "device", "port")
    roots = wait_for(
        "the loss", lambda: [key[1:] for key in rows(prometheus, *incident) if key[0] == "silent_loss"]
    )
    losers = ("latency", "NICs that lose most", "device", "port")
    wait_for("the NIC to rank first", lambda: list(rows(prometheus, *losers, top=1)) == roots)

    (nic,) = prometheus.query(f'fabricscope_port_info{{job="fabricscope", device="{roots[0][0]}"}}')
    losses = rows(prometheus, "latency", "Probes lost", "leaf", "peer_leaf")
    assert len(losses) == 4
    assert all((loss > 0) == (nic["metric"]["peer_device"] in pair) for pair, loss in losses.items()), losses


def test_the_heat_map_counts_each_answered_probe_once(servers):
    def answered_by_all():
        buckets = ask(servers["lossy_nic"], PANELS[HEAT_MAP])
        return [values(series)[-1] for series in buckets if series["metric"]["le"] == "+Inf"]

    # Eight NICs send 16 probes a second each.
    wait_for("a steady rate", lambda: any(100 < rate < 140 for rate in answered_by_all()))


def test_a_count_is_unknown_and_not_zero_where_nothing_is_measured(servers):
    for (_, title), panel in PANELS.items():
        assert ask(servers["demo"], panel, job="elsewhere") == [], title


def test_incidents_are_unknown_while_only_the_devices_pages_are_scraped(servers):
    wait_for("the ports", lambda: ask(servers["demo"], PANELS["overview", "Ports stopped"], job="half"))
    assert ask(servers["demo"], PANELS["overview", "Critical incidents"], job="half") == []


def test_ranking_the_devices_first_changes_no_chart(servers):
    """Ties may fall either way, so the values are compared."""
    prometheus = servers["demo"]
    # Nothing more can arrive for the time of a scrape that is stored.
    at = float(
        wait_for("a scrape", lambda: prometheus.query('timestamp(up{job="fabricscope"})'))[0]["value"][1]
    )
    for panel in PANELS.values():
        if ranking := ranking_of(BOARDS, panel):
            query = expand(ranking["query"], VARIABLES)
            everywhere = prometheus.api("query", query=query, time=at)["result"]
            inner = ranking["query"].replace("$device", f"${ranking['name']}")
            assert inner in panel["targets"][0]["expr"]
            narrowed = prometheus.api(
                "query", query=expand(inner, VARIABLES | ranked(ranking, everywhere)), time=at
            )
            assert sorted(map(values, narrowed["result"])) == sorted(map(values, everywhere)), panel["title"]


def test_every_rule_evaluates_and_only_the_incidents_alert(servers):
    prometheus = servers["demo"]

    def rules():
        return [rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]]

    for rule in rules():
        if rule["type"] == "recording":
            for query in (f'{rule["name"]}{{job="{job}"}}' for job in JOBS):
                wait_for(query, lambda query=query: prometheus.query(query))
    assert {rule["health"] for rule in rules()} == {"ok"}

    def firing():
        return [alert for alert in prometheus.api("alerts")["alerts"] if alert["state"] == "firing"]

    def storms():
        return {
            a["labels"]["job"]: a["annotations"] for a in firing() if a["labels"].get("kind") == "pause_storm"
        }

    for job in JOBS:
        storm = wait_for("the alert", lambda job=job: storms().get(job))
        assert storm["summary"] == "pause_storm at gpu003 eth0"
        assert storm["description"].startswith("The far end is leaf01 Ethernet")
    assert {alert["labels"]["alertname"] for alert in firing()} == {"FabricIncident"}


def test_a_dead_switch_starts_the_stale_target_alert(servers):
    for query in (f'ALERTS{{alertname="FabricscopeTargetStale", job="{job}"}}' for job in JOBS):
        wait_for("the alert", lambda query=query: servers["switch_down"].query(query))


def test_the_manuals_queries_return_data(servers):
    queries = re.findall(r"```promql\n(.*?)```", (repository() / "docs/metrics.md").read_text(), re.DOTALL)
    assert queries
    for query in queries:
        wait_for(query, lambda query=query: servers["demo"].query(query))

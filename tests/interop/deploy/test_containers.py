"""The Compose file and the Helm chart, rendered by their own tools. No container is run."""

import gzip
import json
import re
import subprocess
import tarfile
from pathlib import Path

import pytest
import yaml

from deploy.chart import CHART, DEPLOY, EXAMPLE, Pod, Release, pod_of, render, template, tool
from rig import fabricscope, repository


def test_compose_mounts_files_that_their_programs_accept(tmp_path):
    services = json.loads(
        tool("docker-compose", "-f", DEPLOY / "compose/compose.yml", "config", "--format=json")
    )
    services = services["services"]
    mounts = {v["target"]: Path(v["source"]) for s in services.values() for v in s.get("volumes", [])}
    assert all(source.exists() for source in mounts.values())
    assert {port["host_ip"] for s in services.values() for port in s.get("ports", [])} == {"127.0.0.1"}
    build = services["fabricscope"]["build"]
    assert (Path(build["context"]) / build["dockerfile"]).is_file()

    fabricscope("check", "--config", mounts[services["fabricscope"]["command"][-1]])
    subprocess.run(["amtool", "check-config", mounts["/etc/alertmanager/alertmanager.yml"]], check=True)
    for name in ("prometheus.yml", "rules"):
        (tmp_path / name).symlink_to(mounts[f"/etc/prometheus/{name}"])
    subprocess.run(["promtool", "check", "config", tmp_path / "prometheus.yml"], check=True)
    provider = yaml.safe_load(
        (mounts["/etc/grafana/provisioning"] / "dashboards/fabricscope.yml").read_text()
    )
    assert (mounts[provider["providers"][0]["options"]["path"]] / "overview.json").is_file()


@pytest.mark.parametrize(
    ("flags", "components"), [([], ["agent", "collector"]), (EXAMPLE, ["agent", "collector", "correlator"])]
)
def test_every_pod_of_the_chart_has_a_configuration_that_loads(tmp_path, flags, components):
    tool("helm", "lint", "--strict", CHART, "--kube-version", "1.30.0", *flags)
    items = render(*flags)
    workloads = {name: item["spec"] for (kind, name), item in items.items() if kind.endswith("Set")}
    assert sorted(workloads) == [f"fabricscope-prod-{component}" for component in components]
    release = Release(tmp_path, items, {"fabricscope": {"password": b"p"}})
    for component in components:
        workload = workloads[f"fabricscope-prod-{component}"]
        first = workload.get("ordinals", {}).get("start", 0)
        for index in range(first, first + workload.get("replicas", 1)):
            command, *args = Pod(release, component, index).args()
            assert command == "run"
            fabricscope("check", *args)


@pytest.mark.parametrize("way", ["list", "existingConfigMap"])
def test_agents_get_the_meshs_list_only_on_request(tmp_path, way):
    assert "--mesh" not in template()
    rows = (DEPLOY / "examples/mesh.csv").read_text()
    ways = {"list": rows, "existingConfigMap": "nics"}
    items = render(agent={"mesh": {way: ways[way], "dscp": 0}})
    _, *args = Pod(
        Release(tmp_path, items, {"nics": {"mesh.csv": gzip.compress(rows.encode())}}), "agent"
    ).args()
    assert args[-4:] == ["--mesh-dscp", "0", "--mesh-port", "9781"]
    assert "mesh: 6 NICs" in fabricscope("check", *args).stdout
    assert "give either" in template(agent={"mesh": ways}, status=1)


def test_each_service_selects_one_workload():
    items = render(*EXAMPLE)
    pods = [item["spec"]["template"] for item in items.values() if "Set" in item["kind"]]
    for service in (item for item in items.values() if item["kind"] == "Service"):
        selector = service["spec"]["selector"].items()
        (pod,) = [pod for pod in pods if selector <= pod["metadata"]["labels"].items()]
        ports = [port["name"] for port in pod["spec"]["containers"][0]["ports"]]
        assert service["spec"]["ports"][0]["targetPort"] in ports


@pytest.mark.parametrize("incidents", ["true", "false"])
def test_the_chart_carries_the_rules_and_dashboards(tmp_path, incidents):
    items = render(*EXAMPLE, "--set", f"prometheusRule.incidents={incidents}")
    rules = items["PrometheusRule", "fabricscope-prod"]["spec"]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(rules))
    subprocess.run(["promtool", "check", "rules", tmp_path / "rules.yml"], check=True)
    assert len(rules["groups"]) == (3 if incidents == "true" else 2)
    boards = items["ConfigMap", "fabricscope-prod-dashboards"]["data"]
    committed = {f"fabricscope-{path.name}": path for path in repository().glob("dashboards/*.json")}
    assert {name: json.loads(text) for name, text in boards.items()} == {
        name: json.loads(path.read_text()) for name, path in committed.items()
    }


@pytest.mark.parametrize(("watch", "wanted"), [("false", []), ("true", ["fabricscope-prod-correlator"])])
def test_only_the_pods_that_diagnose_may_watch_pods_and_only_on_request(watch, wanted):
    items = render(*EXAMPLE, "--set", f"jobs.watchPods={watch}")
    pods = {name: item["spec"]["template"]["spec"] for (kind, name), item in items.items() if "Set" in kind}
    assert [name for name, pod in pods.items() if pod["automountServiceAccountToken"]] == wanted
    assert all(("ServiceAccount", pods[name]["serviceAccountName"]) in items for name in wanted)


def test_shards_without_kafka_are_refused():
    flags = ["--kube-version", "1.30.0", "--set", "collector.shards=2"]
    assert "needs kafka.brokers" in tool("helm", "template", CHART, *flags, status=1)


def flag(items, component, name):
    args = pod_of(items, component)["spec"]["containers"][0]["args"]
    return next((arg.split("=", 1)[1] for arg in args if arg.startswith(f"{name}=")), None)


def test_a_plan_too_large_for_the_chart_is_refused_and_fits_in_both_other_ways(tmp_path):
    rows = (f"leaf{n // 64:04},Ethernet{n % 64},gpu{n // 8:05},mlx5_{n % 8}\n" for n in range(100_000))
    plan = "device,port,peer_device,peer_port\n" + "".join(rows)
    refusal = template(files={"links.csv": plan}, status=1)
    assert "existingConfigMap" in refusal and "filesVolume" in refusal

    packed = gzip.compress(plan.encode())
    assert len(packed) < 1 << 20
    own = {"packed": {"links.csv.gz": packed}, "claim": {"links.csv": plan.encode()}}
    for links, values in [
        ("links.csv.gz", {"existingConfigMap": "packed"}),
        ("/mnt/fabricscope/links.csv", {"filesVolume": {"persistentVolumeClaim": {"claimName": "claim"}}}),
    ]:
        release = Release(tmp_path, render(config=f'links = "{links}"', **values), own)
        assert "100000 cables" in fabricscope("check", *Pod(release, "collector").args()[1:]).stdout


@pytest.mark.parametrize(
    ("config", "scheme"),
    [
        ('[http]\r\n# See [1].\r\n\r\nkey_file = "k"\r\n  cert_file = "c"', "HTTPS"),
        ('http.cert_file = "c"', "HTTPS"),
        ('http = { key_file = "k", cert_file = "c" }', "HTTPS"),
        ('[http]\n# cert_file = "c"\n[defaults.tls]\ncert_file = "c"', "HTTP"),
        ('# [http]\n[tunnel]\ncert_file = "c"', "HTTP"),
    ],
)
def test_probes_follow_a_certificate_in_the_configuration(config, scheme):
    container = pod_of(render(config=config), "collector")["spec"]["containers"][0]
    assert [probe["httpGet"]["scheme"] for key, probe in container.items() if "Probe" in key] == [scheme] * 3


def test_shares_become_endpoints_that_differ_in_their_page():
    items = render(serviceMonitor={"enabled": True, "shares": 2, "compact": True})
    own, *shares = items["ServiceMonitor", "fabricscope-prod"]["spec"]["endpoints"]
    assert own["path"] == "/metrics/own"
    for page, endpoint in zip(["1/2", "2/2"], shares, strict=True):
        assert (endpoint["path"], endpoint["params"]) == (
            "/metrics/devices",
            {"share": [page], "set": ["compact"]},
        )
        assert endpoint["relabelings"] == [*own["relabelings"], {"targetLabel": "page", "replacement": page}]


def test_a_certificate_that_prometheus_could_not_check_is_refused():
    config = 'http.cert_file = "c"'
    assert "serviceMonitor.tlsConfig" in template(config=config, serviceMonitor={"enabled": True}, status=1)
    assert "either tlsSecret or" in template(config=config, tlsSecret="tls", status=1)
    items = render(config=config, serviceMonitor={"enabled": True, "tlsConfig": {"serverName": "ours"}})
    (endpoint,) = items["ServiceMonitor", "fabricscope-prod"]["spec"]["endpoints"]
    assert (endpoint["scheme"], endpoint["tlsConfig"]) == ("https", {"serverName": "ours"})


@pytest.mark.parametrize(
    ("values", "url"),
    [
        ({}, "http://fabricscope-prod.fabric.svc:9780"),
        ({"consoleUrl": "https://fabric.example.net"}, "https://fabric.example.net"),
        ({"config": 'console_url = "https://fabric.example.net"'}, None),
    ],
)
def test_links_lead_to_the_service_unless_an_address_is_given(values, url):
    assert flag(render(**values), "collector", "--console-url") == url


@pytest.mark.parametrize(
    ("values", "discovers"),
    [
        ({}, True),
        ({"config": "interval = '2s'"}, False),
        ({"config": "interval = '2s'", "agent": {"discover": True}}, True),
        ({"agent": {"enabled": False, "discover": True}}, False),
    ],
)
def test_agents_that_an_inventory_may_list_are_discovered_only_on_request(values, discovers):
    items = render(**values)
    assert (("Service", "fabricscope-prod-agent") in items) == discovers
    assert bool(flag(items, "collector", "--inventory")) == discovers


def test_the_packaged_chart_has_the_dashboards_and_not_their_generator(tmp_path):
    tool("helm", "package", CHART, "--destination", tmp_path)
    with tarfile.open(next(tmp_path.glob("*.tgz"))) as package:
        packed = {name.split("dashboards/", 1)[1] for name in package.getnames() if "dashboards/" in name}
    assert packed == {path.name for path in repository().glob("dashboards/*.json")}


def test_the_chart_has_the_programs_version():
    version = re.search(r"\d\S+", fabricscope("--version").stdout)[0]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version

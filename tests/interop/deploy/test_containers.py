"""The Compose file and the Helm chart, rendered by their own tools. No container is run."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from rig import fabricscope, repository, tools

DEPLOY = repository() / "deploy"
CHART = DEPLOY / "helm/fabricscope"
EXAMPLE = ["--values", DEPLOY / "helm/example-values.yaml"]


@pytest.fixture(scope="module")
def tool():
    prefix = tools() / "deploy"
    if not (prefix / "bin/helm").exists():
        packages = ["kubernetes-helm", "docker-compose"]
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages], check=True
        )

    def run(name, *args, status=0):
        done = subprocess.run([prefix / "bin" / name, *args], capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stderr if status else done.stdout

    return run


def render(tool, *flags):
    text = tool("helm", "template", "prod", CHART, "--kube-version", "1.30.0", *flags)
    return {(item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(text) if item}


def test_compose_mounts_files_that_their_programs_accept(tool, tmp_path):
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
def test_every_pod_of_the_chart_has_a_configuration_that_loads(tool, tmp_path, flags, components):
    tool("helm", "lint", "--strict", CHART, "--kube-version", "1.30.0", *flags)
    items = render(tool, *flags)
    workloads = {name: item["spec"] for (kind, name), item in items.items() if kind.endswith("Set")}
    assert sorted(workloads) == [f"fabricscope-prod-{component}" for component in components]
    for name, workload in workloads.items():
        pod, folder = workload["template"]["spec"], tmp_path / name
        folder.mkdir()
        volume = pod["volumes"][0]
        for source in volume.get("projected", {"sources": [volume]})["sources"]:
            is_map = "configMap" in source
            files = items["ConfigMap", source["configMap"]["name"]]["data"] if is_map else {"password": "p"}
            for file, text in files.items():
                (folder / file).write_text(text)
        command, *args = pod["containers"][0]["args"]
        assert command == "run"
        first = workload.get("ordinals", {}).get("start", 0)
        for index in range(first, first + workload.get("replicas", 1)):
            words = [arg.replace("/etc/fabricscope", str(folder)) for arg in args]
            fabricscope("check", *(word.replace("$(POD_INDEX)", str(index)) for word in words))


def test_each_service_selects_one_workload(tool):
    items = render(tool, *EXAMPLE)
    pods = [
        item["spec"]["template"]["metadata"]["labels"] for item in items.values() if "Set" in item["kind"]
    ]
    for service in (item for item in items.values() if item["kind"] == "Service"):
        assert sum(service["spec"]["selector"].items() <= labels.items() for labels in pods) == 1


@pytest.mark.parametrize("incidents", ["true", "false"])
def test_the_chart_carries_the_rules_and_dashboards(tool, tmp_path, incidents):
    items = render(tool, *EXAMPLE, "--set", f"prometheusRule.incidents={incidents}")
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
def test_only_the_pods_that_diagnose_may_watch_pods_and_only_on_request(tool, watch, wanted):
    items = render(tool, *EXAMPLE, "--set", f"jobs.watchPods={watch}")
    pods = {name: item["spec"]["template"]["spec"] for (kind, name), item in items.items() if "Set" in kind}
    assert [name for name, pod in pods.items() if pod["automountServiceAccountToken"]] == wanted
    assert all(("ServiceAccount", pods[name]["serviceAccountName"]) in items for name in wanted)


def test_shards_without_kafka_are_refused(tool):
    flags = ["--kube-version", "1.30.0", "--set", "collector.shards=2"]
    assert "needs kafka.brokers" in tool("helm", "template", CHART, *flags, status=1)


def test_the_chart_has_the_programs_version():
    version = re.search(r"\d\S+", fabricscope("--version").stdout)[0]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version

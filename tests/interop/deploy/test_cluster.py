"""The chart on a real API server. No kubelet runs, so pods are only put to its admission."""

import json
import urllib.error

import pytest

from deploy.chart import CHART, EXAMPLE, tool
from kubernetes.apiserver import ADMIN, ApiServer

# The operator's own kinds are not installed.
VALUES = {
    "serviceMonitor.enabled": "false",
    "prometheusRule.enabled": "false",
    "jobs.watchPods": "true",
    "tlsSecret": "tls",
    "existingConfigMap": "cabling",
    "filesVolume.persistentVolumeClaim.claimName": "cabling",
}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    api = ApiServer(tmp_path_factory.mktemp("cluster"))
    with api.start_etcd(), api.start():
        yield api


@pytest.mark.parametrize(
    ("level", "admitted"),
    [
        ("restricted", ["collector", "correlator"]),
        ("baseline", ["collector", "correlator"]),
        ("privileged", ["agent", "collector", "correlator"]),
    ],
)
def test_the_chart_installs_and_only_agents_need_a_privileged_namespace(api, level, admitted):
    labels = {"pod-security.kubernetes.io/enforce": level}
    api.call("POST", "/api/v1/namespaces", {"metadata": {"name": level, "labels": labels}})
    access = ["--kubeconfig", "/dev/null", "--kube-apiserver", api.url, "--kube-ca-file", api.ca_file]
    values = [f"--set={key}={value}" for key, value in VALUES.items()]
    notes = tool(
        "helm", "install", "prod", CHART, "-n", level, *access, "--kube-token", ADMIN, *EXAMPLE, *values
    )
    assert f"namespace {level} pod-security.kubernetes.io/enforce=privileged" in notes

    def is_admitted(workload):
        spec = workload["spec"]["template"]["spec"]
        for claim in workload["spec"].get("volumeClaimTemplates", []):
            spec["volumes"].append(
                {"name": claim["metadata"]["name"], "persistentVolumeClaim": {"claimName": "c"}}
            )
        pod = {"metadata": {"name": "one"}, "spec": spec}
        try:
            return api.call("POST", f"/api/v1/namespaces/{level}/pods?dryRun=All", pod)
        except urllib.error.HTTPError as refusal:
            assert "violates PodSecurity" in json.load(refusal)["message"]
            return None

    lists = (
        api.call("GET", f"/apis/apps/v1/namespaces/{level}/{kind}") for kind in ("daemonsets", "statefulsets")
    )
    names = [item["metadata"]["name"] for found in lists for item in found["items"] if is_admitted(item)]
    assert names == [f"fabricscope-prod-{component}" for component in admitted]

"""Jobs from the pods of a real kube-apiserver."""

import json
import signal
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

from kubernetes.apiserver import READER, ApiServer
from rig import Collector, fabricscope, wait_for
from rig.simulator import Simulator

PODS, RBAC = "/api/v1/namespaces/default/pods", "rbac.authorization.k8s.io"
PLAIN = {"batch.kubernetes.io/job-name": "plain"}
LEADERS = {"leaderworkerset.sigs.k8s.io/name": "serve", "leaderworkerset.sigs.k8s.io/group-index": "2"}
LABELS = {
    "flow": {"training.kubeflow.org/job-name": "flow"},
    "llama": {"jobset.sigs.k8s.io/jobset-name": "llama", **PLAIN},
    "lava": {"volcano.sh/job-name": "lava"},
    "serve-2": LEADERS,
    "plain": PLAIN,
}
STORM = ["--scenario", "stuck_nic", "--hosts", 8, "--hosts-per-leaf", 4, "--seed", 1, "--fault-length", "1h"]


def stamp(seconds_ago=0):
    return (datetime.now(UTC) - timedelta(seconds=seconds_ago)).strftime("%Y-%m-%dT%H:%M:%SZ")


def start_pod(api, name, node, labels, gpus=8):
    limits = {"nvidia.com/gpu": gpus} if gpus else {}
    spec = {
        "nodeName": node,
        "containers": [{"name": "main", "image": "none", "resources": {"limits": limits}}],
    }
    api.call("POST", PODS, {"metadata": {"name": name, "labels": labels}, "spec": spec})
    api.call("PATCH", f"{PODS}/{name}/status", {"status": {"phase": "Running", "startTime": stamp(5)}})


def allow_reading(api):
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}]
    api.call("POST", f"/apis/{RBAC}/v1/clusterroles", {"metadata": {"name": "pods"}, "rules": rules})
    binding = {"roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "pods"}}
    binding |= {"metadata": {"name": "pods"}, "subjects": [{"kind": "User", "name": "reader"}]}
    api.call("POST", f"/apis/{RBAC}/v1/clusterrolebindings", binding)


def test_pods_become_jobs_that_incidents_name_and_the_recording_keeps(tmp_path):
    api = ApiServer(tmp_path)
    (tmp_path / "token").write_text(READER)
    (tmp_path / "c.toml").write_text(
        f'[kubernetes]\nurl = "{api.url}"\ntoken_file = "token"\ntls.ca_file = "{api.ca_file}"\n'
    )
    with ExitStack() as stack:
        stack.enter_context(api.start_etcd())
        server = stack.enter_context(api.start())
        for name, labels in LABELS.items():
            start_pod(api, name, "gpu001", labels)
        # More than one page of pods that are no job's.
        for number in range(500):
            spec = {"containers": [{"name": "main", "image": "none"}]}
            api.call("POST", PODS, {"metadata": {"name": f"daemon-{number}"}, "spec": spec})
        start_pod(api, "web", "gpu001", {}, gpus=0)
        fabric = stack.enter_context(Simulator(*STORM))
        run = [
            "--config",
            tmp_path / "c.toml",
            "--inventory",
            fabric.inventory,
            "--data-dir",
            tmp_path / "data",
        ]
        collector = stack.enter_context(Collector("run", *run))

        def jobs():
            return {job["name"]: job for job in json.loads(collector.get("/api/v1/jobs"))}

        assert "403 Forbidden" in collector.wait_for_log("kubernetes: ")
        allow_reading(api)
        wait_for("the listed jobs", lambda: jobs().keys() == LABELS.keys())

        for number in range(2, 9):
            start_pod(api, f"llama-{number}", f"gpu00{number}", LABELS["llama"])
        wait_for("the watched pods", lambda: jobs()["llama"]["hosts"] == "gpu[001-008]")
        named = {"id": "default/llama", "name": "llama", "user": "default", "hosts": 8, "gpus": 64}
        wait_for("the job's name", lambda: collector.wait_for_incident("pause_storm")["jobs"][:1] == [named])
        root = collector.wait_for_incident("pause_storm")["root"]

        ended = {"terminated": {"exitCode": 1, "finishedAt": (end := stamp())}}
        container = {"name": "main", "image": "none", "imageID": "", "ready": False, "restartCount": 0}
        failed = {"phase": "Failed", "containerStatuses": [container | {"state": ended}]}
        api.call("PATCH", f"{PODS}/flow/status", {"status": failed})
        api.call("DELETE", f"{PODS}/lava?gracePeriodSeconds=0")
        wait_for(
            "two ends", lambda: (jobs()["flow"]["state"], jobs()["lava"]["state"]) == ("failed", "deleted")
        )
        assert jobs()["flow"]["ended_at"] == end

        server.stop(signal.SIGKILL)
        stack.enter_context(api.start())
        start_pod(api, "notebook", "gpu002", {}, gpus=1)
        wait_for("a pod after the server's restart", lambda: "notebook" in jobs())
        assert (jobs()["llama"]["state"], jobs()["flow"]["ended_at"]) == ("running", end)

    verdict = fabricscope("why", tmp_path / "data", "--job", "llama", status=3).stdout
    assert f"The likeliest cause is at {root['device']} {root['port']}." in verdict

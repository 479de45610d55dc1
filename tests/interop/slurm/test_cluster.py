"""Jobs, verdicts and the hooks, with a real Slurm beside a served simulation."""

import json
import os
import subprocess
from contextlib import ExitStack

import pytest

from host.machine import ip, veth_namespace
from rig import Collector, fabricscope, free_port, repository, wait_for
from rig.paging import Receiver
from rig.simulator import Simulator
from slurm.cluster import cluster

NODES = [f"gpu{number:03}" for number in range(1, 9)]
SHAPE = ["--hosts", 8, "--hosts-per-leaf", 4, "--spines", 2, "--seed", 1]
STORM = ["--scenario", "stuck_nic", *SHAPE, "--fault-start", "15s", "--fault-length", "45s"]
NAME = "<b>70B</b> a|b"
YES, CANNOT_TELL = 3, 4


@pytest.fixture(scope="module")
def started():
    with veth_namespace():
        # Slurm resolves no name on a machine that has only loopback.
        ip("address add 192.0.2.1/24 dev va")
        with cluster(NODES) as slurm:
            yield slurm


@pytest.fixture
def slurm(started):
    yield started
    (started.folder / "hooks.env").unlink(missing_ok=True)
    started.clear()
    for node in started.reasons():
        started.run("scontrol", "update", f"NodeName={node}", "State=RESUME")


def settings(slurm, way):
    rest = f'url = "{slurm.url}"\nuser = "root"\ntoken_file = "{slurm.token_file}"\n'
    return f'[slurm]\ninterval = "1s"\n{rest if way == "slurmrestd" else ""}'


def runs(collector, job=None):
    every = json.loads(collector.get("/api/v1/jobs"))
    return sorted((run for run in every if job in (None, run["id"])), key=lambda run: run["started_at"])


def node_check(slurm, node):
    env = {"FABRICSCOPE_HOOK_SETTINGS": str(slurm.folder / "hooks.env"), "NODE_NAME": node}
    hook = repository() / "deploy/hooks/node-problem-check"
    done = subprocess.run([hook], env=os.environ | env, capture_output=True, text=True)
    return done.returncode, done.stdout.strip()


def test_a_stuck_nic_is_named_for_its_job_and_only_its_host_is_drained_and_resumed(slurm, tmp_path):
    fabricscope("sim", *STORM, "--output", tmp_path / "labels")
    root = json.loads((tmp_path / "labels/truth.json").read_text())["incidents"][0]["root"]
    stuck, (victim, retired, *others) = root["device"], [node for node in NODES if node != root["device"]]
    job = slurm.submit("--job-name", NAME, "--nodelist", ",".join([stuck, victim, *others]), "--gres=gpu:1")
    wait_for("the job", lambda: slurm.run("squeue", "-h", "-o", "%T") == "RUNNING")
    slurm.run("scontrol", "update", f"NodeName={retired}", "State=DRAIN", "Reason=bad fan")

    with ExitStack() as stack:
        pager, fabric = stack.enter_context(Receiver()), stack.enter_context(Simulator(*STORM))
        notify = f'notify = [{{ type = "webhook", url = "{pager.url}" }}]\n'
        (tmp_path / "c.toml").write_text(notify + settings(slurm, "slurmrestd"))
        run = [
            "--config",
            tmp_path / "c.toml",
            "--inventory",
            fabric.inventory,
            "--data-dir",
            tmp_path / "data",
        ]
        collector = stack.enter_context(Collector("run", *run))
        slurm.set_hooks(collector.url, act="no")

        page = wait_for(
            "a page", lambda: [p for p in pager.accepted if p["labels"]["kind"] == "pause_storm"]
        )[0]
        assert page["details"]["jobs"] == f"{job} {NAME} (nobody, 7 GPUs)"
        verdict = json.loads(
            fabricscope("why", "--url", collector.url, "--job", job, "--json", status=YES).stdout
        )
        assert (verdict["causes"][0]["device"], verdict["causes"][0]["port"]) == (stuck, root["port"])
        assert f'fabricscope_job_host_info{{job_id="{job}",device="{stuck}"}}' in collector.get("/metrics")

        wait_for(
            "a dry run", lambda: f"dry run: scontrol update NodeName={stuck} State=DRAIN" in slurm.hook_log()
        )
        assert slurm.reasons() == {retired: "bad fan"}
        assert node_check(slurm, stuck)[0] == 2

        slurm.set_hooks(collector.url, act="yes")
        status, message = node_check(slurm, stuck)
        assert (status, message[:11], node_check(slurm, victim)[0]) == (1, "pause_storm", 0)
        reasons = wait_for("the drain", lambda: (now := slurm.reasons()).get(stuck) and now)
        assert reasons.keys() == {stuck, retired}
        assert reasons[stuck].startswith("fabricscope: pause_storm (stuck_nic) on eth0, cabled to leaf")

        slurm.run("scancel", job)
        report = slurm.work / f"fabricscope-{job}.txt"
        wait_for("the epilog's verdict", lambda: report.read_text().startswith("Yes: the network hurt job"))
        slurm.clear()
        assert (report.owner(), report.read_text().count("Yes: ")) == ("nobody", 1)

        wait_for("the node to be resumed", lambda: slurm.reasons() == {retired: "bad fan"}, 240)
        assert collector.wait_for_incident("pause_storm")["state"] == "resolved"

    after = fabricscope("why", tmp_path / "data", "--job", job, status=YES).stdout
    assert (
        f"The likeliest cause is at {stuck} {root['port']}." in after
        and f"job {job} ended: cancelled" in after
    )


def test_the_hooks_do_nothing_when_the_collector_cannot_be_reached(slurm):
    slurm.set_hooks(f"http://127.0.0.1:{free_port()}", act="yes")
    slurm.run("scontrol", "update", "NodeName=gpu002", "State=DRAIN", "Reason=fabricscope: link_flap")
    job = slurm.submit("--nodelist", "gpu001")
    wait_for("the job", lambda: slurm.run("squeue", "-h", "-o", "%T") == "RUNNING")
    slurm.clear()
    slurm.run("env", "SLURMD_NODENAME=gpu002", slurm.folder / "slurm-health-check")
    assert slurm.reasons() == {"gpu002": "fabricscope: link_flap"}
    assert not (slurm.work / f"fabricscope-{job}.txt").exists()
    assert node_check(slurm, "gpu001") == (2, "fabricscope gave no answer")


@pytest.fixture(params=["slurmrestd", "commands"])
def follow(request, slurm, tmp_path):
    """Starts a collector that follows the cluster. Each has the same data folder."""
    (tmp_path / "c.toml").write_text(settings(slurm, request.param))
    run = ["run", "--config", tmp_path / "c.toml", "--data-dir", tmp_path / "data"]
    return lambda: Collector(*run, env=slurm.env)


def test_arrays_parts_and_requeues_are_followed(slurm, follow):
    with follow() as collector:
        array = slurm.submit(
            "--array=0-1", "--gres=gpu:1", "--job-name", "x\n9|9|root|RUNNING|1|N/A|gpu008||y"
        )
        parts = slurm.submit("-N1", ":", "-N2")
        requeued = slurm.submit("--requeue")
        wanted = {f"{array}_0", f"{array}_1", f"{parts}+0", f"{parts}+1", requeued}

        def running():
            return {run["id"]: run for run in runs(collector) if run["ended_at"] is None}

        found = wait_for("the jobs", lambda: (now := running()).keys() == wanted and now)
        assert (found[f"{array}_1"]["gpus"], found[f"{array}_1"]["user"]) == (1, "nobody")

        # Slurm's own delay keeps the two starts apart, on a clock of whole seconds.
        slurm.run("scontrol", "requeue", requeued)
        first, second = wait_for("two runs", lambda: len(both := runs(collector, requeued)) == 2 and both)
        assert first["ended_at"] is not None and second["ended_at"] is None


def test_a_run_that_the_controller_has_forgotten_comes_from_the_accounting(slurm, follow):
    job = slurm.submit("--requeue", "--gres=gpu:1")
    wait_for("the job", lambda: "RUNNING" in slurm.run("sacct", "-aXnj", job))
    slurm.run("scontrol", "requeuehold", job)
    wait_for("the accounting", lambda: "REQUEUED" in slurm.run("sacct", "-aXDnj", job))
    with follow() as collector:
        [run] = wait_for("the run", lambda: runs(collector, job))
        assert (run["state"], run["gpus"], run["user"]) == ("requeued", 1, "nobody")


def test_each_tools_own_list_is_read(slurm, tmp_path):
    job = slurm.submit("--job-name", NAME, "--nodelist", "gpu[001-002]")
    wait_for("the job", lambda: "RUNNING" in slurm.run("sacct", "-aXnj", job))
    (tmp_path / "empty.csv").write_text("time,device,port,signal,index,value\n4000000000,x,1,rx_bytes,,1\n")
    for command in (["sacct", "-aP", "-o", "ALL"], ["sacct", "-a", "--json"], ["squeue", "--json"]):
        (tmp_path / "jobs").write_text(slurm.run(*command))
        why = ["why", tmp_path / "empty.csv", "--jobs", tmp_path / "jobs", "--job", job, "--json"]
        found = json.loads(fabricscope(*why, status=CANNOT_TELL).stdout)["job"]
        assert (found["name"], found["hosts"], found["ended_at"]) == (NAME, "gpu[001-002]", None), command


def test_a_scheduler_that_is_down_or_refuses_costs_only_the_job_names(slurm, tmp_path):
    (tmp_path / "token").write_text("not.a.token")
    for url, cause in ((f"http://127.0.0.1:{free_port()}", "connection refused"), (slurm.url, "HTTP ")):
        (tmp_path / "c.toml").write_text(f'[slurm]\nurl = "{url}"\nuser = "root"\ntoken_file = "token"\n')
        with Collector("run", "--config", tmp_path / "c.toml") as collector:
            assert cause in collector.wait_for_log("slurm: ")
            wait_for("readiness", lambda: collector.get("/readyz"))
            assert 'fabricscope_output_up{output="slurm"} 0' in collector.get("/metrics")

"""The hooks, outside their schedulers."""

import os
import subprocess
import time

from rig import Collector, binary, repository


def test_the_epilog_gets_a_verdict_on_thousands_of_spelled_out_hosts(tmp_path):
    hosts = [f"gpu-node{number:04}" for number in range(1, 8001)]
    with Collector("run") as collector:
        settings = f"FABRICSCOPE_URL={collector.url}\nPATH={binary().parent}:{os.environ['PATH']}\n"
        (tmp_path / "hooks.env").write_text(settings)
        env = {
            "FABRICSCOPE_HOOK_SETTINGS": str(tmp_path / "hooks.env"),
            "SLURMD_NODENAME": hosts[0],
            "SLURM_JOB_ID": "7",
            "SLURM_JOB_NODELIST": ",".join(hosts),
            "SLURM_JOB_START_TIME": str(int(time.time()) - 60),
            "SLURM_JOB_WORK_DIR": str(tmp_path),
        }
        epilog = repository() / "deploy/hooks/slurm-epilog"
        done = subprocess.run([epilog], env=env, capture_output=True, text=True, check=True)
    assert "fabricscope-7.txt: Cannot tell" in done.stderr

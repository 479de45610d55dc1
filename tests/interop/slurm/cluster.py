"""A real Slurm from Debian, with accounting and slurmrestd. Start it in a network namespace of its own."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rig import Process, binary, repository, wait_for, wait_for_port

CONTROLLER, ACCOUNTING, REST, DATABASE, FIRST_NODE = 6817, 6819, 6820, 3306, 17001
NOBODY = ["setpriv", "--reuid", "nobody", "--regid", "nogroup", "--clear-groups"]


class Cluster:
    """`folder` is open to all, since jobs and slurmrestd run as nobody."""

    def __init__(self, folder: Path, nodes: Sequence[str]) -> None:
        self.folder, self.nodes, self.url = folder, nodes, f"http://127.0.0.1:{REST}"
        self.env = {"SLURM_CONF": str(folder / "slurm.conf")}
        self.work, self.token_file = folder / "work", folder / "token"
        self.work.mkdir()
        self.work.chmod(0o777)

    def run(self, *command: object) -> str:
        words, env = [str(word) for word in command], os.environ | self.env
        done = subprocess.run(words, env=env, cwd=self.work, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, f"{words}: {done.stderr}"
        return done.stdout.strip()

    def submit(self, *flags: object) -> str:
        return self.run(*NOBODY, "sbatch", "--parsable", "--output=/dev/null", *flags, "--wrap", "sleep 900")

    def reasons(self) -> dict[str, str]:
        """Each drained node's reason."""
        rows = (line.split(" ", 2) for line in self.run("sinfo", "-hN", "-o", "%N %T %E").splitlines())
        return {node: reason for node, state, reason in rows if state.startswith("drain")}

    def set_hooks(self, url: str, act: str) -> None:
        path = f"PATH={binary().parent}:$PATH\nSLURM_CONF={self.env['SLURM_CONF']}\n"
        (self.folder / "new.env").write_text(f"{path}FABRICSCOPE_URL={url}\nFABRICSCOPE_ACT={act}\n")
        (self.folder / "new.env").rename(self.folder / "hooks.env")

    def hook_log(self) -> str:
        return (self.folder / "hooks.log").read_text()

    def _hook(self, name: str) -> Path:
        """Slurm gives a hook no environment, so this one names the settings and keeps what is logged."""
        wrapper, hook = self.folder / name, repository() / "deploy/hooks" / name
        settings = f"FABRICSCOPE_HOOK_SETTINGS={self.folder}/hooks.env"
        wrapper.write_text(f"#!/bin/sh\n{settings} exec {hook} 2>>{self.folder}/hooks.log\n")
        wrapper.chmod(0o755)
        return wrapper

    def _configure(self) -> None:
        folder, host = self.folder, socket.gethostname().split(".")[0]
        auth = f"AuthInfo=socket={folder}/munge,cred_expire=10\n"
        auth += f"AuthAltTypes=auth/jwt\nAuthAltParameters=jwt_key={folder}/jwt\n"
        nodes = (
            f"NodeName={name} NodeHostname={host} NodeAddr=127.0.0.1 Port={port} CPUs=1 Gres=gpu:1\n"
            for port, name in enumerate(self.nodes, FIRST_NODE)
        )
        files = {
            "slurm.conf": f"""{auth}{"".join(nodes)}
                ClusterName=lab
                SlurmctldHost={host}(127.0.0.1)
                SlurmUser=root
                StateSaveLocation={folder}/state
                SlurmdSpoolDir={folder}/spool-%n
                SlurmctldPidFile={folder}/slurmctld.pid
                SlurmdPidFile={folder}/slurmd-%n.pid
                ProctrackType=proctrack/linuxproc
                TaskPlugin=task/none
                SelectType=select/cons_tres
                SlurmdParameters=config_overrides
                SchedulerParameters=sched_interval=1,requeue_delay=1
                GresTypes=gpu
                AccountingStorageType=accounting_storage/slurmdbd
                AccountingStorageHost=127.0.0.1
                AccountingStoragePass={folder}/munge
                AccountingStorageTRES=gres/gpu
                HealthCheckInterval=2
                HealthCheckProgram={self._hook("slurm-health-check")}
                Epilog={self._hook("slurm-epilog")}
                PartitionName=all Nodes=ALL Default=YES State=UP
            """,
            "slurmdbd.conf": f"""{auth}
                DbdHost=localhost
                DbdAddr=127.0.0.1
                SlurmUser=root
                PidFile={folder}/slurmdbd.pid
                StorageType=accounting_storage/mysql
                StorageHost=127.0.0.1
                StorageUser=root
            """,
            "gres.conf": "Name=gpu File=/dev/null\n",
            "hooks.log": "",
            "jwt": os.urandom(16).hex(),
            "munge.key": os.urandom(32).hex(),
        }
        for name, text in files.items():
            (folder / name).write_text("\n".join(line.strip() for line in text.splitlines()))
            (folder / name).chmod(0o644 if name in ("slurm.conf", "gres.conf") else 0o600)

    def _start(self, stack: ExitStack) -> None:
        def start(*command: object, port: int = 0, **env: str) -> None:
            stack.enter_context(Process(command, self.env | env))
            if port:
                wait_for_port(port)

        folder = self.folder
        munge = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={folder}/munge", *munge)
        wait_for("munge", (folder / "munge").exists)
        database = ["--no-defaults", "--user=root", f"--datadir={folder}/database"]
        self.run("mariadb-install-db", *database, "--skip-test-db")
        start("mariadbd", *database, f"--socket={folder}/sql", "--skip-grant-tables", port=DATABASE)
        start("slurmdbd", "-D", port=ACCOUNTING)
        # Without an association, the accounting's JSON names no user.
        for entity in ("cluster lab", "account training", "user nobody account=training"):
            self.run("sacctmgr", "--immediate", "add", *entity.split())
        start("slurmctld", "-D", port=CONTROLLER)
        for port, node in enumerate(self.nodes, FIRST_NODE):
            start("slurmd", "-D", "-N", node, port=port)
        unconfined = "disable_unshare_sysv,disable_unshare_files"
        rest = ["slurmrestd", "-a", "rest_auth/jwt", f"127.0.0.1:{REST}"]
        start(*NOBODY, *rest, port=REST, SLURM_JWT="daemon", SLURMRESTD_SECURITY=unconfined)
        wait_for("the nodes", lambda: self.run("sinfo", "-h", "-o", "%T") == "idle")
        self.token_file.write_text(self.run("scontrol", "token", "lifespan=3600"))

    def clear(self) -> None:
        """Ends every job, so that none outlives its node's daemon."""
        self.run("scancel", "--user=nobody")
        wait_for("an empty queue", lambda: self.run("squeue", "-h") == "")


@contextmanager
def cluster(nodes: Sequence[str]) -> Iterator[Cluster]:
    with ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="fabricscope-slurm-"))
        stack.callback(shutil.rmtree, folder)
        folder.chmod(0o755)
        slurm = Cluster(folder, nodes)
        slurm._configure()
        slurm._start(stack)
        stack.callback(slurm.clear)
        yield slurm

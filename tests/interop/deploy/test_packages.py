"""The tarball, the .deb and the systemd units, unpacked outside the checkout."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from rig import Collector, binary, fabricscope, repository, wait_for

UNITS = ["fabricscope.service", "fabricscope-agent.service"]
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []


def run(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def folder():
    """Holds both packages, the .deb's files under `root` and the tarball's under `local`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        run("strip", binary(), "-o", folder / "stripped")
        packaged = run(repository() / "deploy/package", "--binary", "stripped", "--output", ".", cwd=folder)
        tarball, deb = packaged.split()
        run("dpkg-deb", "--raw-extract", deb, "root", cwd=folder)
        (folder / "local").mkdir()
        run("tar", "-xzf", tarball, "--strip-components=1", "-C", "local", cwd=folder)
        yield folder


def test_the_scripts_pass_shellcheck():
    deploy = repository() / "deploy"
    assert run("shellcheck", deploy / "package", *deploy.glob("debian/*")) == ""


def test_both_packages_hold_the_same_files(folder):
    def names(prefix):
        return sorted(path.name for path in prefix.rglob("*") if path.is_file())

    assert names(folder / "local") == names(folder / "root/usr")
    assert {*UNITS, "overview.json", "collector.yml", "install.md"} <= set(names(folder / "local"))
    assert not list(folder.rglob("*.py"))


def test_an_ordinary_user_runs_the_demo_and_replays_it(folder, monkeypatch):
    monkeypatch.setenv("FABRICSCOPE_BIN", str(folder / "root/usr/bin/fabricscope"))
    home = folder / "home"
    home.mkdir()
    home.chmod(0o777)
    with Collector("demo", "--data-dir", "data", prefix=["env", "-C", home, *NOBODY]) as demo:
        expected = {demo.wait_for_incident(kind)["id"] for kind in ("pause_storm", "link_flap")}
        # The first screen lists an incident once it is above `info`.
        wait_for(
            "both on the first screen", lambda: all(f"/incidents/{i}" in demo.get("/") for i in expected)
        )
        assert demo.stop() == 0
    replay = subprocess.run([*NOBODY, binary(), "replay", "--json", "data"], cwd=home, capture_output=True)
    assert expected <= {json.loads(line)["id"] for line in replay.stdout.splitlines()}, replay.stderr


def test_completions_and_man_pages_cover_the_commands(folder):
    share = folder / "root/usr/share"
    script = share / "bash-completion/completions/fabricscope"
    typed = "COMP_WORDS=(fabricscope run --inv); COMP_CWORD=2; _fabricscope fabricscope --inv run"
    assert run("bash", "-c", f'. {script}; {typed}; echo "$COMPREPLY"') == "--inventory\n"
    assert "replay" in run("man", "-l", share / "man/man1/fabricscope.1.gz")
    assert "--listen" in run("man", "-l", share / "man/man1/fabricscope-run.1.gz")


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("drop_in", [None, "optics", "infiniband", "traps"])
def test_systemd_accepts_a_unit_and_finds_it_hardened(folder, tmp_path, unit, drop_in):
    usr = folder / "root/usr"
    # systemd looks for the program on the machine itself, where it is not installed.
    text = (usr / "lib/systemd/system" / unit).read_text()
    (tmp_path / unit).write_text(re.sub(r"(?m)^(Exec\w+=)fabricscope", rf"\1{usr}/bin/fabricscope", text))
    if drop_in:
        (tmp_path / f"{unit}.d").mkdir()
        shutil.copy(usr / f"share/fabricscope/examples/{drop_in}.conf", tmp_path / f"{unit}.d")
    env = {**os.environ, "MANPATH": str(usr / "share/man")}
    assert run("systemd-analyze", "verify", tmp_path / unit, env=env) == ""
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", tmp_path / unit)


@pytest.mark.parametrize("unit", UNITS)
def test_a_units_command_starts_and_reloads(folder, unit):
    root = folder / "root"
    line = re.search(r"ExecStart=fabricscope (.*)", (root / "usr/lib/systemd/system" / unit).read_text())[1]
    args = line.replace("/etc/", f"{root}/etc/").replace("${STATE_DIRECTORY}", "state").split()
    with Collector(*args) as service:
        service.child.send_signal(signal.SIGHUP)
        wait_for("the reload", lambda: "reloaded" in service.log)


def test_the_commented_settings_work_too(folder, tmp_path):
    text = (folder / "root/etc/fabricscope/fabricscope.toml").read_text()
    (tmp_path / "all.toml").write_text(re.sub(r"(?m)^# (\[|[\w.]+ = )", r"\1", text))
    files = {
        "token": "t",
        "password": "p",
        "links.csv": "device,port,peer_device,peer_port\na,1,b,1\n",
        "inventory.csv": "address\ngnmi://leaf02.example.net:6030\n",
        "ca.pem": Path("/etc/ssl/certs/ca-certificates.crt").read_text(),
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert fabricscope("check", "--config", tmp_path / "all.toml").stdout.startswith("ok: 2 targets")

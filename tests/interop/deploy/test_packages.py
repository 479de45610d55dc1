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

from rig import Collector, SmallAgent, agent_binary, binary, fabricscope, repository, wait_for

UNITS = ["fabricscope.service", "fabricscope-agent.service"]
SMALL_UNIT = "fabricscope-small-agent.service"
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []


def run(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def unpacked(program, *flags):
    """Yields a folder with both packages, the .deb's files under `root` and the tarball's under `local`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        run("strip", program, "-o", folder / "stripped")
        package = [repository() / "deploy/package", *flags]
        tarball, deb = run(*package, "--binary", "stripped", "--output", ".", cwd=folder).split()
        run("dpkg-deb", "--raw-extract", deb, "root", cwd=folder)
        (folder / "local").mkdir()
        run("tar", "-xzf", tarball, "--strip-components=1", "-C", "local", cwd=folder)
        yield folder


@pytest.fixture(scope="module")
def folder():
    yield from unpacked(binary())


@pytest.fixture(scope="module")
def small():
    yield from unpacked(agent_binary(), "--agent")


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
    check_unit(folder / "root/usr", tmp_path, unit, drop_in)


@pytest.mark.parametrize("drop_in", [None, "optics"])
def test_systemd_accepts_the_small_agents_unit_and_finds_it_hardened(small, tmp_path, drop_in):
    check_unit(small / "root/usr", tmp_path, SMALL_UNIT, drop_in)


def check_unit(usr, tmp_path, unit, drop_in):
    # systemd looks for the program on the machine itself, where it is not installed.
    text = (usr / "lib/systemd/system" / unit).read_text()
    (tmp_path / unit).write_text(re.sub(r"(?m)^(Exec\w+=)fabricscope", rf"\1{usr}/bin/fabricscope", text))
    if drop_in:
        (tmp_path / f"{unit}.d").mkdir()
        shutil.copy(next(usr.glob(f"share/*/examples/{drop_in}.conf")), tmp_path / f"{unit}.d")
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


def test_the_small_agents_unit_starts_and_reloads_as_an_ordinary_user(small, monkeypatch):
    root = small / "root"
    monkeypatch.setenv("FABRICSCOPE_AGENT_BIN", str(root / "usr/bin/fabricscope-agent"))
    unit = (root / "usr/lib/systemd/system" / SMALL_UNIT).read_text().replace("/etc/", f"{root}/etc/")
    start, check = (line.split() for line in re.findall(r"(?m)^Exec\w+=fabricscope-agent (.*)", unit))
    assert run(*NOBODY, agent_binary(), *check) == "ok\n"
    with SmallAgent(*start, prefix=NOBODY) as service:
        wait_for("readiness", lambda: service.get("/readyz"))
        service.child.send_signal(signal.SIGHUP)
        wait_for("the reload", lambda: "reloaded" in service.log)
        assert service.stop() == 0


def test_the_small_agents_package_fits_beside_the_full_one(folder, small):
    def files(root):
        return {path.relative_to(root) for path in root.glob("[eu]*/**/*") if path.is_file()}

    assert Path("usr/bin/fabricscope-agent") in files(small / "root")
    assert not files(folder / "root") & files(small / "root")
    for package, name, units in [(folder, "fabricscope", UNITS), (small, "fabricscope-agent", [SMALL_UNIT])]:
        postinst, prerm = ((package / "root/DEBIAN" / it).read_text() for it in ("postinst", "prerm"))
        assert f"systemd-sysusers {name}.conf" in postinst
        assert (package / f"root/usr/lib/sysusers.d/{name}.conf").is_file()
        for script in (postinst, prerm):
            assert sorted(re.findall(r"\S+\.service", script)) == sorted(units)


def test_the_wrong_binary_is_not_packaged(tmp_path):
    command = [repository() / "deploy/package", "--binary", agent_binary(), "--output", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "is fabricscope-agent, and this package needs fabricscope" in done.stderr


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


@pytest.mark.parametrize("example", ["examples/agent.toml", "agent/small-agent.toml"])
def test_an_agents_commented_mesh_works(tmp_path, example):
    deploy, config = repository() / "deploy", tmp_path / "agent.toml"
    config.write_text(re.sub(r"(?m)^# (\[|\w+ = )", r"\1", (deploy / example).read_text()))
    shutil.copy(deploy / "examples/mesh.csv", tmp_path)
    assert "mesh: 6 NICs" in fabricscope("check", "--config", config).stdout

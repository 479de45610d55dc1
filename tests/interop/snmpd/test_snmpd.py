"""Net-SNMP's agent and trap sender."""

import re
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from rig import Collector, Process, fabricscope, free_port, probe, repository, wait_for

IF = ".1.3.6.1.2.1.2.2.1"
LINK_DOWN = ".1.3.6.1.6.3.1.1.5.3"
SECRETS = {"FABRICSCOPE_PASSWORD": "authpass123", "FABRICSCOPE_PRIVACY_PASSWORD": "privpass123"}
V2C = {"FABRICSCOPE_COMMUNITY": "labsecret"}
# The user, its algorithms as snmpd names them, and as the product does.
USERS = [
    ("default", "SHA-256 authpass123 AES privpass123", ""),
    ("old", "MD5 authpass123 AES privpass123", 'authentication = "md5"'),
    ("wide", "SHA authpass123 AES-256 privpass123", 'authentication = "sha1"\nprivacy = "aes256"'),
    ("cisco", "SHA authpass123 AES-256-C privpass123", 'authentication = "sha1"\nprivacy = "aes256-cisco"'),
    ("signed", "SHA-512 authpass123", 'authentication = "sha512"\nprivacy = "none"'),
]
# A port that exists on any machine, whatever its own interfaces are.
PORT = f"""
override {IF}.2.9000 octet_str Ethernet1
override {IF}.3.9000 integer 6
override -rw {IF}.8.9000 integer 1
override {IF}.13.9000 counter 77
"""


@contextmanager
def snmpd(folder, port, extra=PORT):
    users = "".join(f"createUser {user} {keys}\nrouser {user} auth\n" for user, keys, _ in USERS)
    config = folder / "agent.conf"
    config.write_text(
        f"agentaddress udp:127.0.0.1:{port}\nsysName leaf01.dc1.example\n"
        f"rocommunity labsecret 127.0.0.1\nrwcommunity writer 127.0.0.1\n{users}{extra}"
    )
    command = ["snmpd", "-f", "-Lo", "-r", "-C", "-I", "-smux", "-c", config]
    with Process(command, {"SNMP_PERSISTENT_DIR": str(folder / "state"), "MIBS": ""}) as agent:
        agent.wait_for_log("NET-SNMP version")
        yield f"snmp://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    with snmpd(tmp_path_factory.mktemp("snmpd"), free_port(udp=True)) as address:
        yield address


def net_snmp(tool, community, *args):
    command = [tool, "-m", "", "-v2c", "-c", community, "-t", "2", "-r", "0", *map(str, args)]
    return subprocess.run(command, capture_output=True).returncode


def metric(collector, name):
    found = re.search(rf"^{name}\S* (\S+)$", collector.get("/metrics"), re.MULTILINE)
    return found and float(found[1])


def port_metric(collector, name):
    return metric(collector, rf'{name}\S*port="Ethernet1"')


def test_v2c_reads_what_the_kernel_counts(target):
    def received():
        counters = Path("/sys/class/net").glob("*/statistics/rx_bytes")
        return {path.parts[-3]: int(path.read_text()) for path in counters}

    read = probe(target, env=V2C)
    after = received()
    assert (read.report["device"], read.report["platform"]) == ("leaf01", "standard")
    assert read.fact(None, "role") == "host"
    assert read.value("Ethernet1", "rx_discards") == 77
    assert read.value("lo", "link_up") is None
    for sample in read.samples:
        if sample["signal"] == "rx_bytes":
            assert sample["value"] <= after[sample["port"]]


@pytest.mark.parametrize(("user", "options"), [(user, options) for user, _, options in USERS])
def test_v3_reads_with_each_algorithm(target, tmp_path, user, options):
    config = tmp_path / "fabricscope.toml"
    config.write_text(f'[defaults]\nusername = "{user}"\n[defaults.snmp]\n{options}\n')
    assert probe("--config", config, target, env=SECRETS).value("Ethernet1", "rx_discards") == 77


@pytest.mark.parametrize(
    "env",
    [
        {"FABRICSCOPE_COMMUNITY": "wrongsecret"},
        {**SECRETS, "FABRICSCOPE_USERNAME": "nobody"},
        {**SECRETS, "FABRICSCOPE_USERNAME": "default", "FABRICSCOPE_PASSWORD": "wrongsecret"},
        {**SECRETS, "FABRICSCOPE_USERNAME": "default", "FABRICSCOPE_PRIVACY_PASSWORD": "wrongsecret"},
    ],
)
def test_wrong_credentials_are_named_and_not_printed(target, env):
    done = fabricscope("probe", "--timeout", "2s", target, env={**env, "FABRICSCOPE_LOG": "trace"}, status=1)
    assert "credentials refused" in done.stderr
    assert not re.search("wrongsecret|pass123", done.stdout + done.stderr)


def test_a_closed_port_and_a_silent_one_are_told_apart():
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"snmp://127.0.0.1:{silent.getsockname()[1]}"
        assert "timeout: " in fabricscope("probe", "--timeout", "1s", address, env=V2C, status=1).stderr
    assert "connection refused" in fabricscope("probe", address, env=V2C, status=1).stderr


def test_an_agent_with_only_a_loopback_says_so(tmp_path):
    view = f"view lo included .1.3.6.1.2.1.1\nview lo included {IF}.3.1\nrocommunity narrow 127.0.0.1 -V lo\n"
    with snmpd(tmp_path, free_port(udp=True), view) as address:
        read = probe(address, env={"FABRICSCOPE_COMMUNITY": "narrow"})
    assert read.samples == []
    assert "no Ethernet" in str(read.report["notes"])


def test_a_profile_file_adds_a_vendor_table(tmp_path):
    manual = (repository() / "docs/snmp.md").read_text()
    (tmp_path / "profiles/snmp").mkdir(parents=True)
    (tmp_path / "profiles/snmp/acme.toml").write_text(manual.split("/acme.toml\n")[1].split("```")[0])
    acme = "sysObjectID .1.3.6.1.4.1.32473.7\noverride .1.3.6.1.4.1.32473.1.1.3.9000.4 counter 12\n"
    with snmpd(tmp_path, free_port(udp=True), PORT + acme) as address:
        read = probe("--profiles", tmp_path / "profiles", address, env=V2C)
    assert (read.report["platform"], read.value("Ethernet1", "pfc_rx_frames", 3)) == ("acme", 12)


def test_v3_recovers_when_engine_boots_go_backwards(tmp_path):
    port = free_port(udp=True)
    env = {**SECRETS, "FABRICSCOPE_USERNAME": "default"}
    config = tmp_path / "fabricscope.toml"
    config.write_text('[defaults]\ntimeout = "1s"\n')
    for folder in ("first", "second"):
        (tmp_path / folder).mkdir()
    with Collector("run", "--config", config, f"snmp://127.0.0.1:{port}", env=env) as collector:
        with snmpd(tmp_path / "first", port, f"engineID clone\nengineBoots 40\n{PORT}"):
            wait_for("the first agent", lambda: port_metric(collector, "fabric_rx_discards_total") == 77)
        with snmpd(tmp_path / "second", port, f"engineID clone\n{PORT.replace('77', '5')}"):
            wait_for("the second agent", lambda: port_metric(collector, "fabric_rx_discards_total") == 5)


def test_traps_and_informs_count_flaps_and_prompt_a_poll(target, tmp_path):
    listen = f"127.0.0.1:{free_port(udp=True)}"
    (tmp_path / "communities").write_text("other\ntrapsecret\n")
    config = tmp_path / "fabricscope.toml"
    config.write_text(f'[traps]\nlisten = "{listen}"\ncommunity_file = "communities"\n')

    def link_down(tool, community, uptime):
        return net_snmp(tool, community, listen, uptime, LINK_DOWN, f"{IF}.1.9000", "i", 9000)

    with Collector("run", "--config", config, "--interval", "1h", target, env=V2C) as collector:
        wait_for("the first poll", lambda: port_metric(collector, "fabric_link_downs_total") == 0)
        assert link_down("snmpinform", "stranger", 100) != 0
        assert link_down("snmptrap", "trapsecret", 200) == 0
        assert net_snmp("snmpset", "writer", target.removeprefix("snmp://"), f"{IF}.8.9000", "i", 2) == 0
        for _ in range(2):
            assert link_down("snmpinform", "trapsecret", 300) == 0
        wait_for("the link to be down", lambda: port_metric(collector, "fabric_link_up") == 0)
        assert port_metric(collector, "fabric_link_downs_total") == 2

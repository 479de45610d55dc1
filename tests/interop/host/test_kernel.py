"""The host source on the running kernel, in a network namespace."""

import json
import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from host.machine import flap, ip, veth_namespace
from rig import Collector, SmallAgent, agent_binary, binary, probe, wait_for

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@pytest.fixture(autouse=True)
def namespace():
    with veth_namespace():
        yield


@pytest.fixture(params=["root", "nobody"])
def agent(request, monkeypatch):
    """`run` with no configuration."""
    with tempfile.TemporaryDirectory() as folder:
        options, prefix = [], []
        if request.param == "nobody":
            # The checkout may lie under a home folder that nobody else can enter.
            Path(folder).chmod(0o777)
            monkeypatch.setenv("FABRICSCOPE_BIN", shutil.copy(binary(), folder))
            options = ["--data-dir", Path(folder) / "data"]
            prefix = NOBODY
        with Collector("run", *options, prefix=prefix) as collector:
            wait_for("the first reading", lambda: "fabric_link_downs_total" in collector.get("/metrics"))
            yield collector


def ports_shown(collector):
    return set(re.findall(r'^fabric_link_up\{.*port="([^"]+)"', collector.get("/metrics"), re.M))


def test_five_flaps_shorter_than_the_interval_are_one_incident(agent):
    flap("vb", 5)
    root = agent.wait_for_incident("link_flap")["root"]
    assert {root["port"], root["peer"]["port"]} == {"va", "vb"}

    def read_at():
        return float(re.search(r"^fabricscope_device_read_time\S+ (\S+)", agent.get("/metrics"), re.M)[1])

    seen_at = read_at()
    wait_for("five more readings", lambda: read_at() > seen_at + 5)
    assert [incident["kind"] for incident in agent.incidents()] == ["link_flap"]


def test_a_collector_finds_flaps_through_a_small_agent_that_has_no_privilege(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        monkeypatch.setenv("FABRICSCOPE_AGENT_BIN", shutil.copy(agent_binary(), folder))
        with SmallAgent(prefix=NOBODY) as agent, Collector("run", f"{agent.url}/metrics") as centre:
            wait_for("the first reading", lambda: "fabric_link_downs_total" in centre.get("/metrics"))
            flap("vb", 5)
            root = centre.wait_for_incident("link_flap")["root"]
    assert {root["port"], root["peer"]["port"]} == {"va", "vb"}


def test_devices_that_appear_are_renamed_and_vanish_are_followed():
    with Collector("run", "--interval", "200ms") as agent:
        for command, ports in [
            ("link add name vc type veth peer name vd", {"va", "vb", "vc", "vd"}),
            ("link set dev vc name rail0", {"va", "vb", "rail0", "vd"}),
            ("link delete dev va", {"rail0", "vd"}),
        ]:
            ip(command)
            wait_for(f"the ports {ports}", lambda ports=ports: ports_shown(agent) == ports)


def test_counters_and_facts_equal_what_ip_and_ethtool_print(tmp_path):
    ip("link set dev va mtu 9000 alias rail0")
    ip("link add name br0 type bridge")
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
        raw.bind(("va", 0))
        for size in (64, 500, 1400):
            raw.send(b"\x02" * size)
    (tmp_path / "nic").mkdir()
    (tmp_path / "nic/veth.toml").write_text(
        'extends = "linux"\n[detect]\ndrivers = ["veth"]\n[ethtool]\npeer_ifindex = "symbol_errors"\n'
    )
    host = probe("host:", "--profiles", tmp_path)

    assert {sample["port"] for sample in host.samples} == {"va", "vb"}
    assert (host.report["platform"], host.report["counts"]["bad_values"]) == ("veth", 0)
    assert host.value("va", "tx_bytes") == 1964
    for link in json.loads(subprocess.check_output(["ip", "-s", "-j", "link", "show", "type", "veth"])):
        name = link["ifname"]
        for way in ("rx", "tx"):
            for own, theirs in (("bytes", "bytes"), ("packets", "packets"), ("discards", "dropped")):
                assert host.value(name, f"{way}_{own}") == link["stats64"][way][theirs]
        facts = [host.fact(name, key) for key in ("mac", "mtu", "description", "neighbor_port")]
        assert facts == [link["address"], str(link["mtu"]), link.get("ifalias"), link["link"]]
        listing = subprocess.check_output(["ethtool", "-S", name], text=True)
        assert f"peer_ifindex: {host.value(name, 'symbol_errors')}\n" in listing
        settings = subprocess.check_output(["ethtool", name], text=True)
        assert f"Speed: {host.value(name, 'speed_bps') / 1e6:.0f}Mb/s" in settings

"""Other people's clients read the simulator's servers."""

import subprocess

import pytest
from pygnmi.client import gNMIclient, gNMIException

from simulator.fabric import SNMP, Fabric

# pygnmi's reader thread raises when its own channel is closed.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")

HOSTS_A_LEAF = 4
LEAF_PORTS = HOSTS_A_LEAF + 3  # two uplinks and a spare
OCTETS = "/interfaces/interface/state/counters/in-octets"


def walk(program, address, *options):
    """Net-SNMP's walkers fail on an OID that does not increase."""
    command = [
        program,
        "-v2c",
        "-c",
        "public",
        "-m",
        "",
        "-On",
        *options,
        address.removeprefix("snmp://"),
        "1",
    ]
    lines = subprocess.run(
        command, capture_output=True, text=True, check=True, timeout=120
    ).stdout.splitlines()
    return dict(line.split(" = ", 1) for line in lines if " = " in line and "No more variables" not in line)


def column(rows, oid):
    return [value for name, value in rows.items() if name.startswith(f".{oid}.")]


@pytest.mark.parametrize("platform", SNMP)
def test_net_snmp_walks_every_platform(platform):
    with Fabric(f"{platform}:snmp") as fabric:
        [address] = fabric.addresses("leaf01")
        rows = walk("snmpbulkwalk", address, "-Cr40")
        assert list(walk("snmpwalk", address)) == list(rows)
    assert rows[".1.3.6.1.2.1.1.5.0"].startswith('STRING: "leaf01')
    assert column(rows, "1.3.6.1.2.1.2.2.1.3").count("INTEGER: 6") == LEAF_PORTS
    assert all(value.startswith("Counter64: ") for value in column(rows, "1.3.6.1.2.1.31.1.1.1.6"))
    neighbours = column(rows, "1.0.8802.1.1.2.1.4.1.1.9")
    assert neighbours[:HOSTS_A_LEAF] == [f'STRING: "gpu00{host + 1}"' for host in range(HOSTS_A_LEAF)]


def client(fabric):
    [address] = fabric.addresses("leaf01")
    host, port = address.removeprefix("gnmi+plain://").split(":")
    return gNMIclient(target=(host, port), insecure=True, grpc_options=[("grpc.enable_http_proxy", 0)])


@pytest.mark.parametrize(
    ("dialect", "encoding", "path", "first_port"),
    [
        ("arista-eos", "json", OCTETS, "Ethernet1"),
        ("cumulus", "proto", OCTETS, "swp1"),
        ("cisco-nxos", "json", OCTETS, "eth1/1"),
        ("junos", "proto", OCTETS, "et-0/0/0"),
        ("srlinux", "json_ietf", "/interface/statistics/in-octets", "ethernet-1/1"),
        ("openconfig", "proto", OCTETS, "Ethernet1"),
    ],
)
def test_pygnmi_streams_a_growing_counter(dialect, encoding, path, first_port):
    sample = {"path": path, "mode": "sample", "sample_interval": 1_000_000_000}
    with Fabric(dialect) as fabric, client(fabric) as switch:
        assert encoding in switch.capabilities()["supported_encodings"]
        stream = switch.subscribe2({"subscription": [sample], "mode": "stream", "encoding": encoding})
        values = []
        while len(set(values)) < 2:
            notification = stream.get_update(timeout=60)["update"]
            for update in notification["update"]:
                if f"[name={first_port}]" in f"{notification.get('prefix')}/{update['path']}":
                    values.append(int(update["val"]))
        stream.close()
    assert values == sorted(values)


def test_pygnmi_gets_a_sonic_table_by_its_database():
    with Fabric("sonic") as fabric, client(fabric) as switch:
        [notification] = switch.get(path=["/PORT_TABLE"], target="APPL_DB")["notification"]
        [update] = notification["update"]
        assert len(update["val"]) == LEAF_PORTS
        assert (update["val"]["Ethernet4"]["alias"], update["val"]["Ethernet4"]["oper_status"]) == (
            "etp2",
            "up",
        )
        with pytest.raises(gNMIException, match="database"):
            switch.get(path=["/PORT_TABLE"])


@pytest.mark.parametrize("mode", ["once", "poll"])
def test_pygnmi_reads_once_and_polls(mode):
    request = {"subscription": [{"path": "/system/state/hostname"}], "mode": mode, "encoding": "proto"}
    with Fabric("openconfig") as fabric, client(fabric) as switch:
        answers = switch.subscribe2(request)
        assert [update["val"] for update in answers.get_update(timeout=60)["update"]["update"]] == ["leaf01"]
        answers.close()

"""Every expected value of the corpus that maps to a signal or a fact, out of the real binary."""

import json
import re
from collections import Counter

import pytest

from gnmi import recordings as r
from gnmi.switch import Platform, Switch
from rig import probe, repository


@pytest.fixture(params=[False, True], ids=["as-subscribed", "careless"])
def read(request):
    def read(platform, *recordings, args=()):
        with Switch(platform, recordings, careless=request.param) as switch:
            found = probe(switch.address, "--timeout", "30s", *args)
        assert found.report["counts"]["bad_values"] == 0
        return found

    return read


def ports(found, signal):
    return {sample["port"] for sample in found.samples if sample["signal"] == signal}


def lane(found, port, index):
    signals = ["optic_rx_power_dbm", "optic_tx_power_dbm", "optic_bias_amperes"]
    return [found.value(port, signal, index) for signal in signals]


def test_eos_interfaces(read):
    capture = r.prototext("arista/interfaces-state.prototext")
    found = read(r.eos(), capture)
    assert (found.report["platform"], found.fact(None, "role")) == ("arista-eos", "switch")
    states = {
        update.path.elem[1].key["name"]: json.loads(update.val.json_ietf_val).get(
            "openconfig-interfaces:oper-status"
        )
        for update in capture.notifications[0].update
    }
    assert Counter(filter(None, states.values())) >= Counter(UP=57, DOWN=90, NOT_PRESENT=45)
    logical = ("Port-Channel", "Tunnel", "Vlan", "Loopback")
    expected = {name: int(state == "UP") for name, state in states.items() if not name.startswith(logical)}
    assert {port: found.value(port, "link_up") for port in ports(found, "link_up")} == expected
    assert found.value("Ethernet47", "link_downs") == 12
    assert found.value("Switch1/11/2", "rx_bytes") == 12650713330002
    assert (found.fact("Ethernet49/2", "module"), found.fact("Ethernet1", "mtu")) == ("Ethernet49", None)


def test_eos_optics_with_no_interfaces_to_join(read):
    names = ["arista/transceiver-lanes.prototext", "arista/transceiver-thresholds.prototext"]
    found = read(r.eos(), *map(r.prototext, names))
    assert sum(sample["signal"] == "optic_rx_power_dbm" for sample in found.samples) == 26
    assert lane(found, "Ethernet1", 1) == [-1.89, -2.39, pytest.approx(0.00619)]
    assert found.value("Ethernet49", "optic_rx_power_dbm", 4) == -1.34
    assert found.fact("Ethernet50", "rx_power_low_warning") == "-9.9012436628784"
    assert found.fact("Ethernet50", "rx_power_high_warning") == "0"
    assert found.fact("Ethernet51", "temperature_high_alarm") == "75"
    assert not [fact for fact in found.facts if fact["port"] == "Ethernet37"]


@pytest.mark.parametrize("order", [1, -1], ids=["optics-first", "interfaces-first"])
def test_eos_optics_join_their_breakout_ports(read, order):
    names = ["transceiver-lanes", "transceiver-thresholds", "interfaces-state"][::order]
    found = read(r.eos(), *(r.prototext(f"arista/{name}.prototext") for name in names))
    lanes = [(s["port"], s["index"]) for s in found.samples if s["signal"] == "optic_rx_power_dbm"]
    assert len(lanes) == 26
    assert {(f"Ethernet49/{number}", number) for number in (1, 2, 3, 4)} <= set(lanes)
    assert found.value("Ethernet49/4", "optic_rx_power_dbm", 4) == -1.34
    assert found.fact("Ethernet50/3", "rx_power_low_warning") == "-9.9012436628784"


def test_eos_optics_of_2021(read):
    found = read(r.eos(), r.gnmic("arista/transceiver-lanes-2021.gnmic.json"))
    assert (lane(found, "Ethernet49", 1), lane(found, "Ethernet50", 1)) == ([1.15, None, 0], [1.11, None, 0])


def test_eos_queue(read):
    found = read(r.eos(), r.prototext("arista/queue-counters.prototext"))
    assert found.value("Ethernet3/36/2", "queue_drops", 0) == 0


def test_eos_stream_of_single_values_with_old_stamps(read):
    stream = r.gnmic("arista/counters-stream.gnmic.txt")
    assert len(stream.notifications) == 974
    found = read(r.eos(), stream)
    assert (len(ports(found, "rx_bytes")), found.value("Ethernet51/1", "rx_bytes")) == (73, 27326605)


def test_nxos(read):
    names = ["interface-counters", "transceiver", "lldp-neighbors"]
    found = read(r.nxos(), *(r.decoded(f"nxos/{name}.json") for name in names))
    assert found.report["platform"] == "cisco-nxos"
    assert len(ports(found, "rx_bytes")) == 63, "66 interfaces, of which 3 are port channels"
    assert found.value("Ethernet1/36/4", "rx_bytes") == 2089821607965
    assert found.value("Ethernet1/36/4", "tx_bytes") == 602362016283
    facts = Counter(fact["key"] for fact in found.facts)
    assert (facts["module_serial"], facts["neighbor_port"], len(ports(found, "optic_rx_power_dbm"))) == (
        39,
        6,
        4,
    )
    assert [found.value(f"Ethernet1/36/{port}", "optic_rx_power_dbm", 1) for port in (2, 3)] == [8.95, -30]
    assert {found.fact(f"Ethernet1/20/{port}", "module_serial") for port in (1, 2, 3, 4)} == {"S2416458042"}
    assert found.fact("Ethernet1/36/4", "neighbor_port") == "Ethernet1/51"
    assert found.fact("Ethernet1/36/4", "neighbor_chassis_id") == "a4:10:b6:bc:04:7a"
    assert found.fact("Ethernet1/34", "neighbor_port") == "Ethernet1/34"


def test_junos_sensors(read):
    optics = r.protojson("junos/optics.json", sensor="/junos/system/linecard/optics")
    found = read(r.JUNOS, optics, r.protojson("junos/qmon-sw.json"))
    assert (found.report["platform"], found.value("et-0/0/0", "optic_temperature_celsius")) == (
        "junos",
        36.66,
    )
    assert [lane(found, "et-0/0/0", index)[0] for index in (1, 2, 3, 4)] == [-0.07, -0.07, 0.82, 1.53]
    assert found.fact("et-0/0/0", "rx_power_low_alarm") == "-13"
    assert {s["index"] for s in found.samples if s["signal"] == "queue_peak_bytes"} == set(range(10))
    assert found.value("xe-0/0/0:0", "queue_peak_bytes", 0) == 416


def test_sonic_virtual_paths(read):
    files = {"": "counters", "/Queues": "queues", "/Pfcwd": "pfcwd"}
    answers = {
        f"COUNTERS/Ethernet*{end}": r.load(f"sonic/{name}-all-ports.json") for end, name in files.items()
    }
    # The corpus has no port table for these files, so only one of the two aliases is given a port here.
    alias = r.database("APPL_DB", {"PORT_TABLE": {"Ethernet68": {"alias": "Ethernet68/1"}}})
    found = read(r.SONIC, r.database("COUNTERS_DB", answers), alias)
    assert (found.report["platform"], ports(found, "rx_bytes")) == ("sonic", {"Ethernet1/1", "Ethernet68"})
    assert [found.value(port, "pfc_rx_frames", 7) for port in ("Ethernet1/1", "Ethernet68")] == [1, 2]
    assert sum(sample["signal"] == "queue_drops" for sample in found.samples) == 4
    assert found.value("Ethernet68", "queue_peak_bytes", 1) == 64
    assert [found.value("Ethernet68", "pfc_watchdog_trips", queue) for queue in (3, 4)] == [0, 0]
    assert found.fact("Ethernet68", "pfc_watchdog_action") == "drop"
    assert found.fact("Ethernet68", "pfc_watchdog_seconds") == "0.2"


def test_sonic_port_table_and_two_readings(read):
    def reading(name):
        # The corpus has no name map for these ids.
        row = r.load(name)["COUNTERS:oid:0x1000000000002"]
        counters = r.database("COUNTERS_DB", {"COUNTERS/Ethernet*": {"etp0": row}})
        return read(r.SONIC, counters, r.tables("APPL_DB", "sonic/port-table.json"))

    first, second = reading("sonic/port-counters-t0.json"), reading("sonic/port-counters-t1.json")
    assert [first.value("Ethernet0", s) for s in ("pause_tx_frames", "rx_discards")] == [11314978553, 957]
    signals = ["pause_tx_frames", "rx_discards", "rx_bytes"]
    assert [second.value("Ethernet0", s) - first.value("Ethernet0", s) for s in signals] == [
        880894285,
        76,
        1472722,
    ]
    assert [first.value("Ethernet0", "fec_histogram_codewords", n) for n in (0, 15)] == [20113191987857, 0]
    assert [first.value("Ethernet0", s) for s in ("speed_bps", "link_up", "link_downs")] == [100e9, 1, 1]
    assert [first.fact(port, "alias") for port in ("Ethernet0", "Ethernet80")] == ["etp0", "etp20"]


def test_sonic_databases(read):
    config = r.load("sonic/config-db-qos.json")
    aliases = {key[5:]: row["alias"] for key, row in config.items() if key.startswith("PORT|")}
    found = read(
        r.SONIC,
        r.counters_db("sonic/counters-db.json", aliases),
        r.tables("STATE_DB", "sonic/state-db-transceivers.json"),
        r.tables("CONFIG_DB", "sonic/config-db-qos.json"),
    )
    signals = ["pfc_rx_frames", "pfc_tx_frames", "pfc_watchdog_trips", "ecn_marked_packets", "ingress_drops"]
    assert [found.value("Ethernet0", signal, 3) for signal in signals] == [203, 213, 1, 19, 803]
    assert found.value("Ethernet0", "optic_rx_power_dbm", 2) == -0.4871
    assert found.value("Ethernet0", "optic_tx_power_dbm", 1) is None
    assert found.value("Ethernet8", "optic_rx_power_dbm", 3) == -22.9243
    keys = ["rx_power_low_alarm", "module_serial", "alias", "pfc_priorities", "pfc_watchdog_seconds"]
    assert [found.fact("Ethernet0", key) for key in keys] == [
        "-13.5067",
        "MT1706FT02064",
        "etp1",
        "3,4",
        "0.6",
    ]
    assert (found.fact("Ethernet0", "ecn_enabled", 3), found.fact("Ethernet0", "ecn_enabled", 0)) == (
        "true",
        None,
    )
    assert found.value("Ethernet0", "trimmed_packets", 0) == 0


@pytest.mark.parametrize(
    "name",
    [
        "prefix-comes-and-goes",
        "empty-update-empty-delete",
        "ieeefloat32-in-json",
        "origin-twice-no-key",
        "colons-in-element",
        "delete-only",
    ],
)
def test_an_odd_message_neither_adds_a_port_nor_erases_one(name):
    recordings = [r.prototext("arista/queue-counters.prototext"), r.protojson(f"edge/{name}.json")]
    with Switch(r.STANDARD, recordings, careless=True) as switch:
        found = probe(switch.address, "--timeout", "30s")
    assert {sample["port"] for sample in found.samples} == {"Ethernet3/36/2"}
    assert (found.report["platform"], found.report["counts"]["bad_values"]) == ("openconfig", 0)


def test_the_manuals_profiles_work_as_written(read, tmp_path):
    manual = (repository() / "docs/gnmi.md").read_text()
    (tmp_path / "gnmi").mkdir()
    for name, profile in re.findall(r"(?s)```toml\n# profiles/(\S+)\n(.*?)```", manual):
        (tmp_path / name).write_text(profile)
    args = ["--profiles", tmp_path]
    lanz = read(r.eos(), r.gnmic("arista/lanz-stream.gnmic.txt"), args=args)
    assert lanz.value("Ethernet6", "queue_depth_bytes", 1) == 1998240 * 16
    huawei = read(
        Platform([("huawei-ifm", "")]), r.protojson("edge/empty-update-empty-delete.json"), args=args
    )
    assert (huawei.report["platform"], huawei.value("Eth-Trunk5.1234", "link_up")) == ("huawei", 0)

"""Walks of real switches, served by snmpsim. Expected values are from the corpus's snmp/SOURCES.md."""

import functools
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from rig import Process, corpus, free_port, probe

RX, TX, BIAS = "optic_rx_power_dbm", "optic_tx_power_dbm", "optic_bias_amperes"
TEMPERATURE, VOLTAGE = "optic_temperature_celsius", "optic_voltage_volts"

PLATFORMS = {
    "arista-7150s": "arista-eos",
    "cisco-nexus5548": "cisco-nxos",
    "cisco-nexus3064": "cisco-nxos",
    "juniper-qfx5130": "junos",
    "juniper-ex-vc": "junos",
    "cumulus-sn4600": "cumulus",
    "onyx-sn2100": "onyx",
    "dell-sonic-e3248": "dell-sonic",
    "dell-os10-s4128": "dell-os10",
}


def dbm(value):
    """For a power that was computed from watts and rounded to two places."""
    return pytest.approx(value, abs=0.005)


# Port, signal, index and value. None is no series.
SAMPLES = {
    "arista-7150s": [
        ("Ethernet5", RX, 1, dbm(-3.95)),
        ("Ethernet5", TX, 1, dbm(-2.21)),
        ("Ethernet5", TEMPERATURE, None, 22.9),
        ("Ethernet5", BIAS, 1, 0.00509),
        ("Ethernet50", RX, 1, dbm(-33.98)),
        ("Ethernet50", "link_up", None, 0),
        ("Ethernet6", "link_downs", None, 44 // 2),
        ("Ethernet25", "crc_errors", None, 3426),
        ("Ethernet5", "pfc_tx_frames", None, 0),
        ("Ethernet5", "pfc_rx_frames", None, 0),
    ],
    "cisco-nexus5548": [
        ("Ethernet1/4", "crc_errors", None, 2042532),
        ("Ethernet1/1", "rx_bytes", None, 85856583072626),
        ("Ethernet1/1", "speed_bps", None, 10e9),
    ],
    "cisco-nexus3064": [
        ("Ethernet1/7", RX, 1, -8.268),
        ("Ethernet1/1", RX, 1, -13.187),
        ("Ethernet1/1", TX, 1, -5.883),
        ("Ethernet1/1", BIAS, 1, 0.020116),
        ("Ethernet1/1", TEMPERATURE, None, 30.855),
        ("Ethernet1/2", RX, 1, None),
    ],
    "juniper-qfx5130": [
        ("et-0/0/0", "speed_bps", None, 400e9),
        ("et-0/0/0", "link_up", None, 0),
        ("et-0/0/0", TEMPERATURE, None, 24),
        ("et-0/0/0", VOLTAGE, None, 3.384),
        *[("et-0/0/0", RX, lane, None) for lane in (1, 2, 3, 4)],
        *[("et-0/0/0", BIAS, lane, 0) for lane in (1, 2, 3, 4)],
        ("et-0/0/1", TEMPERATURE, None, None),
        ("et-0/0/1", BIAS, 1, None),
        ("et-0/0/0.0", "link_up", None, None),
    ],
    "juniper-ex-vc": [
        *[("et-0/2/0", RX, lane, rx) for lane, rx in enumerate((-13.29, -13.39, -12.58, -12.19), 1)],
        ("et-1/2/0", RX, 2, 0.64),
        ("et-1/2/0", BIAS, 2, 0.030086),
        ("et-0/2/0", TEMPERATURE, None, 35),
    ],
    "cumulus-sn4600": [
        ("swp27", "link_downs", None, 43),
        ("swp1", "speed_bps", None, 200e9),
        ("bond13", "link_up", None, None),
    ],
    "onyx-sn2100": [
        ("Eth1/9", RX, 1, dbm(-2.28)),
        ("Eth1/9", TX, 1, dbm(-2.13)),
        ("Eth1/9", "tx_discards", None, 80220),
        ("Eth1/9", "rx_bytes", None, 393371296179468),
        ("Po1", "speed_bps", None, None),
    ],
    "dell-sonic-e3248": [
        ("Eth1/53", RX, 2, dbm(-0.48)),
        ("Eth1/52", RX, 2, None),
        *[("Eth1/53", TX, lane, None) for lane in (1, 2, 3, 4)],
        ("Eth1/53", "link_up", None, 1),
        ("Eth1/53", TEMPERATURE, None, 28.9453),
        ("Eth1/53", VOLTAGE, None, 3.2962),
        ("Eth1/53", BIAS, 1, 0.005802),
    ],
    "dell-os10-s4128": [
        ("ethernet1/1/25", "link_up", None, 1),
        ("ethernet1/1/25", "speed_bps", None, 100e9),
    ],
}

# Port, fact and value.
FACTS = {
    "arista-7150s": [
        ("Ethernet5", "rx_power_low_alarm", dbm(-15.02)),
        ("Ethernet5", "module_serial", "AMD17460019H"),
        ("Ethernet47", "neighbor_name", "ZJ-BP-Bak-Arista"),
        ("Ethernet47", "neighbor_port", "Ethernet23"),
        ("Ethernet47", "neighbor_chassis_id", "44:4c:a8:31:3e:df"),
    ],
    "cisco-nexus5548": [
        ("mgmt0", "neighbor_name", "NWPU-CA-5548-02"),
        ("mgmt0", "neighbor_port", "mgmt0"),
        ("Ethernet1/1", "neighbor_name", "H3C-1"),
        ("Ethernet1/1", "neighbor_port", "Ten-GigabitEther"),
    ],
    "cisco-nexus3064": [
        ("Ethernet1/1", "rx_power_low_warning", "-25.228"),
        ("Ethernet1/1", "rx_power_low_alarm", "-26.989"),
        ("Ethernet1/1", "module_part", "GLC-BX-D"),
        ("Ethernet1/49", "neighbor_port", "Ethernet1/49"),
    ],
    "juniper-qfx5130": [
        ("et-0/0/0", "rx_power_low_alarm", "-13.49"),
        ("et-0/0/0", "module_part", "740-061408"),
        ("et-0/0/1", "rx_power_low_alarm", None),
    ],
    "juniper-ex-vc": [
        ("et-0/2/0", "rx_power_low_alarm", None),
        ("et-0/2/0", "temperature_high_alarm", None),
        ("et-0/2/0", "neighbor_name", "core.example.org"),
        ("et-0/2/0", "neighbor_port", "518"),
    ],
    "dell-sonic-e3248": [
        ("Eth1/19", "neighbor_chassis_id", "74:86:e2:0a:0c:04"),
        ("Eth1/19", "neighbor_name", None),
        ("Eth1/53", "module_part", "HPPVW"),
    ],
    "dell-os10-s4128": [
        ("ethernet1/1/25", "neighbor_name", "1007-lan-2"),
        ("ethernet1/1/25", "neighbor_port", "ethernet1/1/25"),
        ("ethernet1/1/29", "neighbor_name", "core-1"),
    ],
}


@pytest.fixture(scope="module")
def read():
    """Probes a walk, once. snmpsim takes the community for the file's name."""
    port = free_port(udp=True)
    with tempfile.TemporaryDirectory() as scratch:
        data = shutil.copytree(corpus() / "snmp", Path(scratch) / "data", copy_function=shutil.copyfile)
        os.chmod(data, 0o777)
        os.chmod(scratch, 0o777)
        command = [
            "snmpsim-command-responder",
            f"--data-dir={data}",
            f"--cache-dir={scratch}/cache",
            f"--agent-udpv4-endpoint=127.0.0.1:{port}",
            *(["--process-user=nobody", "--process-group=nogroup"] if os.geteuid() == 0 else []),
        ]
        with Process(command) as simulator:
            simulator.wait_for_log("Listening")
            address = f"snmp://127.0.0.1:{port}"
            yield functools.cache(
                lambda walk: probe("--timeout", "60s", address, env={"FABRICSCOPE_COMMUNITY": walk})
            )


@pytest.mark.parametrize("walk", PLATFORMS)
def test_the_expected_values_come_out(read, walk):
    got = read(walk)
    assert got.report["platform"] == PLATFORMS[walk]
    assert got.fact(None, "role") == "switch"
    assert got.report["counts"]["bad_values"] == 0
    assert [(*key, got.value(*key)) for *key, _ in SAMPLES[walk]] == SAMPLES[walk]
    for port, key, expected in FACTS.get(walk, []):
        fact = got.fact(port, key)
        assert (fact if isinstance(expected, str | None) else float(fact)) == expected, (port, key)


def test_cumulus_has_pfc_for_every_priority_and_no_ecn(read):
    samples = read("cumulus-sn4600").samples
    assert [s["value"] for s in samples if s["signal"].startswith("pfc_")] == [0] * (64 * 8 * 2)
    assert not [s for s in samples if s["signal"] == "ecn_marked_packets"]


def test_sensors_without_an_entity_get_no_port(read):
    got = read("cisco-nexus5548")
    assert not [s for s in got.samples if s["signal"].startswith("optic_")]
    assert got.report["counts"]["unmapped"] >= 75


def test_dell_os10_has_no_optics_or_pfc(read):
    assert not [s for s in read("dell-os10-s4128").samples if s["signal"].startswith(("optic_", "pfc_"))]

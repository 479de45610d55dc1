"""The binary on Debian's kernel: Soft-RoCE, a real driver, and NICs that stand in for hardware."""

import json
import re

import pytest

from qemu.guest import boot
from rig import Probe

RXE = {
    "rdma_retransmits": "completer_retry_err",
    "rdma_sequence_errors": "rcvd_seq_err",
    "rdma_out_of_sequence": "out_of_seq_request",
    "rdma_retries_exceeded": "retry_exceeded_err",
    "link_downs": "link_downed",
}


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    return boot(tmp_path_factory.mktemp("guest"))


def probed(guest, section):
    return Probe(json.loads(guest[section]))


@pytest.mark.parametrize("step", ["clean", "lossy", "flapped"])
def test_counters_equal_rdma_statistic(guest, step):
    host = probed(guest, f"{step} probe")
    theirs = {port["ifname"]: port for port in json.loads(guest[f"{step} rdma"])}
    assert theirs["rxe0"]["sent_pkts"] > 1000
    for port, device in (("va", "rxe0"), ("vb", "rxe1")):
        assert host.fact(port, "rdma_device") == f"{device}/1"
        for signal, name in RXE.items():
            assert host.value(port, signal) == theirs[device][name], (port, signal)


def test_only_loss_moves_the_retransmission_signals(guest):
    clean, lossy = probed(guest, "clean probe"), probed(guest, "lossy probe")
    for port, signal in [
        ("va", "rdma_retransmits"),
        ("va", "rdma_sequence_errors"),
        ("vb", "rdma_out_of_sequence"),
    ]:
        assert clean.value(port, signal) == 0 < lossy.value(port, signal)
        line = f'fabric_{signal}_total{{device="guest",port="{port}"}} {lossy.value(port, signal)}'
        assert line in guest["metrics"].splitlines()


def test_flaps_raise_one_link_flap(guest):
    (flap,) = (incident for incident in json.loads(guest["incidents"]) if incident["kind"] == "link_flap")
    assert {flap["root"]["port"], flap["root"]["peer"]["port"]} == {"va", "vb"}


def test_a_real_drivers_counters_equal_ethtool(guest):
    host, theirs = probed(guest, "lossy probe"), dict(re.findall(r"(\S+): (\d+)", guest["ethtool"]))
    assert host.value("eth1", "rx_bytes") == int(theirs["rx_bytes"]) > 0
    assert host.value("eth1", "rx_packets") == int(theirs["rx_broadcast"]) > 0
    assert (host.fact("eth1", "driver"), host.value("eth1", "speed_bps")) == ("e1000", 1e9)
    assert host.fact("eth1", "pci_address").startswith("0000:00:")
    assert (host.report["notes"], host.report["counts"]["bad_values"]) == ([], 0)


def test_a_connectx_listing_dcb_and_a_paged_module_cross_the_kernel(guest):
    host = probed(guest, "clean probe")
    signals = ["rx_bytes", "speed_bps", "fec_corrected_codewords"]
    assert [host.value("connectx", signal) for signal in signals] == [2202570777997, 400e9, 123]
    facts = ["firmware", "pfc_priorities", "rx_power_low_alarm"]
    assert [host.fact("connectx", key) for key in facts] == ["28.41.1000", "3,4", "-8.901"]
    assert host.value("connectx", "optic_bias_amperes", 1) == 0.073386


def test_the_standard_groups_and_a_flat_module_cross_the_kernel(guest):
    host = probed(guest, "clean probe")
    expected = {
        "fec_corrected_codewords": 123,
        "fec_uncorrected_codewords": 4,
        "fec_bit_corrections": 5_000_000_000,
        "pause_rx_frames": 11,
        "pause_tx_frames": 12,
        "rx_packets": 21,
        "tx_packets": 22,
        "rx_bytes": 23,
        "tx_bytes": 24,
        "crc_errors": 25,
        "symbol_errors": 31,
        "link_downs": 41,
    }
    assert {signal: host.value("unknown", signal) for signal in expected} == expected
    assert host.fact("unknown", "module_part") == "QSFP28-IR4-100G"
    assert host.fact("unknown", "rx_power_low_alarm") == "-14.498"


def test_without_root_only_the_optics_are_missing(guest):
    root, nobody = probed(guest, "lossy probe"), probed(guest, "nobody")

    def series(host):
        return {(sample["port"], sample["signal"], sample["index"]) for sample in host.samples}

    assert series(nobody) == {name for name in series(root) if not name[1].startswith("optic")}
    assert nobody.fact("connectx", "pfc_priorities") == "3,4"
    (note,) = nobody.report["notes"]
    assert "CAP_NET_ADMIN" in note

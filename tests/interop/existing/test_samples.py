"""The corpus's files from other tools, against values read off those files."""

import csv
import io

import pytest

from rig import corpus, fabricscope


def rows(*args):
    return list(csv.DictReader(io.StringIO(fabricscope(*args).stdout)))


@pytest.mark.parametrize(
    ("file", "series", "value"),
    [
        ("telegraf/ethtool.lp", ("test01", "mgmt0", "rx_bytes", ""), 2480280632),
        ("telegraf/infiniband.lp", ("hop-r640-12", "mlx5_bond_0/1", "tx_bytes", ""), 4 * 85378896588),
        ("telegraf/gnmi-issue-16515.lp", ("127.0.0.1", "xe-0/0/0:0", "queue_tx_bytes", "0"), 25084650213),
        ("telegraf/gnmi-issue-16515.lp", ("127.0.0.1", "xe-0/0/0:0", "queue_peak_bytes", "0"), 416),
        ("gnmic/arista-default-format.json", ("10.20.30.67", "Management1", "rx_bytes", ""), 2585214196),
        ("gnmic/event.json", ("clab-traps-srl1", "mgmt0", "rx_bytes", ""), 35284165),
        ("ufm/fluentd-telemetry.json", ("node-0c42a103007ab890", "1", "tx_packets", ""), 14190),
    ],
)
def test_counters(file, series, value):
    samples = rows("export", corpus() / "formats" / file)
    found = [row for row in samples if (row["device"], row["port"], row["signal"], row["index"]) == series]
    assert int(found[0]["value"]) == value


def test_counters_that_name_no_port_are_not_guessed_at():
    said = fabricscope("replay", corpus() / "formats/telegraf/gnmi-issue-14063.lp", status=2).stderr
    assert "no label names its port" in said


@pytest.mark.parametrize(
    ("file", "count", "first"),
    [
        ("ptm/topology.dot.sample", 4, ("switch1", "swp1", "switch2", "swp41")),
        ("ufm/ndt.csv", 79, ("DSM07-0101-0806-01IB0", "21", "DSM07-0101-0806-01IB1/L01/U1", "1")),
        ("ibdiagnet/ibnetdiscover.txt", 1074, ("A09-P1-IBLEAF-04-04", "1", "a08-p1-dgx-04-c01", "mlx5_5/1")),
    ],
)
def test_cabling(file, count, first):
    plan = rows("cabling", "--links", corpus() / "formats" / file)
    links = [(row["device"], row["port"], row["peer_device"], row["peer_port"]) for row in plan]
    assert (len(links), links[0]) == (count, first)

"""`probe --sysfs` on the corpus's trees gives the values that the corpus lists."""

from host.machine import sysfs_tree
from rig import probe


def read(name, folder):
    return probe("host:", "--sysfs", sysfs_tree(name, folder))


def test_a_connectx7_node(tmp_path):
    node = read("connectx7-h100-node.txt", tmp_path)
    ports = {sample["port"] for sample in node.samples}
    assert len(ports) == 9 and all(port.startswith("mlx5_") for port in ports)
    assert (node.report["platform"], node.report["notes"]) == ("mlx5", [])
    assert node.value("mlx5_0/1", "speed_bps") == 400e9
    assert node.value("mlx5_0/1", "rx_bytes") == 922159499729932
    assert node.value("mlx5_0/1", "ib_xmit_wait_ticks") == 2489603687
    assert node.value("mlx5_0/1", "rdma_retransmits") == 3
    assert node.fact("mlx5_0/1", "firmware") == "28.41.1000"
    stuck = node.sample("mlx5_1/1", "link_downs")
    assert (stuck["value"], stuck["quality"]) == (255, "saturated")
    assert node.fact("mlx5_bond_0/1", "link_layer") == "ethernet"
    assert node.value("mlx5_bond_0/1", "speed_bps") == 200e9
    assert not [sample for sample in node.samples if sample["signal"].startswith("cnp")]


def test_a_one_lane_port_still_counts_in_units_of_four_octets(tmp_path):
    node = read("hfi1-mlx4-mlx5.txt", tmp_path)
    assert node.value("mlx5_0/1", "rx_bytes") == 72505381512
    assert node.value("mlx5_0/1", "link_up") == 1


def test_a_device_with_no_counters_costs_only_its_own(tmp_path):
    node = read("i40iw-mlx4.txt", tmp_path)
    assert node.value("mlx4_0/1", "rx_bytes") == 18527668
    assert node.value("i40iw0/1", "speed_bps") == 10e9
    assert node.value("i40iw0/1", "rx_bytes") is None
    assert node.report["counts"]["bad_values"] == 10


def test_soft_roce_after_loss_and_flaps(tmp_path):
    node = read("rxe-after-loss-and-flaps.txt", tmp_path)
    assert node.report["platform"] == "rxe"
    assert node.fact("va", "rdma_device") == "rxe0/1"
    assert node.value("va", "rdma_retransmits") == 200
    assert node.value("va", "rdma_sequence_errors") == 170
    assert node.value("va", "link_downs") == 3
    assert node.value("vb", "rdma_out_of_sequence") == 189
    assert node.fact("va", "firmware") is None

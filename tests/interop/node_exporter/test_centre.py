"""A central collector reads one fabricscope agent and one real node_exporter, both on the same host."""

import re
import socket
from contextlib import contextmanager

from host.machine import flap, sysfs_tree, veth_namespace
from rig import Collector, Process, free_port, probe, wait_for, wait_for_port


@contextmanager
def node_exporter(*flags):
    port = free_port()
    # node_exporter finds network devices in sysfs, which must be mounted again to show this namespace.
    own_sysfs = ["unshare", "--mount", "sh", "-c", 'mount -t sysfs sysfs /sys && exec "$@"', "-"]
    collectors = ["--collector.disable-defaults", "--collector.uname", *flags]
    with Process(
        [*own_sysfs, "prometheus-node-exporter", f"--web.listen-address=127.0.0.1:{port}", *collectors]
    ):
        wait_for_port(port)
        yield f"http://127.0.0.1:{port}/metrics"


def series(centre, device):
    """One device's samples and facts on the centre's page, by name and the other labels."""
    lines = re.findall(rf'^(fabric_\w+)\{{device="{device}"(.*)\}} (\S+)$', centre.get("/metrics"), re.M)
    return {name + labels.replace(f'"{device}"', "self"): value for name, labels, value in lines}


def both_ways(tmp_path, agent_options, exporter_flags, ready):
    """What the centre shows of the host through the agent, and through node_exporter."""
    (tmp_path / "token").write_text("sesame")
    with (
        Collector("run", *agent_options, env={"FABRICSCOPE_TOKEN": "sesame"}) as agent,
        node_exporter(*exporter_flags) as exporter,
    ):
        assert probe(exporter).report["device"] == socket.gethostname().split(".")[0]
        (tmp_path / "centre.toml").write_text(
            f'[[target]]\nname = "a"\naddress = "{agent.url}/metrics"\ntoken_file = "token"\n'
            f'[[target]]\nname = "b"\naddress = "{exporter}"\n'
        )
        with Collector("run", "--config", tmp_path / "centre.toml") as centre:
            wait_for("both hosts", lambda: all(ready in series(centre, name) for name in "ab"))
            return series(centre, "a"), series(centre, "b")


def test_network_devices_are_the_same_series_with_the_same_values(tmp_path):
    with veth_namespace():
        flap("vb", 3)
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
            raw.bind(("va", 0))
            raw.send(b"\x02" * 1000)
        flags = ["--collector.netdev", "--collector.netclass", "--collector.ethtool"]
        agent, exporter = both_ways(tmp_path, [], flags, 'fabric_tx_bytes_total,port="va"')
    assert exporter.items() <= agent.items()
    assert exporter['fabric_tx_bytes_total,port="va"'] == "1000"
    only_agent = {re.sub(r',(port|value)="[^"]*"', "", name) for name in agent.keys() - exporter.keys()}
    assert only_agent == {"fabric_crc_errors_total", 'fabric_fact_info,fact="boot_id"'}


def test_a_connectx7_tree_is_the_same_series_with_the_same_values(tmp_path):
    tree = sysfs_tree("connectx7-h100-node.txt", tmp_path / "sys")
    with veth_namespace():
        flags = ["--collector.infiniband", f"--path.sysfs={tree}"]
        agent, exporter = both_ways(
            tmp_path, ["--sysfs", tree], flags, 'fabric_rx_bytes_total,port="mlx5_0/1"'
        )
    assert exporter['fabric_rx_bytes_total,port="mlx5_0/1"'] == "922159499729932"
    assert 'fabric_saturated_info,port="mlx5_1/1",signal="link_downs"' in exporter
    # The page does not say that the bond's link layer is Ethernet, so its InfiniBand signals are kept.
    extra = {name for name, _ in exporter.items() - agent.items()}
    assert all(re.match(r'fabric_ib_\w+,port="mlx5_bond_0/1"', name) for name in extra), extra

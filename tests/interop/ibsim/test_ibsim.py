"""The in-band source against ibsim and opensm, beside the tools of infiniband-diags."""

import os
import re
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from rig import Collector, Process, binary, corpus, fabricscope, probe, wait_for

# perfquery's name for a counter, the signal, and the counter's unit.
TRAFFIC = {
    "PortXmitData": ("tx_bytes", 4),
    "PortRcvData": ("rx_bytes", 4),
    "PortXmitPkts": ("tx_packets", 1),
    "PortRcvPkts": ("rx_packets", 1),
}
ERRORS = {
    "SymbolErrorCounter": ("symbol_errors", 1),
    "LinkErrorRecoveryCounter": ("ib_link_recoveries", 1),
    "LinkDownedCounter": ("link_downs", 1),
    "PortRcvErrors": ("crc_errors", 1),
    "PortXmitDiscards": ("tx_discards", 1),
    "PortXmitWait": ("ib_xmit_wait_ticks", 1),
}
LINK = re.compile(
    r"^(\w\w) +(\d+) +(\d+) (0x\w+) .*? - (\w\w) +\d+ +(\d+) (0x\w+) \( '(.*)' - '(.*)' \)$", re.M
)


class Fabric:
    def __init__(self, folder):
        self.folder = folder
        self.env = {
            "IBSIM_SOCKNAME": folder.name,
            "OSM_CACHE_DIR": str(folder),
            "OSM_TMP_DIR": str(folder),
            "LD_PRELOAD": str(next(Path("/usr/lib").glob("*/umad2sim/libumad2sim.so"))),
        }

    def run(self, *command):
        env = {**os.environ, **self.env}
        return subprocess.run(
            list(map(str, command)), env=env, cwd=self.folder, capture_output=True, text=True
        )

    def console(self, *lines):
        (self.folder / "console").write_text("".join(f"{line}\n" for line in lines))

    def probe(self, *args):
        """Samples by device, port and signal, and facts by device, port and key."""
        read = probe(*args, "infiniband:", env=self.env)
        samples = {(s["device"], s["port"], s["signal"]): s for s in read.samples}
        return samples, {(f["device"], f["port"], f["key"]): f["value"] for f in read.facts}

    def perfquery(self, *args):
        return counters(self.run("perfquery", *args).stdout)

    def links(self):
        """Each link, from both ends. An end is a switch's GUID and port, or an adapter's port GUID."""
        return {
            ((guid, port if kind == "SW" else None), (far_guid, far_port if far_kind == "SW" else None))
            for kind, _, port, guid, far_kind, far_port, far_guid, *names in LINK.findall(
                self.run("ibnetdiscover", "-p").stdout
            )
            if "Aggregation Node" not in str(names)
        }


def counters(text):
    """The counters of the first port in perfquery's output."""
    return {name: int(value) for name, value in reversed(re.findall(r"^(\w+):\.+(\d+)$", text, re.M))}


def links(facts):
    """The product's links, as `Fabric.links` gives them."""

    def end(device, port):
        adapter = facts.get((device, port, "guid"))
        return (adapter, None) if adapter else (facts[device, None, "chassis_id"], port)

    return {
        (end(device, port), end(peer, facts[device, port, "neighbor_port"]))
        for (device, port, key), peer in facts.items()
        if key == "neighbor_name"
    }


@contextmanager
def simulate(topology):
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        fabric = Fabric(Path(scratch))
        # The preload writes a stand-in for sysfs into the working folder.
        patch.chdir(scratch)
        os.mkfifo("console")
        command = ["sh", "-c", 'exec ibsim -s "$0" <> "$1"', corpus() / "host/infiniband" / topology]
        with Process([*command, fabric.folder / "console"], {"IBSIM_SOCKNAME": fabric.folder.name}):
            wait_for("ibsim", lambda: f"@{fabric.folder.name}:ctl" in Path("/proc/net/unix").read_text())
            log = fabric.folder / "opensm.log"
            with Process(["opensm", "-f", log, "-d2", "-s", "2"], fabric.env):
                wait_for("the subnet", lambda: "SUBNET UP" in log.read_text())
                yield fabric


@pytest.fixture(scope="module")
def small():
    with simulate("ibsim-fabric.net") as fabric:
        yield fabric


def test_it_finds_the_links_that_ibnetdiscover_finds(small):
    samples, facts = small.probe()
    assert links(facts) == small.links()
    assert len(links(facts)) == 2 * 10
    assert facts["leaf1", "2", "neighbor_name"] == "node02"
    assert facts["node02", "mlx5_0/1", "link_layer"] == "infiniband"
    assert samples["node02", "mlx5_0/1", "ib_port_state"]["value"] == 4
    assert samples["leaf1", "2", "speed_bps"]["value"] == 10e9
    assert samples["leaf1", "40", "link_up"]["value"] == 0


def test_it_reads_the_counters_that_perfquery_reads(small):
    lid = next(
        lid
        for _, lid, *_, name, _ in LINK.findall(small.run("ibnetdiscover", "-p").stdout)
        if name == "leaf2"
    )
    fields = {f"PortCounters.{name}": 11 + n for n, name in enumerate(ERRORS)}
    fields |= {f"PortCountersExtended.{name}": (5 + n) << 40 for n, name in enumerate(TRAFFIC)}
    small.console(*(f'PerformanceSet "leaf2"[2] {name}={value}' for name, value in fields.items()))
    wait_for("the counters to be set", lambda: small.perfquery("-x", lid, 2)["PortRcvPkts"] >= 8 << 40)

    def read():
        narrow, wide = small.perfquery(lid, 2), small.perfquery("-x", lid, 2)
        return narrow | {name: wide[name] for name in TRAFFIC}

    # The queries themselves move the traffic counters.
    before, (samples, _), after = read(), small.probe(), read()
    for name, (signal, unit) in (TRAFFIC | ERRORS).items():
        assert 0 < before[name] * unit <= samples["leaf2", "2", signal]["value"] <= after[name] * unit, name


def test_the_values_of_the_corpus_come_out(small):
    """Each file's counters are loaded into a port without a cable, where no traffic moves them."""
    files = {
        "30": "perfquery-x-switch-two-ports.txt",
        "31": "perfquery-x-switch-discards.txt",
        "32": "ibsim-perfquery-saturated.txt",
        "33": "ibsim-perfquery-x.txt",
    }
    for port, file in files.items():
        for name, value in counters((corpus() / "host/infiniband" / file).read_text()).items():
            if name in TRAFFIC | ERRORS:
                group = "PortCountersExtended" if name in TRAFFIC else "PortCounters"
                small.console(f'PerformanceSet "spine2"[{port}] {group}.{name}={value}')
    wait_for("the counters to be set", lambda: small.probe()[0]["spine2", "33", "tx_bytes"]["value"])
    samples, _ = small.probe()
    for port, signal, value, quality in [
        ("30", "tx_bytes", 145192107443712, "good"),
        ("30", "ib_xmit_wait_ticks", 22730501, "good"),
        ("31", "tx_discards", 20046, "good"),
        ("31", "link_downs", 1, "good"),
        ("32", "symbol_errors", 65535, "saturated"),
        ("32", "ib_xmit_wait_ticks", 123456789, "good"),
        ("33", "tx_bytes", 5000000000144 * 4, "good"),
    ]:
        sample = samples["spine2", port, signal]
        assert (sample["value"], sample["quality"]) == (value, quality), (port, signal)


def test_names_come_from_the_node_name_map(small, tmp_path):
    (tmp_path / "names").write_text('0x0002c90300020010 "rack7-leaf"\n')
    config = tmp_path / "fabricscope.toml"
    config.write_text('[defaults.infiniband]\nnode_name_map = "names"\n')
    assert small.probe("--config", config)[1]["node01", "mlx5_0/1", "neighbor_name"] == "rack7-leaf"


def test_an_adapter_that_is_not_there_is_a_clear_error(small, tmp_path):
    config = tmp_path / "fabricscope.toml"
    config.write_text('[defaults.infiniband]\nadapter = "mlx5_9"\n')
    done = fabricscope("probe", "--config", config, "infiniband:", env=small.env, status=1)
    assert "no usable InfiniBand port on mlx5_9" in done.stderr


def test_it_follows_a_link_that_is_pulled(small):
    with Collector("run", "infiniband:", env=small.env) as collector:

        def both_ends_are(state):
            metrics = collector.get("/metrics")
            ends = ['device="leaf1",port="21"', 'device="spine1",port="1"']
            return all(re.search(rf"^fabric_link_up\{{{end}\}} {state}", metrics, re.M) for end in ends)

        wait_for("the link", lambda: both_ends_are(1))
        small.console('Unlink "leaf1"[21]')
        wait_for("the link to go down", lambda: both_ends_are(0))
        found = links(small.probe()[1])
        assert found == small.links()
        assert len(found) == 2 * 9
        small.console('ReLink "leaf1"[21]')
        wait_for("the link to return", lambda: both_ends_are(1))


def test_it_sweeps_the_622_node_fabric(capsys):
    with simulate("ibnetdiscover-ndr-622-nodes.txt") as fabric:
        samples, facts = fabric.probe()
        assert links(facts) == fabric.links()
        assert len(links(facts)) == 2 * (1114 - 40)
        assert list(facts.values()).count("switch") == 40
        assert len({guid for (*_, key), guid in facts.items() if key == "guid"}) == 582 - 40
        assert facts["leaf001", "1", "neighbor_name"] == "node001"
        assert all((device, port, "tx_bytes") in samples for device, port, _ in samples)

        def seconds(*command):
            """The time of a run, or None if it printed nothing."""
            started = time.monotonic()
            printed = fabric.run(*command).stdout
            return time.monotonic() - started if printed else None

        commands = [(binary(), "probe", "--csv", "infiniband:"), ("ibqueryerrors", "--data")]
        ours, theirs = zip(*([seconds(*command) for command in commands] for _ in range(3)), strict=True)
        assert all(ours)
        # ibqueryerrors now and then crashes under the simulator's preload.
        theirs = [run for run in theirs if run]
        peer = f"{statistics.median(theirs):.2f} s" if theirs else "not measured"
        with capsys.disabled():
            print(f"\n622 nodes: fabricscope {statistics.median(ours):.2f} s, ibqueryerrors {peer}")

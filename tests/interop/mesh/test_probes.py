"""Real agents on two hosts, beside ping, tcpdump and sockets of the test's own."""

import re
import signal
import statistics
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from mesh.fabric import PATHS, Fabric
from rig import wait_for

FIRST_PORT = 9781


def two_hosts(**more):
    return Fabric(leaves=2, hosts=1, **more)


def wait_for_page(agent, what, holds):
    return wait_for(what, lambda: page if holds(page := agent.page()) else None, pause=0.5)


def wait_for_more(agent, counter, count, **labels):
    goal = agent.page().total(counter, **labels) + count
    return wait_for_page(agent, f"{count} more {counter}", lambda page: page.total(counter, **labels) >= goal)


@pytest.mark.parametrize(
    "ipv6, flags, marks, first_port",
    [
        (False, [], "tos 0x6a", FIRST_PORT),
        (True, ["--mesh-dscp", 46, "--mesh-port", 20000], "class 0xba", 20000),
    ],
    ids=["ipv4", "ipv6"],
)
def test_tcpdump_sees_the_class_size_source_and_route_that_are_stated(ipv6, flags, marks, first_port):
    with two_hosts(rails=2, ipv6=ipv6) as fabric, ThreadPoolExecutor() as pool:
        agent, peer = fabric.agent("gpu11", *flags), fabric.agent("gpu21", *flags, full=True)
        source, target = fabric.addresses["gpu11", "rail1"], fabric.addresses["gpu21", "rail1"]
        tcpdump = f"timeout 100 tcpdump -nvqt -c 200 -Q out -i any udp and src {source}"
        capture = pool.submit(fabric["leaf1"].run, tcpdump)
        page = agent.wait_for_paths(rails=2)

        packets = capture.result().replace("\n    ", " ").strip().splitlines()
        assert len(packets) > 100 and all(marks in packet for packet in packets), packets
        seen = {re.match(r"up(\d) .* (\S+) > (\S+): .*length (\d+)$", packet).groups() for packet in packets}
        stated = set()
        for path in range(PATHS):
            (route,) = page.facts("mesh_route", port="rail1", index=str(path))
            ends = f"{source}.{first_port + path}", f"{target}.{first_port + (path ^ 1)}"
            stated.add((route.removeprefix("spine"), *ends, "48"))
        assert seen == stated
        assert page.facts("mesh_gateway") == ["leaf1"] * 2
        assert page.facts("mesh_peer", port="rail1") == ["gpu21 rail1"] * PATHS
        assert page.facts("mesh_name") == ["gpu11 rail0", "gpu11 rail1"]
        for name, shown in [("gpu11", page), ("gpu21", peer.wait_for_paths(rails=2))]:
            assert shown.select("fabric_rx_bytes_total") and shown.devices() == {name}
            assert shown.values("lost_total") == [0, 0] and shown.mesh_is_up() == [True]


def test_the_round_trip_agrees_with_ping():
    with two_hosts(spines=1) as fabric:
        target = fabric.addresses["gpu21", "rail0"]
        with fabric["leaf1"].standing_queue("up1", fabric.addresses["spine1", "swp1"]):
            agents = [fabric.agent(host) for host in fabric.hosts]
            replies = fabric["gpu11"].run(f"ping -n -Q 0x6a -s 48 -i 0.07 -c 100 {target}")
            medians = [
                wait_for_more(agent, "path_answered", 1).values("rtt_p50_seconds")[0] for agent in agents
            ]
        theirs = statistics.median(float(time) / 1e3 for time in re.findall(r"time=(\S+) ms", replies))
        print(f"ping {theirs:.5f} s, the mesh {medians} s")
        assert theirs > 0.02 and medians == pytest.approx([theirs] * 2, rel=0.1)
        # An answer waits for up to 250 ms in its host, which is no part of the round trip.
        wait_for_page(agents[0], "an idle link", lambda page: max(page.values("path_rtt_seconds")) < 0.002)


def message(kind, sequence):
    return b"fsm\x01" + struct.pack("!B3xQ32x", kind, sequence)


def test_only_a_listed_peers_probe_is_answered_and_sighup_rereads_the_list():
    with Fabric(leaves=1, hosts=3) as fabric:
        fabric.write_list(["gpu11", "gpu12"])
        agent, to = fabric.agent("gpu11"), (fabric.addresses["gpu11", "rail0"], FIRST_PORT)
        listed, stranger, other_port = (
            fabric.enter_context(fabric[host].udp(port=FIRST_PORT + offset))
            for host, offset in [("gpu12", 1), ("gpu13", 1), ("gpu12", PATHS)]
        )

        def first_answer(at):
            """The agent's own probes come to the same port."""
            at.settimeout(60)
            return next(packet for packet in iter(lambda: at.recv(2000), None) if packet[4] == 2)

        wait_for_more(agent, "sent", 1)
        for sender in (stranger, other_port):
            sender.sendto(message(1, 1), to)
        for wrong in (message(2, 2), message(3, 3), message(1, 4)[:-1], message(1, 5) + b"\0", b""):
            listed.sendto(wrong, to)
        listed.sendto(message(1, 6), to)
        answer = first_answer(listed)
        assert (len(answer), answer[:16]) == (48, message(2, 6)[:16])
        wait_for_more(agent, "sent", PATHS)
        for sender in (stranger, other_port):
            sender.setblocking(False)
            pytest.raises(BlockingIOError, sender.recv, 2000)

        fabric.list.write_text("device,port,address\ngpu11,rail0,nowhere\n")
        agent.child.send_signal(signal.SIGHUP)
        assert 'line 2: "nowhere" is not' in agent.wait_for_log("keeping the old configuration")
        fabric.write_list()
        agent.child.send_signal(signal.SIGHUP)
        wait_for_page(agent, "the new peer", lambda page: "gpu13 rail0" in page.facts("mesh_peer"))
        stranger.sendto(message(1, 7), to)
        assert first_answer(stranger)[:16] == message(2, 7)[:16]


@pytest.mark.parametrize("full", [False, True], ids=["small", "full"])
def test_a_nic_that_comes_late_or_is_made_anew_is_probed(full):
    with two_hosts(rails=2) as fabric:
        host, address = fabric["gpu11"], fabric.addresses["gpu11", "rail1"]
        host.ip("addr flush dev rail0", "addr flush dev rail1")
        agent, peer = fabric.agent("gpu11", full=full), fabric.agent("gpu21")
        agent.wait_for_log("no address of this host is in the mesh's list")
        assert agent.page().mesh_is_up() == [False]

        holder = host.udp(port=FIRST_PORT + 5)
        host.ip(*(command for command in fabric.commands["gpu11"] if "mgmt" not in command))
        agent.wait_for_log(f"another program has UDP {address}:{FIRST_PORT + 5}")
        holder.close()
        wait_for_more(agent, "path_answered", PATHS, port="rail1")
        wait_for_page(agent, "one device", lambda page: page.devices() == {"gpu11"} and page.facts("boot_id"))

        # Moved away and back under another index, it is as after a driver's reload.
        spare = fabric["manager"]
        host.ip(f"link set dev rail1 netns {spare.path}")
        spare.ip(f"link set dev rail1 netns {host.path} index 999")
        host.ip(
            *(command for command in fabric.commands["gpu11"] if "rail1" in command or "10.2." in command)
        )
        page = wait_for_more(peer, "path_answered", 2 * PATHS, port="rail1")
        assert page.values("lost_total", port="rail0") == [0]


def test_a_host_that_starts_before_one_of_its_links_is_up_loses_nothing():
    with Fabric(leaves=3, hosts=1, rails=2) as fabric:
        fabric["leaf1"].ip("link set dev swp1s1 down")
        wait_for("no link", lambda: "state UP" not in fabric["gpu11"].run("ip link show dev rail1"))
        agents = [fabric.agent(host) for host in fabric.hosts]
        wait_for_more(agents[1], "sent", 6 * PATHS, port="rail1")
        fabric["leaf1"].ip("link set dev swp1s1 up")
        for agent in agents:
            assert wait_for_more(agent, "path_answered", 2 * PATHS, port="rail1").values("lost_total") == [
                0,
                0,
            ]


def test_loss_is_counted_as_the_firewall_counts_it_and_a_reload_of_the_same_list_restarts_nothing():
    with two_hosts(spines=1) as fabric:
        agents = [fabric.agent(host) for host in fabric.hosts]
        wait_for_more(agents[0], "path_answered", 2 * PATHS)
        fabric["spine1"].drop("forward", "udp dport 9781 counter")
        wait_for_more(agents[0], "lost", 3)
        rule = "udp dport 9781 counter packets"
        # An earlier rule ends the fault, and leaves its count to be read.
        fabric["spine1"].run("nft insert rule inet faults forward accept")
        dropped = int(fabric["spine1"].run("nft list ruleset").split(rule)[1].split()[0])
        agents[0].child.send_signal(signal.SIGHUP)
        agents[0].wait_for_log("reloaded")
        pages = [wait_for_more(agent, "sent", 5 * PATHS) for agent in agents]
        assert sum(page.total("lost") for page in pages) == dropped
        for page in pages:
            losing = page.select("fabric_mesh_path_lost_total")
            assert {labels["path"] for labels, lost in losing if lost} == {"0", "1"}


def test_without_a_list_no_socket_is_opened():
    with two_hosts() as fabric:
        for host, full in zip(fabric.hosts, [False, True], strict=True):
            agent = fabric.agent(host, full=full, mesh=False)
            page = wait_for_page(agent, "the host's counters", lambda page: page.facts("role"))
            assert (page.mesh_is_up(), fabric[host].run("ss -Huan")) == ([], "")

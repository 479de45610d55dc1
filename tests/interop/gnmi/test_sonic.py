"""What reading a SONiC switch costs it, and two that have no name of their own."""

import json

import grpc
from pygnmi.spec.v080 import gnmi_pb2 as pb
from pygnmi.spec.v080 import gnmi_pb2_grpc

from gnmi.sonic import Sonic
from rig import Collector, fabricscope, probe, wait_for

PATIENT = ["--timeout", "60s"]


def test_the_stand_in_counts_27_clients_a_port_for_streamed_counters():
    with Sonic(32) as switch, grpc.insecure_channel(f"127.0.0.1:{switch.port}") as channel:
        paths = [pb.Path(elem=[pb.PathElem(name=n) for n in path.split("/")]) for path in switch.counters]
        rows = [pb.Subscription(path=path, mode=pb.SAMPLE) for path in paths if len(path.elem) > 1]
        request = pb.SubscriptionList(prefix=pb.Path(target="COUNTERS_DB"), subscription=rows)
        next(gnmi_pb2_grpc.gNMIStub(channel).Subscribe(iter([pb.SubscribeRequest(subscribe=request)])))
        assert switch.redis_clients == {"COUNTERS_DB": 27 * 32}


def test_512_ports_take_no_more_redis_clients_than_32():
    for ports in (32, 512):
        with Sonic(ports) as switch:
            found = probe(switch.address, *PATIENT)
        last = f"Ethernet{ports - 1}"
        signals = ["pfc_rx_frames", "queue_tx_bytes", "pfc_watchdog_trips", "ingress_drops"]
        assert [found.value(last, signal, 3) for signal in signals] == [7, 5, 0, 2]
        assert switch.redis_clients == {"APPL_DB": 2}


def test_a_running_collector_goes_on_polling():
    with Sonic(2) as switch, Collector("run", switch.address) as collector:
        wait_for(
            "several polls",
            lambda: json.loads(collector.get("/api/v1/targets"))[0]["counts"]["samples"] > 200,
        )
        assert switch.redis_clients == {"APPL_DB": 2}


def test_queues_too_large_to_send_cost_only_the_queues():
    with Sonic(512, queue_fields=20) as switch:
        found = probe(switch.address, *PATIENT)
    assert [found.value("Ethernet9", signal, 3) for signal in ("pfc_rx_frames", "queue_tx_bytes")] == [
        7,
        None,
    ]
    [note] = found.report["notes"]
    assert note.startswith("/COUNTERS/Ethernet*/Queues: not read, since its answer is larger")


def test_probe_says_what_reading_costs():
    with Sonic(32) as switch:
        report = fabricscope("probe", switch.address, *PATIENT).stdout
    # Each second: 32 ports, 512 queue rows and 64 watchdogs. Each 10 s: 256 priority groups and their map.
    assert "6 calls for 273 paths; 659 values a second at an interval of 1s" in report


def test_two_switches_called_sonic_stay_two_devices():
    with (
        Sonic(2, chassis="02:00:00:00:00:0a") as first,
        Sonic(2, chassis="02:00:00:00:00:0b") as second,
        Collector("run", first.address, second.address) as collector,
    ):
        names = {f"sonic@127.0.0.1:{switch.port}" for switch in (first, second)}

        def told_apart():
            targets = json.loads(collector.get("/api/v1/targets"))
            return {t["device"] for t in targets if t["up"] and "same name" in "".join(t["notes"])} == names

        wait_for("both names", told_apart)

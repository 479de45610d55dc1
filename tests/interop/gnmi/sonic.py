"""A SONiC switch of any size, which counts the Redis clients that sonic-gnmi (5ec1c20b) would open."""

from collections import Counter
from typing import Any

import grpc
from pygnmi.spec.v080 import gnmi_pb2 as pb

from gnmi.recordings import SONIC, database
from gnmi.switch import Switch, names

QUEUES = 8
LOSSLESS = (3, 4)
REDIS_CLIENTS = 10_000
LARGEST_MESSAGE = 4 << 20


class Sonic(Switch):
    """`queue_fields` are further counters in each queue's row, which make its message larger."""

    def __init__(self, ports: int, *, name: str = "sonic", chassis: str = "", queue_fields: int = 0) -> None:
        labels = [f"Ethernet{port}" for port in range(ports)]
        queues = [f"{port}:{queue}" for port in labels for queue in range(QUEUES)]
        groups = {group: f"oid:0x1a{number:x}" for number, group in enumerate(queues)}
        queue = {"SAI_QUEUE_STAT_BYTES": "5"} | {
            f"SAI_QUEUE_STAT_OTHER_{n}": "0" for n in range(queue_fields)
        }
        trips = {"PFC_WD_QUEUE_STATS_DEADLOCK_DETECTED": "0"}
        drops = {"SAI_INGRESS_PRIORITY_GROUP_STAT_DROPPED_PACKETS": "2"}
        self.counters: dict[str, Any] = {
            "COUNTERS/Ethernet*": {port: {"SAI_PORT_STAT_PFC_3_RX_PKTS": "7"} for port in labels},
            "COUNTERS/Ethernet*/Queues": {key + end: queue for key in queues for end in ("", ":periodic")},
            "COUNTERS/Ethernet*/Pfcwd": {f"{port}:{q}": trips for port in labels for q in LOSSLESS},
            "COUNTERS_PG_NAME_MAP": groups,
        } | {f"COUNTERS/{group}": drops for group in groups.values()}
        state = {
            "PORT_TABLE": {port: {"oper_status": "up"} for port in labels},
            "LLDP_LOC_CHASSIS/lldp_loc_chassis_id": chassis,
        }
        recordings = [
            database("COUNTERS_DB", self.counters),
            database("APPL_DB", state),
            database("CONFIG_DB", {"DEVICE_METADATA": {"localhost": {"hostname": name}}}),
        ]
        super().__init__(SONIC, recordings, largest_message=LARGEST_MESSAGE)
        # Every pattern subscription that was ever made, by database.
        self.redis_clients: Counter[str] = Counter()

    def accept(self, request: Any, context: Any) -> None:
        if request.mode != pb.SubscriptionList.STREAM:
            return
        paths = ["/".join(names(subscription.path)) for subscription in request.subscription]
        self.redis_clients[request.prefix.target] += sum(map(self._clients_to_stream, paths))
        if self.redis_clients.total() > REDIS_CLIENTS:
            context.abort(grpc.StatusCode.UNKNOWN, "ERR max number of clients reached")

    def _clients_to_stream(self, path: str) -> int:
        """One for each key behind a wildcard, one for a table or a row, and none for a single field."""
        if "*" in path:
            return len(self.counters[path])
        return 0 if path.startswith("LLDP_LOC_CHASSIS/") else 1

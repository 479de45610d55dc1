"""Debian's snmp_exporter, with modules such as its generator makes of the MIBs."""

import json
from pathlib import Path
from typing import Any

from rig import Process, free_port, wait_for_port

IF_ENTRY, IF_X_ENTRY = "1.3.6.1.2.1.2.2.1", "1.3.6.1.2.1.31.1.1.1"
LLDP, ARISTA = "1.0.8802.1.1.2.1", "1.3.6.1.4.1.30065.3"
LOOKED_UP = {"ifAlias": f"{IF_X_ENTRY}.18", "ifDescr": f"{IF_ENTRY}.2", "ifName": f"{IF_X_ENTRY}.1"}
NEIGHBOUR = ["lldpRemTimeMark", "lldpRemLocalPortNum", "lldpRemIndex"]
PRIORITY = ["aristaPfcIfIndex", "aristaPfcPriorityIndex"]


def metric(name: str, oid: str, kind: str, indexes: list[str], **more: object) -> dict[str, Any]:
    labels = [{"labelname": index, "type": "gauge"} for index in indexes]
    return {"name": name, "oid": oid, "type": kind, "indexes": labels, **more}


def of_port(name: str, oid: str, kind: str, **more: object) -> dict[str, Any]:
    lookups = [
        {"labels": ["ifIndex"], "labelname": label, "oid": column, "type": "DisplayString"}
        for label, column in LOOKED_UP.items()
    ]
    return metric(name, oid, kind, ["ifIndex"], lookups=lookups, **more)


# As the stock module of this name has it: no system name, neighbours or PFC.
IF_MIB = [
    of_port("ifType", f"{IF_ENTRY}.3", "EnumAsInfo", enum_values={6: "ethernetCsmacd"}),
    of_port("ifAdminStatus", f"{IF_ENTRY}.7", "gauge"),
    of_port("ifOperStatus", f"{IF_ENTRY}.8", "gauge"),
    of_port("ifInDiscards", f"{IF_ENTRY}.13", "counter"),
    of_port("ifOutDiscards", f"{IF_ENTRY}.19", "counter"),
    of_port("ifHCInOctets", f"{IF_X_ENTRY}.6", "counter"),
    of_port("ifHCOutOctets", f"{IF_X_ENTRY}.10", "counter"),
    of_port("ifHighSpeed", f"{IF_X_ENTRY}.15", "gauge"),
]
FABRIC = [
    metric("sysName", "1.3.6.1.2.1.1.5", "DisplayString", []),
    metric("aristaPfcPriorityRequests", f"{ARISTA}.11.1.1.1.3", "counter", PRIORITY),
    metric("aristaPfcPriorityIndications", f"{ARISTA}.11.1.1.1.4", "counter", PRIORITY),
    metric("lldpLocPortId", f"{LLDP}.3.7.1.3", "OctetString", ["lldpLocPortNum"]),
    metric("lldpRemPortIdSubtype", f"{LLDP}.4.1.1.6", "gauge", NEIGHBOUR),
    metric("lldpRemPortId", f"{LLDP}.4.1.1.7", "OctetString", NEIGHBOUR),
    metric("lldpRemPortDesc", f"{LLDP}.4.1.1.8", "DisplayString", NEIGHBOUR),
    metric("lldpRemSysName", f"{LLDP}.4.1.1.9", "DisplayString", NEIGHBOUR),
]


class SnmpExporter(Process):
    """Has the modules `if_mib` and `fabric`."""

    def __init__(self, folder: Path) -> None:
        modules = {
            "if_mib": {"walk": [IF_ENTRY, IF_X_ENTRY], "metrics": IF_MIB},
            "fabric": {"walk": [each["oid"] for each in FABRIC], "metrics": FABRIC},
        }
        # JSON is YAML, but for the numbers that are keys.
        (folder / "snmp.yml").write_text(json.dumps(modules).replace('"6":', "6:"))
        port = free_port()
        self.address = f"127.0.0.1:{port}"
        flags = [f"--config.file={folder}/snmp.yml", f"--web.listen-address={self.address}"]
        super().__init__(["prometheus-snmp-exporter", *flags])
        wait_for_port(port)

    def job(self, module: str, agents: list[str], seconds: int) -> dict[str, Any]:
        """A scrape job, relabelled as the exporter's manual has it."""
        return {
            "job_name": module,
            "scrape_interval": f"{seconds}s",
            "metrics_path": "/snmp",
            "params": {"module": [module]},
            "static_configs": [{"targets": agents}],
            "relabel_configs": [
                {"source_labels": ["__address__"], "target_label": "__param_target"},
                {"source_labels": ["__param_target"], "target_label": "instance"},
                {"target_label": "__address__", "replacement": self.address},
            ],
        }

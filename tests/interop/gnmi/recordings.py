"""The corpus's several file formats, as gNMI notifications."""

import json
import re
from typing import Any

from google.protobuf import json_format, text_format
from pygnmi.spec.v080 import gnmi_pb2 as pb

from gnmi.switch import Platform, Recording
from rig import corpus

SONIC = Platform([("sonic-db", "SONiC")])
JUNOS = Platform([("junos-configuration-metadata", "Juniper Networks, Inc.")])
STANDARD = Platform([("openconfig-interfaces", "OpenConfig working group")])


def text(name: str) -> str:
    return (corpus() / "gnmi" / name).read_text()


def load(name: str) -> Any:
    return json.loads(text(name))


def eos() -> Platform:
    models, encodings = text("arista/capabilities.txt").split("supported encodings:")
    return Platform(re.findall(r"- ([^,]+), ([^,]+)", models), re.findall(r"- (\w+)", encodings))


def nxos() -> Platform:
    capabilities = load("nxos/capabilities.json")
    models = [(model["name"], model["organization"]) for model in capabilities["supported_models"]]
    return Platform(models, capabilities["supported_encodings"])


def path(written: str) -> Any:
    origin, rest = written.split(":", 1) if re.match(r"\w+:", written) else ("", written)
    elements = re.findall(r"([^/\[]+)((?:\[[^\]]*\])*)", rest)
    keyed = [
        pb.PathElem(name=name, key=dict(re.findall(r"\[([^=]+)=([^\]]*)\]", keys))) for name, keys in elements
    ]
    return pb.Path(origin=origin, elem=keyed)


def prototext(name: str) -> Recording:
    return Recording([text_format.Parse(text(name), pb.SubscribeResponse()).update])


def protojson(name: str, sensor: str = "") -> Recording:
    responses = [
        json_format.ParseDict(r, pb.SubscribeResponse(), ignore_unknown_fields=True) for r in load(name)
    ]
    return Recording([response.update for response in responses], sensor=sensor)


def gnmic(name: str) -> Recording:
    """gnmic's output no longer shows the wire type: whole numbers go back as such, and the rest as JSON."""

    def update(printed: dict[str, Any]) -> Any:
        [value] = printed["values"].values()
        typed = {"uint_val": value} if type(value) is int else {"json_ietf_val": json.dumps(value).encode()}
        return pb.Update(path=path(printed["Path"]), val=pb.TypedValue(**typed))

    whole = text(name)
    objects = (
        json.loads(whole) if whole[0] == "[" else map(json.loads, re.findall(r"(?ms)^\{$.*?^\}$", whole))
    )
    return Recording(
        [
            pb.Notification(
                timestamp=printed["timestamp"],
                prefix=path(printed["prefix"]) if "prefix" in printed else None,
                update=map(update, printed["updates"]),
            )
            for printed in objects
        ]
    )


def decoded(name: str) -> Recording:
    """The NX-OS captures, whose JSON values were unpacked when they were saved."""

    def update(saved: dict[str, Any]) -> Any:
        return pb.Update(
            path=path(saved["path"]), val=pb.TypedValue(json_val=json.dumps(saved["value"]).encode())
        )

    return Recording(
        [pb.Notification(timestamp=n["timestamp"], update=map(update, n["updates"])) for n in load(name)]
    )


def database(target: str, answers: dict[str, Any]) -> Recording:
    """SONiC's answer for each of some paths."""

    def notification(written: str, rows: Any) -> Any:
        elements = [pb.PathElem(name=name) for name in written.split("/")]
        update = pb.Update(
            path=pb.Path(elem=elements), val=pb.TypedValue(json_ietf_val=json.dumps(rows).encode())
        )
        return pb.Notification(prefix=pb.Path(target=target), update=[update])

    return Recording([notification(*answer) for answer in answers.items()], database=target)


def tables(target: str, name: str) -> Recording:
    """A dump of a SONiC database, table by table."""
    answers: dict[str, Any] = {}
    for key, row in load(name).items():
        table, row_key = re.split(r"[|:]", key, maxsplit=1)
        answers.setdefault(table, {})[row_key] = row
    return database(target, answers)


def counters_db(name: str, aliases: dict[str, str]) -> Recording:
    """A dump of COUNTERS_DB, with the virtual paths resolved through its name maps as SONiC's server does."""
    dump = load(name)

    def by_alias(name_map: str) -> dict[str, Any]:
        rows = ((key.partition(":"), dump.get(f"COUNTERS:{oid}", {})) for key, oid in dump[name_map].items())
        return {aliases[port] + colon + queue: row for (port, colon, queue), row in rows}

    answers = {key.replace(":", "/", 1): row for key, row in dump.items()}
    answers["COUNTERS/Ethernet*"] = by_alias("COUNTERS_PORT_NAME_MAP")
    answers["COUNTERS/Ethernet*/Queues"] = by_alias("COUNTERS_QUEUE_NAME_MAP")
    return database("COUNTERS_DB", answers)

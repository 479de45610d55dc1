"""A gNMI server on pygnmi's generated stubs and gRPC's C core, which plays back recorded notifications."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Self

import grpc
from pygnmi.spec.v080 import gnmi_pb2 as pb
from pygnmi.spec.v080 import gnmi_pb2_grpc


@dataclass
class Recording:
    notifications: list[Any]
    # A SONiC database, which a subscription must name as its target.
    database: str = ""
    # The only path that brings this recording, for a sensor that answers elsewhere.
    sensor: str = ""


@dataclass
class Platform:
    """What Capabilities says: the models as (name, organization), and the encodings."""

    models: list[tuple[str, str]]
    encodings: list[str] = field(default_factory=lambda: ["JSON", "JSON_IETF", "PROTO"])


def names(*paths: Any) -> list[str]:
    return [
        elem.name.split(":")[-1] if "-" in elem.name else elem.name for path in paths for elem in path.elem
    ]


def selected(recording: Recording, request: Any) -> Iterator[Any]:
    """The part of a recording that a subscription names."""
    if request.prefix.target != recording.database:
        return
    wanted = {tuple(names(request.prefix, subscription.path)) for subscription in request.subscription}

    def is_wanted(prefix: Any, path: Any) -> bool:
        if recording.sensor:
            return tuple(recording.sensor.split("/")[1:]) in wanted
        found = tuple(names(prefix, path))
        if recording.database:
            return found in wanted
        return any(found[: len(query)] == query[: len(found)] for query in wanted)

    for whole in recording.notifications:
        updates = [update for update in whole.update if is_wanted(whole.prefix, update.path)]
        deletes = [path for path in whole.delete if is_wanted(whole.prefix, path)]
        if updates or deletes:
            prefix = whole.prefix if whole.HasField("prefix") else None
            yield pb.Notification(timestamp=whole.timestamp, prefix=prefix, update=updates, delete=deletes)


class Switch:
    """Serves on loopback. Use it in `with`.

    It sends what was subscribed, a sync, and then the same again at each sample interval or poll. A
    `careless` one sends everything whatever was asked, and hangs up with no sync.
    """

    def __init__(
        self,
        platform: Platform,
        recordings: Sequence[Recording],
        *,
        port: int = 0,
        tls: Any = None,
        login: tuple[str, str] | None = None,
        careless: bool = False,
        largest_message: int = -1,
    ) -> None:
        self.platform, self.recordings, self.login, self.careless = platform, recordings, login, careless
        limits = [("grpc.max_send_message_length", largest_message)]
        self._server = grpc.server(ThreadPoolExecutor(32), options=limits)
        calls = SimpleNamespace(
            Capabilities=self._capabilities, Subscribe=self._subscribe, Get=None, Set=None
        )
        gnmi_pb2_grpc.add_gNMIServicer_to_server(calls, self._server)
        listen = f"127.0.0.1:{port}"
        self.port = (
            self._server.add_secure_port(listen, tls) if tls else self._server.add_insecure_port(listen)
        )
        self.address = f"gnmi{'' if tls else '+plain'}://127.0.0.1:{self.port}"

    def __enter__(self) -> Self:
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop(None).wait()

    def _authenticate(self, context: Any) -> None:
        metadata = dict(context.invocation_metadata())
        if self.login and (metadata.get("username"), metadata.get("password")) != self.login:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "authentication failed")

    def _capabilities(self, _: Any, context: Any) -> Any:
        self._authenticate(context)
        models = [pb.ModelData(name=name, organization=owner) for name, owner in self.platform.models]
        return pb.CapabilityResponse(supported_models=models, supported_encodings=self.platform.encodings)

    def accept(self, request: Any, context: Any) -> None:
        """Lets a platform count what a subscription costs it, or refuse it."""

    def _subscribe(self, requests: Iterator[Any], context: Any) -> Iterable[Any]:
        self._authenticate(context)
        request = next(requests).subscribe
        if pb.Encoding.Name(request.encoding) not in self.platform.encodings:
            context.abort(grpc.StatusCode.UNIMPLEMENTED, "unsupported encoding")
        if self.careless:
            yield from (pb.SubscribeResponse(update=n) for r in self.recordings for n in r.notifications)
            return
        ended = threading.Event()
        if not context.add_callback(ended.set):
            return
        self.accept(request, context)
        one_round = [pb.SubscribeResponse(update=n) for r in self.recordings for n in selected(r, request)]
        yield from one_round
        yield pb.SubscribeResponse(sync_response=True)
        if request.mode == pb.SubscriptionList.POLL:
            for _ in requests:
                yield from one_round
                yield pb.SubscribeResponse(sync_response=True)
            return
        while not ended.wait(request.subscription[0].sample_interval / 1e9 or None):
            yield from one_round

"""Devices that misbehave on request."""

import asyncio
import random
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Literal

from pygnmi.spec.v080 import gnmi_pb2 as pb

from gnmi.recordings import STANDARD, path
from gnmi.switch import Switch, names

Mood = Literal["well", "hung", "garbled", "off"]


class Proxy:
    """Stands before a device's TCP port. A change of mood reaches the connections that are open."""

    def __init__(self, port: int) -> None:
        self.mood: Mood = "well"
        self._port, loop = port, asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.port: int = server.sockets[0].getsockname()[1]
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def _serve(self, asked: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            answered, device = await asyncio.open_connection("127.0.0.1", self._port)
            await asyncio.gather(self._copy(asked, device, False), self._copy(answered, client, True))
        client.close()

    async def _copy(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter, answers: bool) -> None:
        with suppress(OSError):
            while (data := await source.read(1 << 16)) and self.mood != "off":
                while self.mood == "hung":
                    await asyncio.sleep(0.2)
                sink.write(random.randbytes(len(data)) if answers and self.mood == "garbled" else data)
                await sink.drain()
        sink.close()


class Restless(Switch):
    """Eight ports, one of them renamed at each reading. It can reboot, move its clock and send nonsense."""

    def __init__(self) -> None:
        super().__init__(STANDARD, [])
        self.booted, self.clock_offset, self.nonsense = time.monotonic(), 0.0, False

    def _value(self) -> Any:
        if not self.nonsense:
            return pb.TypedValue(uint_val=int((time.monotonic() - self.booted) * 1e9))
        junk = random.randbytes(12)
        kinds: list[dict[str, object]] = [
            {"json_ietf_val": junk},
            {"string_val": "many"},
            {"double_val": -1e300},
            {"bytes_val": junk},
        ]
        return pb.TypedValue(**random.choice(kinds))

    def _reading(self, number: int) -> Iterator[Any]:
        def port(name: object) -> Any:
            return path(f"/interfaces/interface[name=Ethernet{name}]")

        now = int((time.time() + self.clock_offset) * 1e9)
        yield pb.Notification(timestamp=now, delete=[port(f"8/{number - 1}")])
        for name in [*range(1, 8), f"8/{number}"]:
            leaves = [path(f"state/counters/{leaf}") for leaf in ("in-octets", "out-octets", "in-pkts")]
            updates = [pb.Update(path=leaf, val=self._value()) for leaf in leaves]
            yield pb.Notification(timestamp=now, prefix=port(name), update=updates)

    def _subscribe(self, requests: Iterator[Any], context: Any) -> Iterable[Any]:
        subscriptions, booted = next(requests).subscribe.subscription, self.booted
        counters = [s for s in subscriptions if names(s.path)[2:] == ["state", "counters"]]
        yield pb.SubscribeResponse(sync_response=True)
        while context.is_active() and booted == self.booted:
            for reading in self._reading(int(time.time() // 2)) if counters else []:
                yield pb.SubscribeResponse(update=reading)
            time.sleep(2)

"""Gives servers on ports that the system chose the names and ports that the manual uses."""

import asyncio
import socket
import ssl
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

DATAGRAM_BYTES = 65536


class Relay:
    """Each name gets a loopback address of its own, in `hosts`. It lasts as long as the process."""

    def __init__(self, hosts: Path) -> None:
        self.hosts = hosts
        self.addresses: dict[str, str] = {}
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def _address(self, name: str) -> str:
        if name not in self.addresses:
            self.addresses[name] = f"127.0.1.{len(self.addresses) + 1}"
            with self.hosts.open("a") as hosts:
                hosts.write(f"{self.addresses[name]} {name}\n")
        return self.addresses[name]

    def tcp(self, name: str, port: int, url: str, tls: ssl.SSLContext | None = None) -> None:
        async def join(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))

        server = asyncio.start_server(join, self._address(name), port, ssl=tls)
        asyncio.run_coroutine_threadsafe(server, self.loop).result()

    def udp(self, name: str, port: int, url: str) -> None:
        near = socket.socket(type=socket.SOCK_DGRAM)
        near.bind((self._address(name), port))
        clients: dict[object, socket.socket] = {}

        def ask() -> None:
            request, client = near.recvfrom(DATAGRAM_BYTES)
            if client not in clients:
                far = clients[client] = socket.socket(type=socket.SOCK_DGRAM)
                far.connect(("127.0.0.1", urlsplit(url).port))
                self.loop.add_reader(far, lambda: near.sendto(far.recv(DATAGRAM_BYTES), client))
            clients[client].send(request)

        self.loop.call_soon_threadsafe(self.loop.add_reader, near, ask)


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(DATAGRAM_BYTES):
            writer.write(data)
            await writer.drain()
    writer.close()

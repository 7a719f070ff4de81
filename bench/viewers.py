"""Viewers that do as a live page does, cheaply enough for a hundred to share a machine with the server."""

import asyncio
import json
import re
import time
from contextlib import closing, suppress
from random import Random

from django.conf import settings
from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

LIVE = re.compile(rb'data-live="(.*?)" data-as-of="(.*?)"')


class Connection:
    """HTTP on one kept connection. A library's client would take more time than the server does."""

    def __init__(self, server: str, **headers: str) -> None:
        self.host, self.headers, self.streams = server.removeprefix("http://"), headers, None

    async def request(self, line: str, body: bytes = b"", **more: str) -> tuple[int, bytes]:
        """The status is 0 if no answer came."""
        headers = {"Host": self.host, "Content-Length": len(body), **self.headers, **more}
        head = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
        try:
            reader, writer = self.streams = self.streams or await asyncio.open_connection(
                *self.host.split(":")
            )
            writer.write(f"{line} HTTP/1.1\r\n{head}\r\n".encode() + body)
            answer = await reader.readuntil(b"\r\n\r\n")
            return int(answer[9:12]), await reader.readexactly(
                int(re.search(rb"(?i)content-length: (\d+)", answer)[1])
            )
        except (OSError, asyncio.IncompleteReadError):
            self.streams = None
            return 0, b""

    def close(self) -> None:
        if self.streams:
            self.streams[1].close()


class Viewer:
    def __init__(self, server: str, session: str, address: str) -> None:
        self.server, self.address = server, address
        self.cookie = f"{settings.SESSION_COOKIE_NAME}={session}"
        self._turn = Random(address).uniform(0, 5)  # pages take turns to follow the clock
        self.seen: list[tuple[float, float]] = []  # when it got each rendering, and the moment that it was of
        self._topics, self._wanted, self._behind = {"runs"}, 0.0, asyncio.Event()

    async def watch(self) -> None:
        with closing(Connection(self.server, Cookie=self.cookie, HX_Request="true")) as connection:
            await asyncio.gather(self._listen(), self._catch_up(connection))

    async def _listen(self) -> None:
        address, headers = f"{self.server.replace('http', 'ws')}/live/", {"Cookie": self.cookie}
        while True:
            with suppress(OSError, WebSocketException):
                async with connect(
                    address, origin=self.server, additional_headers=headers, proxy=None
                ) as socket:
                    async for text in socket:
                        message = json.loads(text)
                        if news := set(filter(self._concerns_us, message["changed"])):
                            delay = self._turn * (news == {"clock"})
                            asyncio.get_running_loop().call_later(delay, self._want, message["as_of"])
            await asyncio.sleep(1)

    def _want(self, as_of: float) -> None:
        self._wanted = max(self._wanted, as_of)
        self._behind.set()

    def _concerns_us(self, topic: str) -> bool:
        return topic == "*" or topic in self._topics or ("runs" in self._topics and topic[:1].isdigit())

    async def _catch_up(self, connection: Connection) -> None:
        while await self._behind.wait():
            self._behind.clear()
            status, page = await connection.request(f"GET {self.address}", Tasker_As_Of=str(self._wanted))
            if status == 200:
                topics, as_of = LIVE.search(page).groups()
                self._topics = set(topics.decode().split())
                self.seen.append((time.time(), float(as_of)))
            else:
                self._behind.set()
            await asyncio.sleep(0.05 if status in (0, 200) else 2)

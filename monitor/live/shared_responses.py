"""Answers many viewers' refreshes of one page with one request to Django, and no thread for the others."""

import asyncio
from collections.abc import Hashable
from dataclasses import dataclass

from monitor.lib import cache
from monitor.lib.asgi_types import Application, Message, Receive, Send
from monitor.live.pages import AS_OF, AUDIENCE

KNOWN_SECONDS, KEPT_SECONDS = 10, 2


@dataclass(frozen=True, slots=True)
class _Reply:
    start: Message
    body: bytes

    def values(self, header: str) -> list[bytes]:
        return [value for name, value in self.start["headers"] if name.lower() == header.lower().encode()]

    async def send(self, send: Send, cookies: list[bytes]) -> None:
        headers = [*self.start["headers"], *((b"Set-Cookie", it) for it in cookies)]
        await send(self.start | {"headers": headers})
        await send({"type": "http.response.body", "body": self.body})


class SharedResponses:
    """Django says which audience a viewer belongs to. That is believed of their cookies for a moment."""

    def __init__(self, application: Application) -> None:
        self._application = application
        self._coming: dict[Hashable, asyncio.Event] = {}

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        cookies, wanted = headers.get(b"cookie", b""), _wanted(scope["method"], headers)
        if wanted is None or not cookies:
            await self._application(scope, receive, send)
            cache.delete(cookies)  # that may have been a sign-out, or a change of zone
            return
        known, renewed = cache.get(cookies), []
        # A page that another process has made may know of a change before we do.
        if not known or headers.get(AUDIENCE.lower().encode(), known) != known:
            renewed = (await self._ask(scope | {"method": "HEAD"}, cookies)).values("Set-Cookie")
        reply = await self._shared(scope, cookies, wanted)
        await reply.send(send, renewed)

    async def _shared(self, scope: Message, cookies: bytes, wanted: float) -> _Reply:
        if not (audience := cache.get(cookies)):
            return await self._ask(scope, cookies)
        key = dict(scope["headers"]).get(b"host"), scope["path"], scope["query_string"], audience
        while (kept := cache.get(key)) is None or kept[0] < wanted:
            if key in self._coming:
                await self._coming[key].wait()
                continue
            self._coming[key] = asyncio.Event()
            try:
                reply = await self._ask(scope, cookies)
                if reply.values(AUDIENCE) == [audience] and not reply.values("Set-Cookie"):
                    as_of = float(reply.values(AS_OF)[0])
                    cache.put(key, (as_of, reply), KEPT_SECONDS, len(reply.body) // 1000)
                return reply
            finally:
                self._coming.pop(key).set()
        return kept[1]  # type: ignore[no-any-return]

    async def _ask(self, scope: Message, cookies: bytes) -> _Reply:
        messages: asyncio.Queue[Message] = asyncio.Queue()
        await self._application(scope, _no_body, messages.put)
        start, *parts = (messages.get_nowait() for _ in range(messages.qsize()))
        reply = _Reply(start, b"".join(it.get("body", b"") for it in parts))
        cache.delete(cookies)
        for audience in reply.values(AUDIENCE):
            cache.put(cookies, audience, KNOWN_SECONDS, len(cookies) // 1000)
        return reply


async def _no_body() -> Message:
    return {"type": "http.request"}


def _wanted(method: str, headers: dict[bytes, bytes]) -> float | None:
    if method != "GET" or b"hx-request" not in headers:
        return None
    try:
        return float(headers[AS_OF.lower().encode()])
    except (KeyError, ValueError):
        return None

"""Answers a crowd's refreshes of one page with one request to Django, and no thread for the others."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, NamedTuple

from cachetools import TTLCache

from monitor.live.pages import AS_OF, AUDIENCE

KNOWN_SECONDS, KEPT_SECONDS = 10, 2
MOST_VIEWERS, MOST_BYTES = 10_000, 50_000_000

Message = dict[str, Any]
Send = Callable[[Message], Awaitable[None]]


class _Reply(NamedTuple):
    as_of: float
    messages: list[Message]

    @property
    def size(self) -> int:
        return sum(len(it.get("body", b"")) for it in self.messages)


class Crowd:
    """Django says of a live page whom else it would suit. That is believed of its cookies for a moment."""

    def __init__(self, application: Callable[..., Awaitable[None]]) -> None:
        self._application = application
        self._audiences: TTLCache[bytes, bytes] = TTLCache(MOST_VIEWERS, KNOWN_SECONDS)
        self._replies: TTLCache[Hashable, _Reply] = TTLCache(
            MOST_BYTES, KEPT_SECONDS, getsizeof=lambda it: it.size
        )
        self._coming: dict[Hashable, asyncio.Event] = {}

    async def __call__(self, scope: Message, receive: Any, send: Send) -> None:
        headers = dict(scope["headers"])
        cookies, wanted = headers.get(b"cookie", b""), _wanted(scope["method"], headers)
        if wanted is None or not cookies:
            await self._application(scope, receive, send)
            self._audiences.pop(cookies, None)  # that may have been a sign-out, or a change of zone
            return
        page = headers.get(b"host"), scope["path"], scope["query_string"]
        for message in await self._answer(scope, receive, page, cookies, wanted):
            await send(message)

    async def _answer(
        self, scope: Message, receive: Any, page: Hashable, cookies: bytes, wanted: float
    ) -> list[Message]:
        if not (audience := self._audiences.get(cookies)):
            return await self._ask(scope, receive, page, cookies)
        key = page, audience
        while (reply := self._replies.get(key)) is None or reply.as_of < wanted:
            if key not in self._coming:
                self._coming[key] = asyncio.Event()
                try:
                    return await self._ask(scope, receive, page, cookies)
                finally:
                    self._coming.pop(key).set()
            await self._coming[key].wait()
        return reply.messages

    async def _ask(self, scope: Message, receive: Any, page: Hashable, cookies: bytes) -> list[Message]:
        messages: list[Message] = []

        async def keep(message: Message) -> None:
            messages.append(message)

        await self._application(scope, receive, keep)
        headers = {name.lower(): value for message in messages for name, value in message.get("headers", ())}
        if (audience := headers.get(AUDIENCE.lower().encode())) and b"set-cookie" not in headers:
            self._audiences[cookies] = audience
            reply = _Reply(float(headers[AS_OF.lower().encode()]), messages)
            if reply.size <= MOST_BYTES:
                self._replies[page, audience] = reply
        else:
            self._audiences.pop(cookies, None)
        return messages


def _wanted(method: str, headers: dict[bytes, bytes]) -> float | None:
    try:
        return (
            float(headers[AS_OF.lower().encode()]) if method == "GET" and b"hx-request" in headers else None
        )
    except (KeyError, ValueError):
        return None

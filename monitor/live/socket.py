"""The socket that a live page holds open. It carries hints, and the page fetches what changed."""

import asyncio
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from channels.auth import get_user
from channels.generic.websocket import AsyncJsonWebsocketConsumer
from django.conf import settings
from django.db import DatabaseError
from django.http.request import split_domain_port, validate_host

from monitor.live.listener import listener

SIGNED_OUT = 4401
USER_CHECKED_EVERY = 60


class LiveSocket(AsyncJsonWebsocketConsumer):
    _tasks: tuple[asyncio.Task[None], ...] = ()

    async def connect(self) -> None:
        if not (self._from_our_own_page() and await self._signed_in()):
            await self.close()
            return
        await self.accept()
        self._tasks = (asyncio.create_task(self._send_changes()), asyncio.create_task(self._watch_user()))

    async def disconnect(self, code: int) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def receive(self, *args: Any, **kwargs: Any) -> None:
        """Pages have nothing to say."""

    async def _send_changes(self) -> None:
        with listener.subscribed() as subscription:
            topics: list[str] = []
            while True:
                await self.send_json(
                    {
                        "changed": topics,
                        "as_of": listener.as_of,
                        "changed_at": listener.changed_at,
                        "listening": listener.listening,
                        "version": settings.STATIC_URL,
                    }
                )
                topics = await subscription.take()

    async def _watch_user(self) -> None:
        while True:
            await asyncio.sleep(USER_CHECKED_EVERY)
            try:
                if listener.listening and not await self._signed_in():
                    await self.close(SIGNED_OUT)
                    return
            except DatabaseError:
                continue  # nothing changes, and so nothing leaks, while the database is away

    async def _signed_in(self) -> bool:
        # A session object keeps what it first read, and would not notice a sign-out.
        key = self.scope["cookies"].get(settings.SESSION_COOKIE_NAME)
        session = import_module(settings.SESSION_ENGINE).SessionStore(key)
        scope: Any = {"session": session}
        return bool((await get_user(scope)).is_authenticated)

    def _from_our_own_page(self) -> bool:
        """Cookies are shared by all ports of a host, so its name alone is not enough."""
        headers = {name: value.decode("latin-1") for name, value in self.scope["headers"]}
        origin, host = headers.get(b"origin", ""), headers.get(b"host", "")
        if settings.TASKER_URL and origin == "://".join(urlsplit(settings.TASKER_URL)[:2]):
            return True
        allowed = validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)
        return allowed and origin in (f"http://{host}", f"https://{host}")

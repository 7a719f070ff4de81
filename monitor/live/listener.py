"""Listens to the database, and tells the sockets of this process what has changed."""

import asyncio
import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import psycopg
from django.db import connection

from monitor.lib.postgres import direct_connection
from monitor.lib.topics import PAGES, Topic, topics_in

QUIET_SECONDS = 0.25  # the least time between two messages
TICK_SECONDS = 5  # how often pages follow the clock, and the connection is checked
RETRY_SECONDS = 1
MOST_TOPICS = 200

logger = logging.getLogger(__name__)


class Subscription:
    """What one socket has yet to be told. Changes merge, so a slow reader neither queues nor loses any."""

    def __init__(self) -> None:
        self._topics: set[str] = set()
        self._news = asyncio.Event()

    def add(self, topics: Iterable[str]) -> None:
        self._topics.update(topics)
        if len(self._topics) > MOST_TOPICS:
            self._topics = {Topic.EVERYTHING}
        self._news.set()

    async def take(self) -> list[str]:
        await self._news.wait()
        self._news.clear()
        topics, self._topics = self._topics, set()
        return sorted(topics)


class Listener:
    def __init__(self) -> None:
        self.listening = False
        self.as_of = 0.0  # the database's clock; every change that was passed on is older
        self.changed_at = 0.0  # likewise, as of the last change
        self._subscriptions: set[Subscription] = set()

    @contextmanager
    def subscribed(self) -> Iterator[Subscription]:
        subscription = Subscription()
        self._subscriptions.add(subscription)
        try:
            yield subscription
        finally:
            self._subscriptions.remove(subscription)

    async def run(self) -> None:
        while True:
            try:
                await self._listen()
            except psycopg.Error as error:
                if self.listening:
                    logger.warning("Live updates wait for the database: %s", error)
            self.listening = False
            self._tell([])
            await asyncio.sleep(RETRY_SECONDS)

    async def _listen(self) -> None:
        database = await psycopg.AsyncConnection.connect(**direct_connection("listener"))
        async with database:
            await database.execute(f"LISTEN {PAGES}")
            # Whatever cut this connection has probably cut the pool's too.
            await asyncio.to_thread(connection.pool.check)  # type: ignore[attr-defined]
            self.listening = True
            topics: set[str] = {Topic.EVERYTHING}
            tick = time.monotonic() + TICK_SECONDS
            while True:
                await self._pass_on(database, topics)
                topics = await _announced(database, QUIET_SECONDS)
                topics = topics or await _announced(database, max(tick - time.monotonic(), 0), stop_after=1)
                if time.monotonic() >= tick:
                    topics, tick = topics | {Topic.CLOCK}, time.monotonic() + TICK_SECONDS

    async def _pass_on(self, database: psycopg.AsyncConnection, topics: set[str]) -> None:
        clock = await database.execute("SELECT date_part('epoch', clock_timestamp())")
        ((self.as_of,),) = await clock.fetchall()
        if topics - {Topic.CLOCK}:
            self.changed_at = self.as_of
        self._tell(topics)

    def _tell(self, topics: Iterable[str]) -> None:
        for subscription in self._subscriptions:
            subscription.add(topics)


async def _announced(
    database: psycopg.AsyncConnection, seconds: float, stop_after: int | None = None
) -> set[str]:
    notices = database.notifies(timeout=seconds, stop_after=stop_after)
    return topics_in([notice async for notice in notices])


listener = Listener()

"""Listens to the database, and tells the sockets of this process what has changed."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import psycopg
from django.db import connection

from monitor.lib.postgres import direct_connection
from monitor.lib.topics import PAGES, Topic, name_of, topics_in
from monitor.services.service import Service

QUIET_SECONDS = 0.25  # the least time between two messages
TICK_SECONDS = 5  # how often pages follow the clock, and the connection is checked
MOST_TOPICS = 400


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


class Listener(Service):
    """Its thread waits for the database. All that the sockets read is changed on their event loop."""

    name, longest_backoff = "listener for live pages", 1
    loop: asyncio.AbstractEventLoop

    def __init__(self) -> None:
        super().__init__()
        self.listening = False
        self.as_of = 0.0  # the database's clock; every change that was passed on is older
        self.changed_at = 0.0  # likewise, as of the last change
        self._subscriptions: set[Subscription] = set()
        self._database: psycopg.Connection | None = None
        self._tick_at, self._was_quiet = 0.0, True
        self._changes_in_a_row = 0

    @contextmanager
    def subscribed(self) -> Iterator[Subscription]:
        subscription = Subscription()
        self._subscriptions.add(subscription)
        try:
            yield subscription
        finally:
            self._subscriptions.remove(subscription)

    def step(self) -> float:
        if self._database is None:
            self._database = psycopg.connect(**direct_connection("listener"))
            self._database.execute(f"LISTEN {PAGES}")
            connection.pool.check()  # type: ignore[attr-defined]  # whatever cut ours has cut the pool's too
            topics: set[str] = {Topic.EVERYTHING}
        else:
            topics = self._gathered(self._database)
        if time.monotonic() >= self._tick_at:
            topics, self._tick_at = topics | {Topic.CLOCK}, time.monotonic() + TICK_SECONDS
        if topics:
            ((as_of,),) = self._database.execute("SELECT date_part('epoch', clock_timestamp())").fetchall()
            self.loop.call_soon_threadsafe(self._tell, topics, as_of)
        return 0

    def _gathered(self, database: psycopg.Connection) -> set[str]:
        """While runs keep changing, new cards wait a moment for the next change, and share its refresh."""
        topics = topics_in(database.notifies(timeout=QUIET_SECONDS, stop_after=self._was_quiet or None))
        until = time.monotonic() + QUIET_SECONDS
        while self._changes_in_a_row > 1 and _are_cards(topics) and (left := until - time.monotonic()) > 0:
            topics |= topics_in(database.notifies(timeout=left, stop_after=1))
        if _are_cards(topics) or (self._was_quiet and not topics):
            self._changes_in_a_row = 0
        elif topics:
            self._changes_in_a_row += 1
        self._was_quiet = not topics
        return topics

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None
            self.loop.call_soon_threadsafe(self._tell, set(), self.as_of)

    def _tell(self, topics: set[str], as_of: float) -> None:
        """No topics mean that the connection is lost."""
        self.listening, self.as_of = bool(topics), as_of
        if topics - {Topic.CLOCK}:
            self.changed_at = as_of
        for subscription in self._subscriptions:
            subscription.add(topics)


def _are_cards(topics: set[str]) -> bool:
    return bool(topics) and all(name_of(it) in (Topic.CARDS, Topic.CARDS_OF) for it in topics)


listener = Listener()

"""One dispatcher leads, by an advisory lock; the others stand by.

The lock is held by the connection through which the leader writes, and PostgreSQL ends that connection
if it falls silent. So a leader that was deposed, even one that does not know it yet, can record nothing.
"""

import itertools
import logging
import selectors
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import psycopg
from django.conf import settings
from django.db import connection, connections

from monitor.dispatch.dispatcher import Dispatcher
from monitor.dispatch.executors import LocalExecutor
from monitor.dispatch.restored import is_paused
from monitor.dispatch.workers import BrokerSender
from monitor.lib.locks import DISPATCHER_LOCK, STANDBY_LOCK
from monitor.lib.postgres import direct_connection, fetch
from monitor.lib.topics import DISPATCHER, Topic, publish, topics_in
from monitor.services.coordinator import coordinated, running
from monitor.services.service import Service, Stopped

ASK_EVERY = 0.25  # seconds; whether to stop, and whether the lock is free
HOLDERS = """
SELECT count(*) FROM pg_locks
WHERE locktype = 'advisory' AND granted AND classid = 0 AND objid = %s AND objsubid = 1
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
# Its statements touch a few rows by their keys, and keep plans that were made while the tables were small.
SESSION = """
SET idle_session_timeout = {silence}; SET idle_in_transaction_session_timeout = {silence};
SET jit = off; SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
SET enable_bitmapscan = off; SET plan_cache_mode = force_generic_plan; SET statement_timeout = 0
"""

logger = logging.getLogger(__name__)


def has_leader() -> bool:
    return bool(fetch(int, HOLDERS, DISPATCHER_LOCK)[0])


def dispatch(
    should_stop: Callable[[], bool],
    only: Collection[int] | None = None,
    tell: Callable[[str], None] = logger.info,
) -> None:
    """Leads whenever it can, until `should_stop`. One with `only` some runs gives way to one with all."""
    broker = BrokerSender() if settings.TASKER_BROKER_URL else None
    service = DispatcherService(should_stop, only, tell, broker)
    with coordinated(service), running(*[broker] if broker else []):
        service.run()


class DispatcherService(Service):
    """It takes its lock itself, because the lock must be on the connection that writes."""

    name, longest_backoff = "dispatcher", 2
    _database: psycopg.Connection | None
    _dispatcher: Dispatcher | None

    def __init__(
        self,
        should_stop: Callable[[], bool],
        only: Collection[int] | None,
        tell: Callable[[str], None],
        broker: BrokerSender | None = None,
    ) -> None:
        super().__init__()
        self._should_stop, self._only, self._tell = should_stop, only, tell
        self._local, self._send = LocalExecutor(), broker.send if broker else None
        self.stuck_after, self._held = settings.TASKER_LEASE_SECONDS, ExitStack()
        self.close()

    def step(self) -> float:
        if self._only is None and self._should_stop():  # this needs no database, which may be away
            raise Stopped
        database = self._database = self._database or self._connect()
        if self._only is not None and (self._should_stop() or (not self.active and is_paused())):
            raise Stopped
        # The query also shows PostgreSQL that a leader is alive.
        gives_way = fetch(int, HOLDERS, STANDBY_LOCK)[0] and self._only is not None
        if gives_way and self.active:
            self.close()
            return 0
        if (dispatcher := self._dispatcher or self._try_to_lead(database, bool(gives_way))) is None:
            return ASK_EVERY
        until = time.monotonic() + ASK_EVERY
        while time.monotonic() < until:
            topics = topics_in(database.notifies(timeout=0))
            self._local.wait(0 if topics else min(dispatcher.rest(), ASK_EVERY))
            dispatcher.step(topics or topics_in(database.notifies(timeout=0)))
        return 0

    def close(self) -> None:
        self._held.close()
        self._database = self._dispatcher = None
        self.active, self._asked = False, itertools.count()

    def _connect(self) -> psycopg.Connection:
        database = self._held.enter_context(_own_connection())
        if self._only is None:
            fetch(str, "SELECT pg_advisory_lock_shared(%s)", STANDBY_LOCK)
        return database

    def _try_to_lead(self, database: psycopg.Connection, gives_way: bool) -> Dispatcher | None:
        paused, asked = is_paused(), next(self._asked)
        if gives_way or paused or not fetch(bool, "SELECT pg_try_advisory_lock(%s)", DISPATCHER_LOCK)[0]:
            if not asked:
                why = "This restored copy is paused" if paused else "Another dispatcher leads"
                self._tell(f"{why}; this one stands by.")
            if asked % 4 == 0:
                self._local.sweep()
            self._local.wait(0)
            return None
        self.active = True
        self._tell("This dispatcher leads.")
        self._dispatcher = Dispatcher(self._local, self._send, self._only)
        publish(Topic.SCENARIOS)
        self._local.selector.register(socket := database.fileno(), selectors.EVENT_READ)
        self._held.callback(self._local.selector.unregister, socket)
        return self._dispatcher


@contextmanager
def _own_connection() -> Iterator[psycopg.Connection]:
    """For its duration, this thread's queries go through a connection that is in no pool."""
    pooled, direct = connections["default"], direct_connection("dispatcher")
    options: dict[str, Any] = psycopg.conninfo.conninfo_to_dict(direct.pop("conninfo")) | direct
    del options["autocommit"]
    name = options.pop("dbname", options.get("user", ""))
    blank = dict.fromkeys(("USER", "PASSWORD", "HOST", "PORT"), "")
    own = {
        **pooled.settings_dict,
        **blank,
        "NAME": name,
        "OPTIONS": {**options, "prepare_threshold": 5},
        "CONN_HEALTH_CHECKS": False,
    }
    connections["default"] = type(pooled)(own, "default")
    try:
        with connection.cursor() as cursor:
            cursor.execute(SESSION.format(silence=round(settings.TASKER_LEASE_SECONDS * 1000 * 2 / 3)))
            cursor.execute(f"LISTEN {DISPATCHER}")
        yield connection.connection
    finally:
        connection.close()
        connections["default"] = pooled

"""One dispatcher leads, by an advisory lock; the others stand by.

The lock is held by the connection through which the leader writes, and PostgreSQL ends that connection
if it falls silent. So a leader that was deposed, even one that does not know it yet, can record nothing.
"""

import itertools
import logging
import selectors
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection, connections

from monitor.dispatch.dispatcher import Dispatcher
from monitor.dispatch.executors import LocalExecutor
from monitor.dispatch.restored import is_paused
from monitor.dispatch.workers import sender
from monitor.lib.locks import DISPATCHER_LOCK, STANDBY_LOCK
from monitor.lib.postgres import direct_connection, fetch
from monitor.lib.topics import DISPATCHER, Topic, publish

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
    local, send = LocalExecutor(), sender() if settings.TASKER_BROKER_URL else None
    trouble = None
    while True:
        try:
            with _own_connection() as database:
                if not _stand_by(local, should_stop, only, tell):
                    return
                tell("This dispatcher leads.")
                trouble = None
                if _lead(
                    database, local, Dispatcher(local, send, only), should_stop, gives_way=only is not None
                ):
                    return
        except (DatabaseError, psycopg.Error, TimeoutError) as error:
            if type(error) is not trouble:
                logger.warning("The dispatcher has lost its lead, and will try again: %s", str(error).strip())
            trouble = type(error)
        except Exception:
            logger.exception("The dispatcher starts again")
            time.sleep(2)
        local.wait(2 * ASK_EVERY)
        with suppress(DatabaseError):
            if only is None and should_stop():
                return


def _stand_by(
    local: LocalExecutor, should_stop: Callable[[], bool], only: object, tell: Callable[[str], None]
) -> bool:
    if only is None:
        fetch(str, "SELECT pg_advisory_lock_shared(%s)", STANDBY_LOCK)
    for asked in itertools.count():
        if should_stop():
            return False
        gives_way = only is not None and fetch(int, HOLDERS, STANDBY_LOCK)[0]
        if (paused := is_paused()) and only is not None:
            return False
        if not (gives_way or paused) and fetch(bool, "SELECT pg_try_advisory_lock(%s)", DISPATCHER_LOCK)[0]:
            break
        if not asked:
            why = "This restored copy is paused" if paused else "Another dispatcher leads"
            tell(f"{why}; this one stands by.")
        if asked % 4 == 0:
            local.sweep()
        local.wait(0)
        time.sleep(ASK_EVERY)
    return True


def _lead(
    database: psycopg.Connection,
    local: LocalExecutor,
    dispatcher: Dispatcher,
    should_stop: Callable[[], bool],
    gives_way: bool,
) -> bool:
    """Tells whether it was told to stop."""
    publish(Topic.SCENARIOS)
    socket, ask_at = database.fileno(), 0.0
    local.selector.register(socket, selectors.EVENT_READ)
    try:
        while True:
            if time.monotonic() >= ask_at:
                # The query also shows PostgreSQL that this leader is alive.
                others, ask_at = fetch(int, HOLDERS, STANDBY_LOCK)[0], time.monotonic() + ASK_EVERY
                if (stop := should_stop()) or (gives_way and others):
                    return stop
            topics = _topics(database)
            local.wait(0 if topics else min(dispatcher.rest(), ASK_EVERY))
            dispatcher.step(topics or _topics(database))
    finally:
        local.selector.unregister(socket)


def _topics(database: psycopg.Connection) -> set[str]:
    return {topic for notice in database.notifies(timeout=0) for topic in notice.payload.split(",")}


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

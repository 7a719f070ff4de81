"""Our advisory locks in PostgreSQL, in one place so that no two share a number, and how to wait for one."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from itertools import count
from typing import TypeVar

from django.db import OperationalError, connection, transaction
from psycopg.errors import LockNotAvailable

from monitor.lib.backoff import backoff
from monitor.lib.postgres import fetch
from monitor.lib.refusals import Overloaded

MIGRATION_LOCK, FIRST_ADMIN_LOCK, IMPORT_LOCK, FORECASTER_LOCK = range(0x7A5C_0001, 0x7A5C_0005)
APPLY_LOCK, DISPATCHER_LOCK, STANDBY_LOCK, FOLLOWER_LOCK = range(0x7A5C_0005, 0x7A5C_0009)
WATCHER_LOCK, PRUNING_LOCK, FOLDER_LOCK, ALERTS_LOCK, IN_USE_LOCK = range(0x7A5C_0009, 0x7A5C_000E)
KEEPER_LOCK, DELIVERIES_LOCK = range(0x7A5C_000E, 0x7A5C_0010)  # the second goes with a scenario's id
REPORT_FOLDER_LOCK, REPORTS_LOCK, DIGESTS_LOCK = range(0x7A5C_0010, 0x7A5C_0013)

MOST_WAITING, LONGEST_PAUSE = 64, 1  # each takes one of the threads that answer requests; seconds
Result = TypeVar("Result")

_waiting = threading.BoundedSemaphore(MOST_WAITING)


def take_turn(lock: int) -> None:
    """Waits for the lock, and holds it until the transaction ends."""
    fetch(str, "SELECT pg_advisory_xact_lock(%s)", lock)


def patiently(
    work: Callable[[], Result], lock: int | None = None, waiting: Callable[[], None] = lambda: None
) -> Result:
    """Does it in a transaction, with that lock. Behind a long write, it waits without a pooled connection."""
    with ExitStack() as place_in_line:
        for tries in count():
            try:
                with transaction.atomic():
                    if lock is None:
                        fetch(str, "SELECT set_config('lock_timeout', '100ms', true)")
                    if lock is None or fetch(bool, "SELECT pg_try_advisory_xact_lock(%s)", lock)[0]:
                        return work()
            except OperationalError as error:
                if not isinstance(error.__cause__, LockNotAvailable):
                    raise
            if not tries:
                if not _waiting.acquire(blocking=False):
                    raise Overloaded(
                        "too many requests are waiting for an import to end; try again in a moment"
                    )
                place_in_line.callback(_waiting.release)
            connection.close()
            waiting()
            time.sleep(backoff(tries + 1, 0.05, LONGEST_PAUSE))
    raise AssertionError

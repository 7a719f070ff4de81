"""The thread that keeps the cards current. Every web process has one, and one of them leads."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from django.db import DatabaseError, connection

from analytics.milestones.upkeep import TOPIC, Backtests, refresh_outlooks
from monitor.live.listener import direct_connection
from monitor.locks import FORECASTER_LOCK
from monitor.store.announcing import CHANNEL

PAUSE_SECONDS, LONGEST_SLEEP = 0.2, 2

logger = logging.getLogger(__name__)


@contextmanager
def forecasting() -> Iterator[None]:
    stopped = threading.Event()
    thread = threading.Thread(target=_run, args=[stopped], name="forecaster", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join(5)


def _run(stopped: threading.Event) -> None:
    while not stopped.is_set():
        try:
            with psycopg.connect(**direct_connection("forecaster")) as database:
                while not database.execute(
                    f"SELECT 1 WHERE pg_try_advisory_lock({FORECASTER_LOCK})"
                ).rowcount:
                    if stopped.wait(LONGEST_SLEEP):
                        return
                database.execute(f"LISTEN {CHANNEL}")
                _lead(database, stopped)
        except (psycopg.Error, DatabaseError) as error:
            logger.info("The forecaster waits for the database: %s", error)
        except Exception:
            logger.exception("The forecaster starts again")
        stopped.wait(LONGEST_SLEEP)


def _lead(database: psycopg.Connection, stopped: threading.Event) -> None:
    backtests = Backtests()
    while not stopped.is_set():
        began = time.thread_time()
        try:
            busy = refresh_outlooks() or backtests.step()
        finally:
            connection.close()
        # It rests at least as long as it computed, which leaves the pages half of this process.
        stopped.wait(max(time.thread_time() - began, 0 if busy else PAUSE_SECONDS))
        wake_at = time.monotonic() + (0 if busy else LONGEST_SLEEP)
        while not _news(database) and time.monotonic() < wake_at and not stopped.wait(PAUSE_SECONDS / 2):
            pass


def _news(database: psycopg.Connection) -> bool:
    return any([not it.payload.startswith((TOPIC, "samples")) for it in database.notifies(timeout=0)])  # noqa: C419

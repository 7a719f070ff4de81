"""Threads that work beside a web process's requests."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import AbstractContextManager, contextmanager

import psycopg
from django.db import DatabaseError, InterfaceError, connection

from monitor.lib.postgres import direct_connection

RETRY_SECONDS = 2
PASSING = psycopg.OperationalError, DatabaseError, InterfaceError, BrokenExecutor

logger = logging.getLogger(__name__)


@contextmanager
def on_duty(name: str, work: Callable[[threading.Event], None]) -> Iterator[None]:
    """`work` is started again whenever it ends, until the event that it is given is set."""
    stopped = threading.Event()

    def run() -> None:
        while not stopped.is_set():
            try:
                work(stopped)
            except PASSING as error:
                logger.info("The %s waits: %s", name, error)
            except Exception:
                logger.exception("The %s starts again", name)
            connection.close()
            stopped.wait(RETRY_SECONDS)

    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join(2)


def leading(
    name: str, lock: int, work: Callable[[psycopg.Connection, threading.Event], None]
) -> AbstractContextManager[None]:
    """Of all processes, only the one that holds the lock works."""

    def lead(stopped: threading.Event) -> None:
        with psycopg.connect(**direct_connection(name)) as database:
            while not database.execute(f"SELECT 1 WHERE pg_try_advisory_lock({lock})").rowcount:
                if stopped.wait(RETRY_SECONDS):
                    return
            work(database, stopped)

    return on_duty(name, lead)

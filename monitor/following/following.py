"""Keeps a mirror going through whatever fails on the other side: for `tasker sync`, and for `serve`."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from datetime import datetime
from functools import partial

import psycopg
from django.db import connection

from monitor.duties import leading, on_duty
from monitor.following import status
from monitor.following.airflow import Mirror
from monitor.lib.locks import FOLLOWER_LOCK
from monitor.lib.refusals import Refusal
from monitor.models import Source
from monitor.sources.airflow.client import Client, NotSignedIn, Unavailable
from monitor.sources.airflow.credentials import credentials_for
from monitor.store.write import Receipt

LONGEST_PAUSE, SIGN_IN_PAUSE = 15, 60  # trying a wrong password often can lock the account
MOST_FAILURES = 4
CHECK_SECONDS = 1

Pause = Callable[[float], None]
Stored = Callable[[Receipt], None]

logger = logging.getLogger(__name__)


class _Stopped(BaseException):
    pass


def sync_once(source: Source, stored: Stored, pause: Pause = time.sleep) -> None:
    """Gives up at once if Airflow never answered, and else after several failures in a row."""
    with _mirror(source, stored, pause) as mirror:
        failures = 0
        while True:
            try:
                mirror.poll()
                while not source.history_read:
                    mirror.read_history(source.poll_seconds)
                    failures = 0
                return mirror.retry_unread()
            except Refusal as error:
                failures += 1
                if (
                    not isinstance(error, Unavailable)
                    or not mirror.client.answered_at
                    or failures > MOST_FAILURES
                ):
                    status.record_error(source, error)
                    raise
                pause(2 ** (failures - 1))


def follow(source: Source, stored: Stored = lambda _: None, pause: Pause = time.sleep) -> None:
    """Ends only by an exception."""
    with _mirror(source, stored, pause) as mirror:
        failures = 0
        while True:
            try:
                mirror.poll()
                if source.history_read:
                    pause(source.poll_seconds)
                else:
                    mirror.read_history(source.poll_seconds)
                failures = 0
            except Refusal as error:
                if not failures:
                    logger.warning("%s: %s", source, error)
                failures += 1
                status.record_error(
                    source, error, contacted_at=mirror.client.answered_at or source.contacted_at
                )
                pause(
                    SIGN_IN_PAUSE
                    if isinstance(error, NotSignedIn)
                    else min(2 ** (failures - 1), LONGEST_PAUSE)
                )


def following() -> AbstractContextManager[None]:
    return leading("follower", FOLLOWER_LOCK, _follow_saved_sources)


@contextmanager
def _mirror(source: Source, stored: Stored, pause: Pause) -> Iterator[Mirror]:
    try:
        credentials = credentials_for(source.url, source.credentials)
    except Refusal as refusal:
        status.record_error(source, refusal)
        raise
    with closing(Client(source.url, credentials, pause)) as client:
        yield Mirror(source, client, stored)


def _follow_saved_sources(database: psycopg.Connection, stopped: threading.Event) -> None:
    """A thread for each, which starts afresh when an admin changes its source."""
    going: dict[tuple[int, datetime], ExitStack] = {}
    try:
        while not stopped.is_set():
            # On the connection that holds the lock, so that its loss is noticed.
            saved = database.execute(
                "SELECT id, changed_at FROM monitor_source WHERE kind = 'airflow' AND active"
            )
            wanted = set(saved.fetchall())
            for key in going.keys() - wanted:
                going.pop(key).close()
            for key in wanted - going.keys():
                going[key] = ExitStack()
                going[key].enter_context(on_duty("follower", partial(_follow_saved, key[0])))
            stopped.wait(CHECK_SECONDS)
    finally:
        for stack in going.values():
            stack.close()


def _follow_saved(source_id: int, stopped: threading.Event) -> None:
    def pause(seconds: float) -> None:
        connection.close()  # an Airflow that hangs must not keep one of the pool's
        if stopped.wait(seconds):
            raise _Stopped

    with suppress(_Stopped, Source.DoesNotExist):
        try:
            follow(Source.objects.get(id=source_id), pause=pause)
        except Refusal:  # it has no credentials, as the Sources page says
            pause(SIGN_IN_PAUSE)

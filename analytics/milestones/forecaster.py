"""The thread that keeps the cards current. Every web process has one, and one of them leads."""

import threading
import time
from contextlib import AbstractContextManager

import psycopg
from django.db import connection

from analytics.milestones.upkeep import Backtests, refresh_outlooks
from monitor.duties import leading
from monitor.lib.locks import FORECASTER_LOCK
from monitor.lib.topics import PAGES, Topic

PAUSE_SECONDS, LONGEST_SLEEP = 0.2, 2
REST = 4  # times as long as it computed, which leaves requests most of this process


def forecasting() -> AbstractContextManager[None]:
    return leading("forecaster", FORECASTER_LOCK, _lead)


def _lead(database: psycopg.Connection, stopped: threading.Event) -> None:
    database.execute(f"LISTEN {PAGES}")
    backtests = Backtests()
    while not stopped.is_set():
        began = time.thread_time()
        try:
            busy = refresh_outlooks() or backtests.step()
        finally:
            connection.close()
        stopped.wait(max(REST * (time.thread_time() - began), 0 if busy else PAUSE_SECONDS))
        wake_at = time.monotonic() + (0 if busy else LONGEST_SLEEP)
        while not _news(database) and time.monotonic() < wake_at and not stopped.wait(PAUSE_SECONDS / 2):
            pass


def _news(database: psycopg.Connection) -> bool:
    topics = {it.payload for it in database.notifies(timeout=0)}
    return any(not it.startswith((Topic.CARDS, "samples", "sources", "advice", "alerts")) for it in topics)

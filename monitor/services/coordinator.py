"""Runs services. One connection wakes them, takes the leads that they need, and writes their heartbeats."""

import os
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import psycopg

from monitor.documents.values import clean_message
from monitor.lib.locks import IN_USE_LOCK
from monitor.lib.postgres import as_columns, direct_connection
from monitor.lib.topics import PAGES, SERVICES, Topic, name_of, topics_in
from monitor.services.service import Service

BEAT_SECONDS, LOOK_SECONDS, STOP_SECONDS = 2, 0.25, 2
# PostgreSQL ends the session of a frozen process, so that another takes its leads.
SESSION = f"""
SET idle_session_timeout = '1min'; SET synchronous_commit = off; SELECT pg_advisory_lock_shared({IN_USE_LOCK})
"""
BEAT = """
WITH replaced AS (
    DELETE FROM monitor_heartbeat
    WHERE backend = pg_backend_pid() OR at < now() - interval '1 hour'
)
INSERT INTO monitor_heartbeat (backend, process, name, active, failures, error, at, busy_for, stuck_after)
SELECT pg_backend_pid(), %s, name, active, failures, error, now(), busy_for, stuck_after
FROM unnest(%s::text[], %s::bool[], %s::int[], %s::text[], %s::float8[], %s::float8[])
    AS given(name, active, failures, error, busy_for, stuck_after)
"""


@contextmanager
def running(*services: Service, elsewhere: Sequence[str] = ()) -> Iterator[None]:
    """Each in a thread. `elsewhere` names services that must run too, so that their absence is noticed."""
    threads = [it.start() for it in services]
    with coordinated(*services, elsewhere=elsewhere) if services else nullcontext():
        try:
            yield
        finally:
            for it in services:
                it.stop()
            until = time.monotonic() + STOP_SECONDS
            for thread, it in zip(threads, services, strict=True):
                thread.join(None if it.must_close else max(until - time.monotonic(), 0))


@contextmanager
def coordinated(*services: Service, elsewhere: Sequence[str] = ()) -> Iterator[None]:
    """For services whose `run` the caller calls itself."""
    coordinator = Coordinator(services, elsewhere)
    thread = coordinator.start()
    try:
        yield
    finally:
        coordinator.stop()
        thread.join(STOP_SECONDS)


class Coordinator(Service):
    name, least_rest, longest_backoff = "coordinator of services", 0.05, 2

    def __init__(self, services: Sequence[Service], elsewhere: Sequence[str] = ()) -> None:
        super().__init__()
        self._services, self._elsewhere = services, elsewhere
        self._listeners = [it for it in services if it.topics]
        self._database: psycopg.Connection | None = None
        self._reported: object = None
        self._beat_at = 0.0

    def step(self) -> float:
        database = self._database or self._connect()
        every = [it for service in self._services for it in (service, *service.children())]
        if time.monotonic() >= self._beat_at or self._reported != _states(every):
            self._take_leads(database)
            self._beat(database, every)
        if not self._listeners:
            return LOOK_SECONDS
        topics = topics_in(database.notifies(timeout=LOOK_SECONDS, stop_after=1))
        for service in self._listeners:
            if its := [it for it in topics if name_of(it) in service.topics]:
                service.hear(its)
        return 0

    def close(self) -> None:
        for service in self._services:
            if service.lock and service.active:
                service.active = False
                service.wake()
        if self._database:
            self._database.close()
        self._database, self._beat_at = None, 0

    def _connect(self) -> psycopg.Connection:
        self._database = psycopg.connect(**direct_connection("services"))
        self._database.execute(SESSION + f"; LISTEN {PAGES}; LISTEN {SERVICES}" * bool(self._listeners))
        return self._database

    def _take_leads(self, database: psycopg.Connection) -> None:
        for it in self._services:
            if it.lock and not it.active:
                it.active = bool(database.execute(f"SELECT WHERE pg_try_advisory_lock({it.lock})").rowcount)
                it.hear([Topic.EVERYTHING])  # whatever was published while it did not lead

    def _beat(self, database: psycopg.Connection, every: list[Service]) -> None:
        self._reported, now = _states(every), time.monotonic()
        rows = [
            (
                *(it.name, it.active, it.failures, clean_message(it.error)),
                *(now - (it.busy_since or now), float(it.stuck_after + BEAT_SECONDS)),
            )
            for it in every
        ]
        rows += [(name, False, 0, "", 0.0, 0.0) for name in self._elsewhere]
        database.execute(BEAT, [f"{socket.gethostname()}:{os.getpid()}", *as_columns(rows)])
        self._beat_at = now + BEAT_SECONDS


def _states(services: list[Service]) -> object:
    return [(it.name, it.active, it.failures) for it in services]

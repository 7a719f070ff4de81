"""The one pool of processes, for work that would slow the requests of a web process."""

import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from functools import partial
from queue import LifoQueue
from threading import Lock
from typing import Any, TypeVar

import django
from django.db import connections
from loky import ProcessPoolExecutor

from monitor.lib.cache import cached
from monitor.lib.postgres import fetch
from monitor.services.pool_process import is_in_the_pool, load, set_up

COMPUTERS, IDLE_SECONDS = 2, 60  # each process ends when idle, so a quiet console does not pay its memory
LOW_PRIORITY = 10
MANY_RUNS, LONGEST_WAIT = 50, 1.5  # seconds
ACTIVE_RUNS = (
    f"SELECT count(*) FROM (SELECT FROM tasker_active_runs WHERE state = 'running' LIMIT {MANY_RUNS}) runs"
)

Result = TypeVar("Result")


class _Worker:
    """While its process is starting, the work is done here."""

    def __init__(self, initializer: Callable[[], None]) -> None:
        self._initializer = initializer
        self._executor: ProcessPoolExecutor | None = None
        self._started: Future[None] = Future()
        self._up_until = 0.0

    def run(self, work: Callable[..., Result], arguments: tuple[Any, ...], call: Any = None) -> Result:
        self._executor = self._executor or ProcessPoolExecutor(
            1, timeout=IDLE_SECONDS, initializer=self._initializer
        )
        try:
            if time.monotonic() > self._up_until:
                self._started = self._executor.submit(load, work.__module__)
            self._up_until = time.monotonic() + IDLE_SECONDS
            if not self._started.done():
                return work(*arguments)
            return self._executor.submit(call or work, *arguments).result()  # type: ignore[no-any-return]
        except BrokenExecutor:
            self._executor, self._up_until = None, 0
            raise


def _set_up_with_django(niceness: int) -> None:
    set_up(niceness)
    django.setup()


def _then_disconnect(work: Callable[..., Result], *arguments: Any) -> Result:
    try:
        return work(*arguments)
    finally:
        connections.close_all()


_writer = _Worker(partial(_set_up_with_django, 0))
_assistant = _Worker(partial(_set_up_with_django, LOW_PRIORITY))
_assistants_turn = Lock()
# The one that was used last is taken first, so the other starts only when it is busy.
_free: LifoQueue[_Worker] = LifoQueue()
for _ in range(COMPUTERS):
    _free.put(_Worker(partial(set_up, LOW_PRIORITY)))


def compute_in_pool(work: Callable[..., Result], *arguments: Any) -> Result:
    """For a pure analysis. It runs at a low priority, and without Django."""
    if is_in_the_pool():
        return work(*arguments)
    worker = _free.get()
    try:
        return worker.run(work, arguments)
    finally:
        _free.put(worker)


def write_in_pool(work: Callable[[], Result]) -> Result:
    """For work with the database. It has a process of its own, so no analysis holds it up."""
    return _writer.run(work, (), partial(_then_disconnect, work))


def in_pool_if_busy(work: Callable[..., Result], *arguments: Any) -> Result:
    """For work with the database that follows from changes. While many runs are running, it would fill
    this process, so it is done in another, at a low priority."""
    if cached("running runs", lambda: fetch(int, ACTIVE_RUNS)[0], seconds=5) < MANY_RUNS:
        return work(*arguments)
    connections.close_all()  # requests need them more than one who only waits
    if not _assistants_turn.acquire(timeout=LONGEST_WAIT):  # a large forecast must not hold up the record
        return work(*arguments)
    try:
        return _assistant.run(work, arguments, partial(_then_disconnect, work))
    finally:
        _assistants_turn.release()

"""The one pool of processes, for work that would slow the requests of a web process."""

import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import nullcontext
from importlib import import_module
from queue import LifoQueue
from typing import Any, TypeVar

import django
import psutil
from django.db import connections
from loky import ProcessPoolExecutor

PROCESSES, IDLE_SECONDS = 3, 60  # each ends when idle, so a quiet console does not pay its memory

Result = TypeVar("Result")


class _Worker:
    def __init__(self) -> None:
        self._executor: ProcessPoolExecutor | None = None
        self._started: Future[None] = Future()
        self._up_until = 0.0

    def run(self, work: Callable[..., Result], arguments: tuple[Any, ...], urgent: bool) -> Result:
        self._executor = self._executor or ProcessPoolExecutor(1, timeout=IDLE_SECONDS, initializer=_set_up)
        try:
            if time.monotonic() > self._up_until:
                self._started = self._executor.submit(_load, work.__module__)
            self._up_until = time.monotonic() + IDLE_SECONDS
            if not self._started.done():
                return work(*arguments)
            return self._executor.submit(_call, work, arguments, urgent).result()  # type: ignore[no-any-return]
        except BrokenExecutor:
            self._executor, self._up_until = None, 0
            raise


# The one that was used last is taken first, so the others start only when it is busy.
_free: LifoQueue[_Worker] = LifoQueue()
for _ in range(PROCESSES):
    _free.put(_Worker())
_not_urgent = threading.Semaphore(PROCESSES - 1)
_low_priority = ThreadPoolExecutor(1, initializer=os.nice, initargs=(10,))  # Linux has one for each thread


def run_in_pool(work: Callable[..., Result], *arguments: Any, urgent: bool = False) -> Result:
    """While a process is starting, the work is done here. Urgent work has its own, at full priority."""
    with nullcontext() if urgent else _not_urgent:
        worker = _free.get()
        try:
            return worker.run(work, arguments, urgent)
        finally:
            _free.put(worker)


def _set_up() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=[psutil.Process().parent()], daemon=True).start()
    os.environ["PGAPPNAME"] = "tasker pool"
    django.setup()


def _load(module: str) -> None:
    import_module(module)


def _call(work: Callable[..., Result], arguments: tuple[Any, ...], urgent: bool) -> Result:
    try:
        return work(*arguments) if urgent else _low_priority.submit(work, *arguments).result()
    finally:
        connections.close_all()


def _end_with(parent: psutil.Process) -> None:
    parent.wait()
    os._exit(0)

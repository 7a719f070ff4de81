"""Moves a duty's work to another process while there is much of it: requests and it would slow each other."""

import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from functools import cached_property
from importlib import import_module
from typing import TypeVar

import django
import psutil
from loky import ProcessPoolExecutor

BEGINS_AT, ENDS_BELOW = 0.2, 0.03  # shares of the time
WINDOW_SECONDS, IDLE_SECONDS = 5, 60

Result = TypeVar("Result")


class Helper:
    """The process ends after an idle minute, so a quiet console does not pay its memory."""

    def __init__(self) -> None:
        self._started: Future[None] | None = None  # None while there is little work
        self._window_end = self._spent = 0.0

    @property
    def in_use(self) -> bool:
        """Until the process has started, which takes a second or two, the work is done here."""
        return self._started is not None and self._started.done()

    def run(self, work: Callable[[], Result]) -> Result:
        began = time.monotonic()
        try:
            result: Result = self._process.submit(work).result() if self.in_use else work()
            self._count(time.monotonic() - began, work.__module__)
        except BrokenExecutor:
            del self._process
            self._started = None
            raise
        return result

    def _count(self, seconds: float, module: str) -> None:
        self._spent += seconds
        if self._started is None and self._spent > BEGINS_AT * WINDOW_SECONDS:
            self._started = self._process.submit(_load, module)
        if (now := time.monotonic()) > self._window_end:
            if self._spent < ENDS_BELOW * WINDOW_SECONDS:
                self._started = None
            self._window_end, self._spent = now + WINDOW_SECONDS, 0

    @cached_property
    def _process(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, timeout=IDLE_SECONDS, initializer=_set_up)


def _set_up() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=[psutil.Process().parent()], daemon=True).start()
    django.setup()


def _load(module: str) -> None:
    import_module(module)


def _end_with(parent: psutil.Process) -> None:
    parent.wait()
    os._exit(0)

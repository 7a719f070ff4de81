"""Moves a duty's work to another process while there is much of it: requests and it would slow each other."""

import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor

import django
import psutil
from loky import ProcessPoolExecutor

BEGINS_AT, ENDS_BELOW = 0.2, 0.03  # shares of the time
WINDOW_SECONDS, IDLE_SECONDS = 5, 60


class Helper:
    """The process ends after an idle minute, so a quiet console does not pay its memory."""

    def __init__(self) -> None:
        self.in_use = False
        self._process = _new_process()
        self._window_end = self._spent = 0.0

    def run(self, work: Callable[[], None]) -> None:
        began = time.monotonic()
        try:
            self._process.submit(work).result() if self.in_use else work()
        except BrokenExecutor:
            self._process = _new_process()
            raise
        self._spent += (now := time.monotonic()) - began
        self.in_use |= self._spent > BEGINS_AT * WINDOW_SECONDS
        if now > self._window_end:
            self.in_use &= self._spent > ENDS_BELOW * WINDOW_SECONDS
            self._window_end, self._spent = now + WINDOW_SECONDS, 0


def _new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, timeout=IDLE_SECONDS, initializer=_set_up)


def _set_up() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=[psutil.Process().parent()], daemon=True).start()
    django.setup()


def _end_with(parent: psutil.Process) -> None:
    parent.wait()
    os._exit(0)

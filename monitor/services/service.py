"""A piece of background work. A subclass writes `step`, which a test can call without a thread."""

import logging
import threading
import time
from collections.abc import Collection
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from typing import Any

import psycopg
from django.db import InterfaceError, OperationalError, connections

from monitor.lib.backoff import backoff
from monitor.lib.refusals import Refusal
from monitor.lib.topics import Topic

# After one of these, no other work would succeed either.
OUTAGES = psycopg.OperationalError, OperationalError, InterfaceError, BrokenExecutor
STANDBY_SECONDS = 60

logger = logging.getLogger(__name__)


class Stopped(BaseException):
    """Not an Exception, so that it passes the handlers within a step."""


class Service:
    name: str
    topics: Collection[Topic] = ()  # these wake it early
    lock: int | None = None  # with one, it steps only in the process that leads by holding it
    first_after: float = 0  # seconds, like the rest
    least_rest: float = 0  # between two steps, whatever wakes it
    longest_backoff: float = 5
    must_close = False  # at the end, its process waits for `close` however long that takes
    stuck_after: float = 60  # within a step, since it began or last called `pause`

    def __init__(self) -> None:
        self.active = self.lock is None  # if not, it stands by
        self.failures, self.error = 0, ""
        self.busy_since: float | None = None
        self._stopped, self._woken = threading.Event(), threading.Event()
        self._connection: Any = None

    def step(self) -> float:
        """Does a little work. Gives the most seconds until the next step."""
        raise NotImplementedError

    def close(self) -> None:
        """Drops what it keeps between steps: after a failure, when it loses the lead, and at the end."""

    def children(self) -> list["Service"]:
        """The services that it has started itself, for their heartbeats."""
        return []

    def start(self) -> threading.Thread:
        thread = threading.Thread(target=self.run, name=self.name, daemon=True)
        thread.start()
        return thread

    def stop(self) -> None:
        self._stopped.set()
        self.wake()

    def hear(self, topics: Collection[str]) -> None:
        """Those of its `topics` that were published, with their ids. It is called from another thread."""
        self.wake()

    def wake(self) -> None:
        self._woken.set()

    def run(self) -> None:
        self._connection = connections["default"]
        try:
            with suppress(Stopped):
                self.pause(self.first_after)
                while True:
                    self._woken.clear()
                    self.pause(0)
                    rest, until = self.turn()
                    self.pause(rest)
                    self.busy_since = None
                    self._woken.wait(until - rest)
        finally:
            self.close()

    def turn(self) -> tuple[float, float]:
        """One step, with its failure noted. Gives the least and the most seconds until the next."""
        try:
            if self.active or self.lock is None:
                seconds = self.step()
            else:
                self.close()
                seconds = STANDBY_SECONDS
        except Exception as error:
            self._note(error)
            self.close()
            return (seconds := backoff(self.failures, 0.5, self.longest_backoff)), seconds
        self.failures, self.error = 0, ""
        return self.least_rest, seconds

    def pause(self, seconds: float = 0) -> None:
        """Waits without a pooled connection. A long step calls it now and then, as a sign of life."""
        if self._connection:
            self._connection.close()
        self.busy_since = None
        if self._stopped.wait(seconds):
            raise Stopped
        self.busy_since = time.monotonic()

    def _note(self, error: Exception) -> None:
        """A failure that repeats is logged once."""
        kind, text = type(error).__name__, str(error).strip().partition("\n")[0]
        if not self.error.startswith(f"{kind}:"):
            is_a_bug = not isinstance(error, (*OUTAGES, Refusal, TimeoutError))
            level = logging.ERROR if is_a_bug else logging.WARNING
            logger.log(level, "The %s will try again: %s", self.name, text, exc_info=is_a_bug)
        self.failures, self.error = self.failures + 1, f"{kind}: {text}"

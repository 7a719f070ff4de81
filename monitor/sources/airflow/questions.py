"""Asks Airflow for something once, or again now and then while it may yet come."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

from monitor.lib.refusals import Refusal
from monitor.sources.airflow.client import Client
from monitor.sources.base import NotSignedIn, Unavailable
from monitor.sources.http import Forbidden

PAUSES = 1, 3, 10, 30, 120  # seconds between requests for what a task has yet to write

Answer = TypeVar("Answer")


@dataclass(slots=True)
class _Question:
    answer: Any = None
    asked: int = 0
    again_at: float | None = 0
    is_closed: bool = False


class Questions:
    def __init__(self, client: Client) -> None:
        self._client, self._questions = client, dict[Hashable, _Question]()
        self.due_at = float("inf")  # when an open question is worth asking again
        self._open: set[Hashable] = set()

    @property
    def any_open(self) -> bool:
        return bool(self._open)

    def begin_anew(self) -> None:
        """Before all that still matters is asked again."""
        self.due_at = float("inf")
        self._open.clear()

    def once(
        self, name: Hashable, ask: Callable[[], Answer | None], may_yet_come: bool = False
    ) -> Answer | None:
        """Whatever Airflow refuses costs the answer, and not the run."""
        it = self._questions.setdefault(name, _Question())
        is_due = it.again_at is not None and it.again_at <= time.monotonic()
        if not it.is_closed and (is_due or not may_yet_come):
            try:
                it.answer = ask()
            except NotSignedIn:
                raise
            except Forbidden:
                it.is_closed = True
            except Unavailable:
                self._client.check_it_answers()
            except Refusal:
                pass
            it.is_closed |= it.answer is not None or not may_yet_come
            it.again_at = time.monotonic() + PAUSES[it.asked] if it.asked < len(PAUSES) else None
            it.asked += 1
        if not it.is_closed:
            self._open.add(name)
        if not it.is_closed and it.again_at is not None:
            self.due_at = min(self.due_at, it.again_at)
        return it.answer  # type: ignore[no-any-return]

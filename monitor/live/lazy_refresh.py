"""Lets a costly part of a live page lag behind, so that it does not hold back the rest."""

import time
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from datetime import tzinfo
from typing import Generic, TypeVar

from django.utils import timezone

from monitor.lib.cache import get, lock_for, put
from monitor.services.service import Service

Value = TypeVar("Value")

CHEAP, OLDEST = 0.02, 4  # seconds; the second is under the clock's tick, so a quiet page catches up
REST = 20  # times as long as it took; a part that takes long may so grow older than `OLDEST`
SIZE = 500

_wanted: deque[Callable[[], object]] = deque()


class Refresher(Service):
    """If one fails, the last one expires, and a request meets the same trouble."""

    name = "page refresher"

    def step(self) -> float:
        while _wanted:
            _wanted.popleft()()
            self.pause()
        return 60


refresher = Refresher()


@dataclass(slots=True)
class _Part(Generic[Value]):
    value: Value
    took: float
    made_at: float
    renewing: bool = False


def lazily_refreshed(key: Hashable, compute: Callable[[], Value]) -> Value:
    """While a costly one is asked for again and again, gives the last, and has the next worked out."""
    zone = timezone.get_current_timezone()
    last: _Part[Value] | None = get((key, zone))
    if last is None or last.took < CHEAP:
        return _renewed(key, zone, compute)
    if not last.renewing and time.monotonic() - last.made_at > REST * last.took:
        last.renewing = True
        _wanted.append(timezone.override(zone)(lambda: _renewed(key, zone, compute)))
        refresher.wake()
    return last.value


def _renewed(key: Hashable, zone: tzinfo, compute: Callable[[], Value]) -> Value:
    with lock_for((key, zone)):
        began = time.monotonic()
        part = _Part(compute(), time.monotonic() - began, time.monotonic())
    put((key, zone), part, max(OLDEST, 2 * REST * part.took), SIZE)
    return part.value

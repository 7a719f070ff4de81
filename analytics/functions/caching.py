"""Caches the results of the costly SQL functions."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Generic, TypeVar

from django.utils.timezone import now

from monitor.functions.calling import call
from monitor.lib import counters
from monitor.lib.cache import cached

Value = TypeVar("Value")

# Within the promised two seconds, with room for the query itself.
ACTIVITY_CHECKED_EVERY = timedelta(seconds=1.5)


@dataclass
class Cached(Generic[Value]):
    value: Value
    calculated_at: datetime
    activity_version: int | None
    checked_at: datetime  # when that version was last found to be the current one
    hit: bool = False


def cached_call(
    key: Hashable, compute: Callable[[], Value], seconds: float, until_activity: bool = False
) -> Cached[Value]:
    """`key` holds the function and every argument. Callers who miss together cause one query."""
    hit = True

    def calculate() -> Cached[Value]:
        nonlocal hit
        # Read before the figures, so that a write between the two only ends their life early.
        hit, asked, version = False, now(), activity_version() if until_activity else None
        return Cached(compute(), asked, version, asked)

    def is_fresh(entry: Cached[Value]) -> bool:
        if (asked := now()) >= entry.calculated_at + timedelta(seconds=seconds):
            return False
        if until_activity and asked >= entry.checked_at + ACTIVITY_CHECKED_EVERY:
            if activity_version() != entry.activity_version:
                return False
            entry.checked_at = asked
        return True

    entry = cached(("function", key), calculate, seconds, _size, is_fresh)
    counters.add("cache", "hit" if hit else "miss")
    return replace(entry, hit=hit)


def _size(entry: Cached[Value]) -> int:
    return len(entry.value) if isinstance(entry.value, tuple) else 100


def activity_version() -> int:
    return call(int, "tasker_activity_version")[0]

"""Keeps the results of the costly functions in Django's cache."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Generic, TypeVar, cast

from django.core.cache import cache
from django.utils.timezone import now

from monitor.functions.calling import call
from monitor.lib import counters
from monitor.lib.cache import turn_for

Value = TypeVar("Value")

# Within the promised two seconds, with room for the query itself.
ACTIVITY_CHECKED_EVERY = timedelta(seconds=1.5)


@dataclass(frozen=True)
class Cached(Generic[Value]):
    value: Value
    calculated_at: datetime
    hit: bool
    trusted_until: datetime
    activity_version: int | None


def cached(
    key: object, compute: Callable[[], Value], seconds: float, until_activity: bool = False
) -> Cached[Value]:
    """`key` holds the function and every argument. Callers who miss together cause one query."""
    entry = _entry(key, compute, seconds, until_activity)
    counters.add("cache", "hit" if entry.hit else "miss")
    return entry


def _entry(key: object, compute: Callable[[], Value], seconds: float, until_activity: bool) -> Cached[Value]:
    name = f"tasker:{hashlib.sha256(repr(key).encode()).hexdigest()}"
    entry: Cached[Value] | None = cache.get(name)
    if entry and now() < entry.trusted_until:
        return entry
    with turn_for(name):
        entry = cast("Cached[Value] | None", cache.get(name))
        asked = now()
        if entry and asked < entry.trusted_until:
            return entry
        # Read before the figures, so that a write between the two only ends their life early.
        version = activity_version() if until_activity else None
        lifetime = timedelta(seconds=seconds)
        if entry is None or entry.activity_version != version or asked >= entry.calculated_at + lifetime:
            entry = Cached(compute(), asked, hit=False, trusted_until=asked, activity_version=version)
        expiry = entry.calculated_at + lifetime
        trusted_until = min(asked + ACTIVITY_CHECKED_EVERY, expiry) if until_activity else expiry
        cache.set(name, replace(entry, hit=True, trusted_until=trusted_until), seconds)
        return entry


def activity_version() -> int:
    return call(int, "tasker_activity_version")[0]

"""Lets the requests of one process share a costly result. Nobody may change what it gives."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from cachetools import TLRUCache

Value = TypeVar("Value")

CAPACITY = 250_000  # in tasks, each of which stands for about a kilobyte


class _Entry(NamedTuple):
    value: Any
    seconds: float
    size: int


_kept: TLRUCache[Hashable, _Entry] = TLRUCache(
    CAPACITY, lambda _, entry, now: now + entry.seconds, getsizeof=lambda entry: entry.size
)
_turns: WeakValueDictionary[Hashable, threading.Semaphore] = WeakValueDictionary()
_lock = threading.Lock()


def shared(
    key: Hashable,
    compute: Callable[[], Value],
    seconds: float,
    size: Callable[[Value], int],
    usable: Callable[[Value], bool] = lambda _: True,
) -> Value:
    """Callers who miss together cause one computation. Unlike Django's cache, this copies nothing."""
    if (entry := _entry(key)) is None or not usable(entry.value):
        with turn_for(key):
            if (entry := _entry(key)) is None or not usable(entry.value):
                value = compute()
                entry = _Entry(value, seconds, min(size(value) + 10, CAPACITY))
                with _lock:
                    _kept[key] = entry
    found: Value = entry.value
    return found


def peek(key: Hashable) -> Any:
    """What has been computed already, or None."""
    entry = _entry(key)
    return entry and entry.value


def turn_for(key: Hashable) -> threading.Semaphore:
    with _lock:
        return _turns.setdefault(key, threading.Semaphore())


def forget_all() -> None:
    with _lock:
        _kept.clear()


def _entry(key: Hashable) -> _Entry | None:
    with _lock:
        return _kept.get(key)

"""The one in-memory cache of a process. Unlike Django's it copies nothing, so never change what it gives."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from cachetools import TLRUCache
from django.db import connection

Value = TypeVar("Value")

CAPACITY = 250_000  # a size is in kilobytes, which is about one for each task of a run


class _Entry(NamedTuple):
    value: Any
    seconds: float
    size: int


_entries: TLRUCache[Hashable, _Entry] = TLRUCache(
    CAPACITY, lambda _, entry, now: now + entry.seconds, getsizeof=lambda entry: entry.size
)
_key_locks: WeakValueDictionary[Hashable, threading.Semaphore] = WeakValueDictionary()
_lock = threading.Lock()
_of_the_round: ContextVar[dict[Hashable, Any] | None] = ContextVar("round", default=None)


def cached(
    key: Hashable,
    compute: Callable[[], Value],
    seconds: float,
    size: Callable[[Value], int] = lambda _: 1,
    usable: Callable[[Value], bool] = lambda _: True,
) -> Value:
    """Callers who miss together cause one computation."""
    if (entry := _entry(key)) is None or not usable(entry.value):
        with lock_for(key):
            if (entry := _entry(key)) is None or not usable(entry.value):
                put(key, value := compute(), seconds, size(value))
                return value
    return entry.value  # type: ignore[no-any-return]


@contextmanager
def one_round() -> Iterator[None]:
    """Note the versions of its results before it begins. Then none is newer than what it was made from."""
    token = _of_the_round.set({})
    try:
        yield
    finally:
        _of_the_round.reset(token)


def once_a_round(key: Hashable, compute: Callable[[], Value]) -> Value:
    """Outside `one_round`, it computes each time."""
    if (known := _of_the_round.get()) is None:
        return compute()
    if key not in known:
        known[key] = compute()
    return known[key]  # type: ignore[no-any-return]


def get(key: Hashable) -> Any:
    entry = _entry(key)
    return entry and entry.value


def put(key: Hashable, value: object, seconds: float, size: int = 1) -> None:
    with _lock:
        _entries[key] = _Entry(value, seconds, min(size + 10, CAPACITY))


def delete(key: Hashable) -> None:
    with _lock:
        _entries.pop(key, None)


def clear() -> None:
    with _lock:
        _entries.clear()


def lock_for(key: Hashable) -> threading.Semaphore:
    # Those who wait for this lock may hold all the pool's connections, so its holder must have one already.
    connection.ensure_connection()
    with _lock:
        return _key_locks.setdefault(key, threading.Semaphore())


def _entry(key: Hashable) -> _Entry | None:
    with _lock:
        return _entries.get(key)

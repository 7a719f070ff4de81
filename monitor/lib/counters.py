"""What this process has counted since it last reported."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

BOUNDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)  # seconds

_lock = threading.Lock()
_counts: defaultdict[tuple[str, str], float] = defaultdict(float)


def add(name: str, label: str, amount: float = 1) -> None:
    with _lock:
        _counts[name, label] += amount


def take() -> dict[tuple[str, str], float]:
    with _lock:
        taken = dict(_counts)
        _counts.clear()
    return taken


@contextmanager
def timed(function: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    seconds = time.perf_counter() - began
    add("calls", function)
    add("seconds", function, seconds)
    if bound := next((it for it in BOUNDS if seconds <= it), None):
        add(f"calls up to {bound}", function)

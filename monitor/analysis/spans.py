"""Stretches of time, and step curves over them."""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, compress
from operator import itemgetter, ne

import numpy as np
from numpy.typing import NDArray

from monitor.analysis.snapshot import Span

MANY_SPANS = 150
END = itemgetter(1)

Array = NDArray[np.float64]


def total(spans: Iterable[Span]) -> float:
    return sum(end - start for start, end in spans)


def joined(spans: Iterable[Span], gap: float = 0) -> list[Span]:
    """The spans in order, with those that overlap, or lie within `gap`, made one."""
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start - result[-1][1] <= gap:
            if end > result[-1][1]:
                result[-1] = (result[-1][0], end)
        elif end > start:
            result.append((start, end))
    return result


def common(these: list[Span], those: list[Span]) -> list[Span]:
    """The time in both. Each list is in order and free of overlaps."""
    result = []
    i = j = 0
    while i < len(these) and j < len(those):
        start, end = max(these[i][0], those[j][0]), min(these[i][1], those[j][1])
        if start < end:
            result.append((start, end))
        if these[i][1] < those[j][1]:
            i += 1
        else:
            j += 1
    return result


def without(these: list[Span], those: list[Span]) -> list[Span]:
    """The time in `these` but not in `those`. Each list is in order and free of overlaps."""
    ends = [float("-inf"), *(end for _, end in those)]
    starts = [*(start for start, _ in those), float("inf")]
    return common(these, list(zip(ends, starts, strict=True)))


def touches(spans: list[Span], start: float, end: float) -> bool:
    """Whether any of the ordered spans overlaps the one from `start` to `end`."""
    position = bisect_right(spans, start, key=END)
    return position < len(spans) and spans[position][0] < end


@dataclass(frozen=True, slots=True)
class Curve:
    """`values[i]` holds from `times[i]` until the next time. It is 0 before the first."""

    times: Sequence[float]
    values: list[float]

    def __eq__(self, other: object) -> bool:
        """The times may be in a list or, to save memory, in an array."""
        return isinstance(other, Curve) and ([*self.times], self.values) == ([*other.times], other.values)

    @classmethod
    def of(cls, amounts: Iterable[tuple[float, float, float]]) -> "Curve":
        """The sum of the amounts, each of which holds from its start until just before its end."""
        listed = list(amounts)
        if len(listed) > MANY_SPANS:
            table = np.fromiter(chain.from_iterable(listed), float, 3 * len(listed))
            return cls.of_arrays(*table.reshape(-1, 3).T)
        changes: defaultdict[float, float] = defaultdict(float)
        for start, end, amount in listed:
            changes[start] += amount
            changes[end] -= amount
        times = sorted(time for time, change in changes.items() if change)
        values = list(accumulate(map(changes.__getitem__, times)))
        # Fractional weights must return to 0.
        return cls(times, values if all(map(float.is_integer, values)) else [round(it, 9) for it in values])

    @classmethod
    def of_arrays(cls, starts: Array, ends: Array, amounts: Array | float = 1) -> "Curve":
        """As `of`. It is quicker for many spans, and slower for few."""
        moments, amounts = np.concatenate([starts, ends]), np.broadcast_to(amounts, len(starts))
        times = np.unique(moments)
        changes = np.bincount(
            times.searchsorted(moments), np.concatenate([amounts, -amounts]), len(times)
        ).round(9)
        # The few different values share their objects, which halves the curve's memory.
        values = np.cumsum(changes)[changes != 0].round(9) + 0.0
        levels = np.unique(values)
        shared = levels.astype(object)[levels.searchsorted(values)].tolist()
        return cls(array("d", times[changes != 0].astype(float).tobytes()), shared)

    @property
    def peak(self) -> float:
        return max(self.values, default=0)

    def integral(self) -> Callable[[float], float]:
        """Gives the area under the curve up to a moment."""
        times, values = self.times, self.values
        steps = (value * (end - start) for value, start, end in zip(values, times, times[1:], strict=False))
        areas = list(accumulate(steps, initial=0.0))

        def area_until(moment: float) -> float:
            at = bisect_right(times, moment) - 1
            return areas[at] + values[at] * (moment - times[at]) if at >= 0 else 0

        return area_until

    def where(self, test: Callable[[float], bool], start: float, end: float) -> list[Span]:
        """The stretches between `start` and `end` in which the value passes the test."""
        if start >= end:
            return []
        first, last = bisect_right(self.times, start), bisect_left(self.times, end)
        values = [self.values[first - 1] if first else 0, *self.values[first:last]]
        passes = {value: bool(test(value)) for value in set(values)}
        passing = [False, *map(passes.__getitem__, values), False]
        turns = list(compress([start, *self.times[first:last], end], map(ne, passing, passing[1:])))
        return list(zip(turns[::2], turns[1::2], strict=True))

    def within(self, start: float, end: float) -> "Curve":
        """Begins at `start` with the value that held then."""
        first, last = bisect_right(self.times, start), bisect_right(self.times, end)
        if not first or not self.values[first - 1]:
            return Curve(self.times[first:last], self.values[first:last])
        return Curve([start, *self.times[first:last]], self.values[first - 1 : last])

    def thinned(self, points: int) -> "Curve":
        """About `points` steps, for drawing. Each slice of time keeps its peak and its last value."""
        if len(self.times) <= points:
            return self
        times, values = np.array(self.times), np.array(self.values)
        slices = ((times - times[0]) / (times[-1] - times[0]) * (points // 2)).astype(int)
        firsts = np.flatnonzero(np.diff(slices, prepend=-1))
        ends = np.append(firsts[1:], len(times))
        peaks = np.flatnonzero(values == np.repeat(np.maximum.reduceat(values, firsts), ends - firsts))
        kept = np.union1d(peaks[np.searchsorted(peaks, firsts)], ends - 1)
        return Curve(times[kept].tolist(), values[kept].tolist())

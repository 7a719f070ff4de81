"""The order that a flow's code gives its tasks. Prefect records only that one took another's result."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

MOST_EDGES_OF_A_PAUSE = 10_000


class Call(NamedTuple):
    name: str
    at: datetime
    ended_at: datetime | None
    parents: Sequence[str] = ()  # those that Prefect states; none of them is yet to be taken


class Order:
    """Where everything had ended before the next call, the code is taken to have waited for all of it.

    Such a call begins a batch. Calls of one function stay together: those of a map seem to come only as a
    worker is free. One that came once all of its batch had ended may have waited for it, or for a worker.
    """

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.guessed: dict[str, list[str]] = {}  # the further parents, in the order of the calls
        self.unknown: list[str] = []
        self._places: dict[str, int] = {}
        self._last_of_function: dict[str, int] = {}
        self._likes: list[int] = []  # of each call, the place of the one before it with the same function
        self._ends: list[datetime] = []  # when all up to each call had ended, as far as they have
        self._starts = [0]  # of the batches
        # Of the last batch: what its roots follow, and how many roots it has.
        self._waited_for: list[Call] = []
        self._roots = 0

    def take(self, calls: Iterable[Call]) -> set[str]:
        """Takes the calls that have changed, and new ones in their order. Returns whose guess may differ."""
        known, last_start = len(self.calls), self._starts[-1]
        first, with_other_parents = known, list[Call]()
        for call in calls:
            if (place := self._places.get(call.name)) is None:
                self._append(call)
            elif (before := self.calls[place]) != call:
                self.calls[place], first = call, min(first, place)
                with_other_parents += [before, call] if before.parents != call.parents else []
        batches = len(self._starts)
        self._judge(first)
        is_same_batch = first >= last_start and len(self._starts) == batches
        has_same_roots = not self._roots_of(with_other_parents, last_start, len(self.calls))
        if is_same_batch and has_same_roots and self._extend(known):
            return {it.name for it in self.calls[known:]}
        return self._guess(min(first, last_start))

    def _append(self, call: Call) -> None:
        function = call.name.partition("[")[0]
        self._likes.append(self._last_of_function.get(function, -1))
        self._places[call.name] = self._last_of_function[function] = len(self.calls)
        self.calls.append(call)

    def _judge(self, first: int) -> None:
        """From that place on, until a call that has not ended. All behind that one are in its batch."""
        first = min(first, len(self._ends))
        del self._ends[first:], self._starts[bisect_left(self._starts, first, lo=1) :]
        del self.unknown[bisect_left(self.unknown, first, key=self._places.__getitem__) :]
        for place in range(first, len(self.calls)):
            call = self.calls[place]
            if self._ends and self._ends[-1] <= call.at:
                if self._likes[place] < self._starts[-1]:
                    self._starts.append(place)
                elif not call.parents:
                    self.unknown.append(call.name)
            if not call.ended_at:
                return
            # A worker's clock may put a call before its parent, and a guess must not make a cycle of that.
            later = (at for it in call.parents if (at := self._places.get(it, -1)) > place)
            parents_called = (self.calls[at].at + timedelta.resolution for at in later)
            self._ends.append(max([call.ended_at, *self._ends[-1:], *parents_called]))

    def _extend(self, first: int) -> bool:
        """Adds the calls from that place to the last batch. False if they change the guesses before them."""
        roots = self._roots_of(self.calls[first:], self._starts[-1], len(self.calls))
        if (
            self._waited_for[1:]
            and (self._roots + len(roots)) * len(self._waited_for) > MOST_EDGES_OF_A_PAUSE
        ):
            return False
        self._add(roots)
        return True

    def _guess(self, first: int) -> set[str]:
        """Anew, from the batch of that call on."""
        number = bisect_right(self._starts, first) - 1
        since = self._starts[number]
        while self.guessed and self._places[next(reversed(self.guessed))] >= since:
            self.guessed.popitem()
        batch = self.calls[self._starts[number - 1] : since] if number else []
        for start, end in pairwise([*self._starts[number:], len(self.calls)]):
            parents = {parent for it in batch for parent in it.parents}
            leaves, batch = [it for it in batch if it.name not in parents], self.calls[start:end]
            roots = self._roots_of(batch, start, end)
            if len(roots) * len(leaves) > MOST_EDGES_OF_A_PAUSE:
                leaves = [max(leaves, key=lambda it: it.ended_at or it.at)]
            self._waited_for, self._roots = leaves, 0
            self._add(roots)
        return {it.name for it in self.calls[since:]}

    def _roots_of(self, calls: list[Call], start: int, end: int) -> list[Call]:
        return [it for it in calls if not any(start <= self._places.get(one, -1) < end for one in it.parents)]

    def _add(self, roots: list[Call]) -> None:
        self._roots += len(roots)
        for root in roots:
            stated = set(root.parents)
            if more := [it.name for it in self._waited_for if it.name not in stated]:
                self.guessed[root.name] = more

"""The order that a flow's code gives its tasks. Prefect records only that one took another's result."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

MOST_EDGES_OF_A_PAUSE = 10_000


class Call(NamedTuple):
    name: str
    at: datetime
    ended_at: datetime | None


def guessed_parents(calls: Sequence[Call], stated: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Where everything had ended before the next call, the code is taken to have waited for all of it."""
    found: dict[str, list[str]] = {}
    last: list[Call] = []
    for batch in _batches(calls):
        names = {it.name for it in batch}
        roots = [it.name for it in batch if names.isdisjoint(stated[it.name])]
        if len(roots) * len(last) > MOST_EDGES_OF_A_PAUSE:
            last = [max(last, key=lambda it: it.ended_at or it.at)]
        found |= {
            root: more for root in roots if (more := [it.name for it in last if it.name not in stated[root]])
        }
        parents = {parent for it in batch for parent in stated[it.name]}
        last = [it for it in batch if it.name not in parents]
    return found


def of_unknown_order(calls: Sequence[Call], stated: Mapping[str, Sequence[str]]) -> list[str]:
    """Calls that came once all of their batch had ended. They may have waited for it, or for a worker."""
    found = []
    for first, *rest in filter(None, _batches(calls)):
        ends_at = first.ended_at
        for call in rest:
            if ends_at and ends_at <= call.at and not stated[call.name]:
                found.append(call.name)
            ends_at = ends_at and call.ended_at and max(ends_at, call.ended_at)
    return found


def _batches(calls: Sequence[Call]) -> Iterator[list[Call]]:
    """Calls of one function stay together: those of a map seem to come only as a worker is free."""
    batch, functions = list[Call](), set[str]()
    ends_at, is_open = None, False
    for call in calls:
        function = call.name.partition("[")[0]
        if not is_open and ends_at and ends_at <= call.at and function not in functions:
            yield batch
            batch, functions = [], set()
        functions.add(function)
        batch.append(call)
        is_open |= call.ended_at is None
        ends_at = max(filter(None, [ends_at, call.ended_at]), default=None)
    yield batch

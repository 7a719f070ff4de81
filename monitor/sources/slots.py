"""A wait for a limit, with those who held its slots meanwhile."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from monitor.documents.schema import WaitDocument

MOST_HOLDERS = 5


class Held(NamedTuple):
    start: float  # a timestamp
    end: float  # infinite while it is held
    name: str


def holder_name(task: str, scenario: str, key: str) -> str:
    """For a task of another run."""
    return f"{task} of {scenario}/{key}"[:500]


def limit_wait(subject: str, since: datetime, until: datetime, slots: Iterable[Held]) -> WaitDocument:
    start, end = since.timestamp(), until.timestamp()
    in_the_way = [it for it in slots if it.start < end and it.end > start]
    in_the_way.sort(key=lambda it: max(it.start, start) - min(it.end, end))
    wait: WaitDocument = {
        "reason": "limit",
        "started_at": since,
        "finished_at": until,
        "subject": subject[:250],
        "tasks": list(dict.fromkeys(it.name for it in in_the_way))[:MOST_HOLDERS],
    }
    if freed := [it for it in in_the_way if it.end <= end]:
        wait["freed_by"] = max(freed, key=lambda it: it.end).name
    return wait

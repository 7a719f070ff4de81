"""Groups a task's failures whose messages differ only in numbers, ids and times."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import NamedTuple

from monitor.lib.wording import without_colours

_MONTHS = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
VARYING = re.compile(
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"  # a UUID
    rf"|\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +(?=\d|{_MONTHS})|(?:{_MONTHS})(?=[ ,.]+\d)|(?<=\d )[AP]M\b)"
    r"|(?<![a-z0-9])(?=[a-z]*\d)[a-z0-9]{8,}"  # an id of letters and digits
    r"|0x[0-9a-f]+|\d+",
    re.IGNORECASE,
)
JOINED = re.compile(r"\0(?:[-:.,/+ TZ]*\0)+")  # one date or amount, however many parts it has


class Failure(NamedTuple):
    run_id: int
    task_id: int
    named_id: int
    number: int
    still_failed: bool
    at: datetime | None
    listed_at: datetime  # its run's place in time
    seconds: float | None
    outcome: str
    message: str


@dataclass(slots=True)
class RecurringError:
    latest: Failure
    count: int = 0
    seconds: float = 0
    run_ids: set[int] = field(default_factory=set)

    def __add__(self, other: "RecurringError") -> "RecurringError":
        latest = max(self.latest, other.latest, key=_recency)
        return RecurringError(
            latest, self.count + other.count, self.seconds + other.seconds, self.run_ids | other.run_ids
        )


Groups = dict[tuple[int, str, str], RecurringError]  # by named task, outcome and pattern


def pattern(message: str) -> str:
    return JOINED.sub("\0", VARYING.sub("\0", " ".join(without_colours(message).split())))


def recurring(failures: Iterable[Failure], besides: Groups | None = None) -> Groups:
    """The most recent first. `besides` are those of other failures, and stay as they are."""
    groups: Groups = {}
    pattern_of = cache(pattern)
    for failure in sorted(failures, key=_recency, reverse=True):
        key = failure.named_id, failure.outcome, pattern_of(failure.message)
        group = groups.get(key) or groups.setdefault(key, RecurringError(failure))
        group.count += 1
        group.seconds += failure.seconds or 0
        group.run_ids.add(failure.run_id)
    if not (groups and besides):
        return besides or groups
    groups = besides | {key: it + besides[key] if key in besides else it for key, it in groups.items()}
    return dict(sorted(groups.items(), key=lambda it: _recency(it[1].latest), reverse=True))


def _recency(it: Failure) -> tuple[datetime, int, datetime, int, int]:
    return it.at or it.listed_at, it.number, it.listed_at, it.run_id, -it.task_id

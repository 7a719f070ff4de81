"""Why a try stayed `scheduled`. Airflow records for how long, and the slots in use meanwhile tell why."""

from collections.abc import Iterable
from datetime import datetime
from math import inf

import numpy as np

from monitor.analysis.spans import Curve, total
from monitor.documents.mapped import task_name
from monitor.documents.schema import WaitDocument
from monitor.sources.airflow.replies import Try
from monitor.sources.slots import Held, holder_name, limit_wait

SHORTEST_WAIT = 1.0  # anything less is the scheduler's own loop
# The scheduler needs a turn or two to fill a slot that has come free.
FULL_SHARE = 0.3
OTHER_LIMIT = "Airflow's scheduler, perhaps because of a limit that is no pool"

Gap = tuple[datetime, datetime]


def gap_of(it: Try, start: datetime | None) -> Gap | None:
    end = it.queued_when
    return (start, end) if start and end and (end - start).total_seconds() >= SHORTEST_WAIT else None


class Capacity:
    """A pool, or a run's `max_active_tasks`, with the tries that held a slot of it."""

    def __init__(self, subject: str, size: int, tries: Iterable[Try], weighed: bool) -> None:
        self._subject, self._size, self._weighed = subject[:250], size, weighed
        slots = [(*span, it) for it in tries if (span := slot_held(it))]
        self._holders = [it for _, _, it in slots]
        self._starts, self._ends = (np.array([slot[side] for slot in slots]) for side in (0, 1))
        self._in_use = Curve.of((start, end, self._cost(it)) for start, end, it in slots)

    def full_share(self, it: Try, gap: Gap) -> float:
        start, end = (moment.timestamp() for moment in gap)
        room = self._size - self._cost(it)
        return total(self._in_use.where(lambda used: used > room, start, end)) / (end - start)

    def wait(self, it: Try, gap: Gap) -> WaitDocument:
        overlapping = np.flatnonzero((self._starts < gap[1].timestamp()) & (self._ends > gap[0].timestamp()))
        slots = (Held(self._starts[at], self._ends[at], _name(self._holders[at], it)) for at in overlapping)
        return limit_wait(self._subject, *gap, slots)

    def _cost(self, it: Try) -> int:
        return it.pool_slots if self._weighed else 1


def capacities(
    pool: str, slots: int | None, limit: int | None, own: list[Try], others: list[Try]
) -> list[Capacity]:
    """Those that a try in this pool needs. `others` are tries of other runs."""
    found = [Capacity(f"the limit of {limit}", limit, own, weighed=False)] if limit else []
    if slots is not None and slots >= 0:
        in_pool = (it for it in (*own, *others) if it.pool == pool)
        found.insert(0, Capacity(f"the load of {slots} on connection {pool}", slots, in_pool, weighed=True))
    return found


def wait_for(it: Try, gap: Gap, needed: list[Capacity]) -> WaitDocument | None:
    """None if none of them was full."""
    shares = [capacity.full_share(it, gap) for capacity in needed]
    return needed[shares.index(max(shares))].wait(it, gap) if max(shares, default=0) >= FULL_SHARE else None


def other_wait(gap: Gap) -> WaitDocument:
    return {
        "reason": "queue",
        "started_at": gap[0],
        "finished_at": gap[1],
        "subject": OTHER_LIMIT,
        "inferred": True,
    }


def slot_held(it: Try) -> tuple[float, float] | None:
    if it.queued_when and it.state in ("queued", "running"):  # its end, if any, is an earlier try's
        return it.queued_when.timestamp(), inf
    if it.queued_when and it.end_date and it.queued_when < it.end_date:
        return it.queued_when.timestamp(), it.end_date.timestamp()
    return None


def _name(holder: Try, waiting: Try) -> str:
    name = task_name(*holder.instance)
    return name if holder.run == waiting.run else holder_name(name, *holder.run)

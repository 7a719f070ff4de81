"""Splits each wait on a path among its reasons."""

from bisect import bisect_left
from collections import Counter, OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import islice

from monitor.admission.levers import partners
from monitor.analysis.limits import Limit, limit_named_in
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import Attempt, Span, Task
from monitor.analysis.spans import common, joined, total, without
from monitor.documents.schema import WaitReason

OFTEN_FULL = 1 / 3
MOST_STAYERS = 64

Slot = tuple[float, float, str]  # from, until, and which task


@dataclass(slots=True)
class Reason:
    kind: WaitReason
    seconds: float
    inferred: bool
    subject: str = ""  # which limit
    holders: Counter[str] = field(default_factory=Counter)  # the tasks in the way, in microseconds of it
    unlisted: int = 0  # how many more were in the way
    freed_by: str | None = None


class WaitSplitter:
    """Ask about waits in order of time: the sweep over each limit's occupants only moves forward."""

    def __init__(self, scheduling: Scheduling) -> None:
        self.scheduling, self.run = scheduling, scheduling.run
        self._sweeps: dict[Limit, _Sweep] = {}
        self._partners = partners(self.run.details["tasks"])

    def split(self, task: Task, attempt: Attempt | None, start: float, end: float) -> list[Reason]:
        """What the source recorded comes first; what is left is inferred. The parts add up to the wait."""
        wait = _OpenWait([(start, end)] if start < end else [])
        if not wait.left:
            return []
        self._claim_recorded(wait, task, attempt)
        wait.claim("startup", [(0, self.scheduling.first_start)], inferred=False)
        if task.details.get("sensor"):
            wait.claim("sensor", wait.left, inferred=False)
        if attempt and "queued_at" in attempt.details:
            wait.claim("queue", [(self.run.offset(attempt.details["queued_at"]), end)], inferred=False)
        # With its start unknown, an attempt's own work hides in the wait, and nothing can be blamed.
        if attempt is None or attempt.start is not None:
            self._claim_inferred(wait, task, start, end)
        wait.claim("unexplained", wait.left)
        return sorted(wait.reasons.values(), key=lambda reason: -reason.seconds)

    def _claim_recorded(self, wait: "_OpenWait", task: Task, attempt: Attempt | None) -> None:
        for record in attempt.details.get("waits", ()) if attempt else ():
            span = (self.run.offset(record["started_at"]), self.run.offset(record["finished_at"]))
            holders = [(*span, name) for name in record.get("tasks", ())]
            subject, unlisted = record.get("subject", ""), 0
            # A record names those in the way at its end. The run shows which of its own were before that.
            for limit in self.scheduling.limits_on(task) if "freed_by" in record else ():
                if limit_named_in(record) == str(limit):
                    own, unlisted = self._sweep(limit).during(*span)
                    holders = [*own, *(it for it in holders if it[2] not in self.run.tasks)]
            wait.claim(record["reason"], [span], record.get("inferred", False), subject, holders, unlisted)
            if reason := wait.reasons.get((record["reason"], subject)):
                reason.freed_by = record.get("freed_by", reason.freed_by)
        wait.claim("hold", self.run.holds(task), inferred=False)

    def _sweep(self, limit: Limit) -> "_Sweep":
        if limit not in self._sweeps:
            self._sweeps[limit] = _Sweep(limit)
        return self._sweeps[limit]

    def _claim_inferred(self, wait: "_OpenWait", task: Task, start: float, end: float) -> None:
        margin = self.scheduling.longest_handover
        if total(wait.left) > margin:
            others = [
                it for it in self._partners.get(task.name, ()) if it in self.run.tasks and it != task.name
            ]
            busy = [slot for name in others for slot in _attempts_during(self.run.tasks[name], start, end)]
            wait.claim("exclusive", [(began, ended) for began, ended, _ in busy], holders=busy)
            for limit in self.scheduling.limits_on(task):
                if wait.left and (full := _without_room(limit, task, wait.left[0][0], end, margin)):
                    wait.claim("limit", full, True, str(limit), *self._sweep(limit).during(start, end))
        unclaimed = total(wait.left)
        handover = unclaimed if unclaimed <= margin else self.scheduling.handover
        wait.claim("handover", _last_seconds(wait.left, handover))


@dataclass(slots=True)
class _OpenWait:
    left: list[Span]
    reasons: dict[tuple[str, str], Reason] = field(default_factory=dict)

    def claim(
        self,
        kind: WaitReason,
        spans: list[Span],
        inferred: bool = True,
        subject: str = "",
        holders: list[Slot] | None = None,
        unlisted: int = 0,
    ) -> None:
        claimed = common(self.left, joined(spans))
        if total(claimed) < 1e-7:
            return
        self.left = without(self.left, claimed)
        reason = self.reasons.setdefault((kind, subject), Reason(kind, 0, inferred, subject))
        reason.seconds += total(claimed)
        reason.unlisted = unlisted
        first, last = claimed[0][0], claimed[-1][1]
        in_the_way = [
            (end, name, start) for start, end, name in holders or () if start < last and end > first
        ]
        for end, name, start in in_the_way:
            reason.holders[name] += round((min(end, last) - max(start, first)) * 1e6)
        if freed := [(-end, name) for end, name, _ in in_the_way if end <= last + 1e-6]:
            reason.freed_by = min(freed)[1]


class _Sweep:
    def __init__(self, limit: Limit) -> None:
        self._slots = [(start, end, task.name) for start, end, task in limit.occupants]
        self._next = 0
        self._open: OrderedDict[int, None] = OrderedDict()  # positions in `_slots`
        self._ends: list[tuple[float, int]] = []

    def during(self, start: float, end: float) -> tuple[list[Slot], int]:
        """The occupants. Of a crowd that outstayed the wait, the first are listed and the rest counted."""
        while self._next < len(self._slots) and self._slots[self._next][0] < end:
            self._open[self._next] = None
            heappush(self._ends, (self._slots[self._next][1], self._next))
            self._next += 1
        left = []
        while self._ends and self._ends[0][0] <= end:
            ended, position = heappop(self._ends)
            del self._open[position]
            if ended > start:
                left.append(position)
        listed = [self._slots[position] for position in (*left, *islice(self._open, MOST_STAYERS))]
        return listed, max(len(self._open) - MOST_STAYERS, 0)


def _attempts_during(task: Task, start: float, end: float) -> Iterator[Slot]:
    before = bisect_left(task.attempts, end, key=lambda attempt: attempt.start or 0)
    for position in reversed(range(before)):
        attempt = task.attempts[position]
        if attempt.start is not None and attempt.end is not None:
            if attempt.end <= start:
                return
            yield attempt.start, attempt.end, task.name


def _without_room(limit: Limit, task: Task, start: float, end: float, margin: float) -> list[Span]:
    """When the limit kept the task waiting. A slot that passes from one task to the next was never free."""
    full = limit.no_room(limit.cost(task), start, end)
    if not full:
        return []
    # Threads also do work that no attempt shows, so a limit that binds often looks a slot or two short.
    if total(full) >= OFTEN_FULL * (full[-1][1] - start):
        full = joined(full + limit.nearly_full(start, full[-1][1]))
    if full[0][0] - start <= margin:
        full[0] = (start, full[0][1])
    return joined(full, gap=margin)


def _last_seconds(spans: list[Span], seconds: float) -> list[Span]:
    taken = []
    for start, end in reversed(spans):
        if seconds > 0:
            taken.append((max(start, end - seconds), end))
            seconds -= end - start
    return taken

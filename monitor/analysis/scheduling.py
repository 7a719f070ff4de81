"""How a run was scheduled: each wait, the limits in force, and the usual hand-over delay."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from math import inf
from statistics import median_low

from monitor.analysis.limits import WHOLE, Limit, Part, members, running_curve, scopes_of, stated_limits
from monitor.analysis.precedence import Node, Precedence
from monitor.analysis.snapshot import Span, Task, timed_attempts
from monitor.analysis.spans import Curve, joined, touches, without
from monitor.documents.schema import CapacityDocument
from monitor.documents.states import COMPLETED

ENOUGH_GAPS = 3
LONGEST_HANDOVER = 60.0  # some schedulers look for work once a minute
LONGEST_HANDOVER_OF_FEW = 5.0  # one long gap does not make a habit
HANDOVER_SPREAD = 3  # up to this many times the usual delay is still a hand-over
UNEVEN_SPREAD = 10
JITTER = 0.1
OBSTACLES = ("limit", "exclusive", "earlier_date")


@dataclass(slots=True)
class Wait:
    """A task was ready from `start` to `end`, and not running."""

    task: Task
    start: float
    end: float
    after_parent: bool
    over: bool
    let_go: float = 0  # when a recorded obstacle, such as a full pool, last stood in its way


class Scheduling:
    def __init__(self, graph: Precedence, installation: CapacityDocument | None = None) -> None:
        """No run states the installation's limits, and only a replay needs them."""
        self.graph, self.run, self.installation = graph, graph.run, installation or {}
        self.members = members(self.run)
        self.running = running_curve(self.members[WHOLE])
        self._waiting: dict[Part, Curve] = {}
        self.first_start = min(
            (node.start for node in graph.nodes if node.attempt), default=self.run.duration
        )
        self.recorded = [
            wait for node in graph.nodes if node.attempt for wait in node.attempt.details.get("waits", ())
        ]
        # A run that waits for a limit has started up, though none of its tasks has begun.
        queued = (self.run.offset(it["started_at"]) for it in self.recorded if it["reason"] == "limit")
        self.first_ready = max(min(self.first_start, min(queued, default=inf)), min(self.first_start, 0))
        self.limits = stated_limits(self.run, self.members, self.installation)
        for limit in self.limits:
            if limit.lever == "limit" and len(limit.tasks) == len(self.run.tasks):
                limit.in_use = self.running
        self.handover = self._usual_handover(self.limits)
        self.longest_handover = _longest(self.handover)
        if "limit" not in self.run.details and self.running.peak and not installation:
            self._try_peak_as_limit()

    def limits_on(self, task: Task) -> list[Limit]:
        return [limit for scope in scopes_of(task) for limit in self._limits_by_scope.get(scope, ())]

    def waiting(self, part: Part = WHOLE) -> Curve:
        """How many were ready but waiting: start-up, hand-overs, holds and sensors aside."""
        if part not in self._waiting:
            spans = map(self.kept_waiting.get, [task.name for task in self.members[part]])
            self._waiting[part] = Curve.of([(start, end, 1) for its in spans if its for start, end in its])
        return self._waiting[part]

    @cached_property
    def _limits_by_scope(self) -> dict[Part, list[Limit]]:
        found = defaultdict(list)
        for limit in self.limits:
            found[limit.part].append(limit)
        return found

    @cached_property
    def kept_waiting(self) -> dict[str, list[Span]]:
        spans: defaultdict[str, list[Span]] = defaultdict(list)
        first_ready, longest, usual = self.first_ready, self.longest_handover, self.handover
        for wait in self.waits:
            start, task = wait.start if wait.start > first_ready else first_ready, wait.task
            if wait.end - start > longest and not task.details.get("sensor"):
                kept = [(start + usual, wait.end)]
                spans[task.name] += (
                    without(kept, joined(self.run.holds(task))) if "holds" in task.details else kept
                )
        return spans

    @cached_property
    def waits(self) -> list[Wait]:
        if not self.run.dependencies_known:
            return []
        waits = []
        for node in self.graph.nodes:
            if node.attempt and node.attempt.start is not None:
                holder, start = self.graph.holder(node), node.start
                if holder is None or holder.task is not node.task:
                    ready = (holder.end if holder.end < start else start) if holder else 0
                    let_go = self._let_go(node) if self.recorded else 0
                    waits.append(Wait(node.task, ready, start, holder is not None, True, let_go))
        if self.run.details["state"] == "running":
            for task in self.run.tasks.values():
                unstarted = task.state == "waiting" and not task.attempts
                if unstarted and all(self.run.tasks[parent].state in COMPLETED for parent in task.parents):
                    ready = self.graph.ready_since(task)
                    waits.append(Wait(task, ready, self.run.duration, bool(task.parents), over=False))
        return waits

    def _let_go(self, node: Node) -> float:
        waits = node.attempt.details.get("waits") if node.attempt else None
        ends = (
            [self.run.offset(it["finished_at"]) for it in waits if it["reason"] in OBSTACLES] if waits else ()
        )
        return min(max(ends), node.start) if ends else 0

    def _usual_handover(self, limits: list[Limit]) -> float:
        """The median gap from a parent's end to its child's start, where no limit was in the way."""
        full: defaultdict[Part, list[list[Span]]] = defaultdict(list)
        for limit in limits:
            if spans := limit.no_room(1, 0, self.run.duration):
                full[limit.part].append(spans)
        free = [wait for wait in self.waits if wait.after_parent and wait.over and not wait.let_go]
        for spans in full.pop(WHOLE, ()):
            free = [wait for wait in free if not touches(spans, wait.start, wait.end)]
        if full:
            free = [
                wait
                for wait in free
                if not any(
                    touches(it, wait.start, wait.end) for part in scopes_of(wait.task) for it in full[part]
                )
            ]
        gaps = [wait.end - wait.start for wait in free]
        if len(gaps) < ENOUGH_GAPS:
            gaps = self._gaps_after_any_end()
        longest = LONGEST_HANDOVER if len(gaps) >= ENOUGH_GAPS else LONGEST_HANDOVER_OF_FEW
        return median_low([gap for gap in gaps if gap <= longest] or [0])

    def _gaps_after_any_end(self) -> list[float]:
        ends = sorted(end for _, end, _, _ in timed_attempts(self.run.tasks.values()))
        return [
            wait.end - max(ends[before - 1] if before else 0, wait.let_go)
            for wait in self.waits
            if wait.over and ((before := bisect_right(ends, wait.end)) or wait.let_go)
        ]

    def _try_peak_as_limit(self) -> None:
        """Take the peak for a limit if most long waits ended just as a slot under it came free."""
        peak = Limit("run", "", "limit", self.running.peak, list(self.run.tasks.values()), inferred=True)
        handover = self._usual_handover([*self.limits, peak])
        # A worker that is busy between tasks, as with saving their results, takes uneven times over that.
        uneven = min(UNEVEN_SPREAD * handover, LONGEST_HANDOVER_OF_FEW)
        margin = max([_longest(handover), *(it + 1e-6 for it in self._gaps_after_any_end() if it <= uneven)])
        long_waits = [w for w in self.waits if w.over and w.end - max(w.start, self.first_start) > margin]
        stated = {limit.part for limit in self.limits}
        full = peak.no_room(1, 0, self.run.duration)
        freed = sum(
            touches(full, wait.end - margin, wait.end) and stated.isdisjoint(scopes_of(wait.task))
            for wait in long_waits
        )
        if freed >= ENOUGH_GAPS and freed * 2 > len(long_waits):
            self.limits.insert(0, peak)
            self.handover, self.longest_handover = handover, margin


def _longest(handover: float) -> float:
    return max(handover * HANDOVER_SPREAD, handover + JITTER)

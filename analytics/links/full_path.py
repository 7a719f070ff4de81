"""The critical path through all linked runs."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import datetime
from math import inf

from analytics.links.chain import Chain, Member
from analytics.links.joined import RUN_START, Joined
from monitor.analysis.critical import CriticalPath, Link
from monitor.analysis.path import PathEnd, Step, path_end
from monitor.analysis.precedence import Node, Precedence
from monitor.analysis.reasons import Reason, WaitSplitter
from monitor.analysis.slack import Replay

NEXT_POKE = "its next poke"


@dataclass(frozen=True, kw_only=True)
class FullPath(CriticalPath):
    """Its times count from `origin`, the start of the first run on it. Tasks go by their full names."""

    graph: Joined
    origin: datetime
    members: list[Member] = field(default_factory=list)  # of each link
    first: Member  # the run that it begins with

    @property
    def chain(self) -> Chain:
        return self.graph.chain

    @property
    def crosses(self) -> bool:
        return any(it.name for it in (self.first, *self.members))

    @property
    def offset(self) -> float:
        """Of its origin, from the start of the chain's own run."""
        return self.chain.root.run.offset(self.origin)


def full_path(chain: Chain, target: str | None = None, now: float = inf) -> FullPath | PathEnd:
    """In a chain that has been continued, all that follows `now` is predicted."""
    root = chain.root
    # Where the order within the run is unknown, the links into it still are.
    known = replace(root.run, details=root.run.details | {"dependencies_known": True})
    end = path_end(root.graph if root.run.dependencies_known else Precedence(known), target)
    if end.node is None:
        return end
    graph = Joined(chain)
    last = graph.last_of(root, root.graph.of_task[end.node.task.name][-1])
    steps, first = _walk_back(graph, last)
    if not (
        root.run.dependencies_known or first.name or any(graph.place[it.counted].member.name for it in steps)
    ):
        return path_end(root.graph)
    gains = Replay(graph, last, of_whole_run=target is None).gains(steps)
    splitters: dict[Member, WaitSplitter] = {}
    origin, links = steps[0].ready, []
    for step, gain in zip(steps, gains, strict=True):
        member, own = graph.place[step.counted]
        is_waiting = step.task.details.get("sensor") and own and graph.is_cut(member, own)
        reasons = _reasons(graph, step, splitters)
        times = (it - origin for it in (step.ready, step.start, step.work_start, step.end))
        shifted = Step(member.task(step.task.name), step.first, step.counted, *times)
        links.append(Link(shifted, reasons, 0 if is_waiting else gain))
    return FullPath(
        links,
        {},
        end.note,
        now - origin,
        graph=graph,
        origin=root.run.moment(origin),
        members=[graph.place[it.counted].member for it in steps],
        first=first,
    )


def _walk_back(graph: Joined, last: Node) -> tuple[list[Step], Member]:
    """The steps in running order, and the run whose start they begin with."""
    steps: list[Step] = []
    counted, until = last, last.end
    while True:
        first, holder, work_start = counted, _holder(graph, counted), counted.start
        while holder and holder.task is counted.task:
            first, holder = holder, _holder(graph, holder)
            work_start = first.start if first.attempt is counted.attempt else work_start
        while holder and holder.task is RUN_START and (trigger := _holder(graph, holder)):
            holder = trigger
        # `until` cuts what overlaps with the next step, as when a sensor gave up on a task that went on.
        ready = min(holder.end if holder else first.start, first.start, until)
        start = min(first.end if first in graph.polls else first.start if first.attempt else ready, until)
        if ready < until or counted.start <= until:
            work_start = max(min(work_start, until), start)
            steps.append(Step(counted.task, first, counted, ready, start, work_start, until))
        if holder is None or holder.task is RUN_START:
            return steps[::-1], graph.place[holder or first].member
        counted, until = holder, ready


def _holder(graph: Joined, node: Node) -> Node | None:
    """It looks through a task that never ran."""
    holder = graph.holder(node)
    while holder and holder.joins is not None:
        holder = graph.holder(holder)
    return holder


def _reasons(graph: Joined, step: Step, splitters: dict[Member, WaitSplitter]) -> list[Reason]:
    member = graph.place[step.first].member
    if step.wait <= 0:
        return []
    if step.first in graph.polls:
        attempt = step.first.attempt
        has_come = attempt and not (attempt.running or attempt.failed)
        return [Reason("sensor", step.wait, False, NEXT_POKE if has_come else "what it watches")]
    shift = graph.chain.shift(member)
    began = min(max(shift + graph.chain.start_of(member), step.ready), step.start)
    splitter = splitters.get(member) or splitters.setdefault(member, WaitSplitter(member.scheduling))
    reasons = splitter.split(step.task, step.first.attempt, began - shift, step.start - shift)
    if reasons and not member.run.dependencies_known:
        reasons = [Reason("unexplained", step.start - began, True, f"the earlier tasks of {member.scenario}")]
    for reason in reasons if member.name else ():
        own = member.run.tasks
        reason.holders = Counter(
            {member.full_name(it) if it in own else it: n for it, n in reason.holders.items()}
        )
        reason.freed_by = member.full_name(reason.freed_by) if reason.freed_by in own else reason.freed_by
    if began > step.ready:
        reasons.append(Reason("startup", began - step.ready, False, f"the start of {member.scenario}"))
    return sorted(reasons, key=lambda it: -it.seconds)

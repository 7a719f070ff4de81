"""The linked runs on one time axis. Positions are percentages of that axis."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from analytics.links.chain import Chain, Member
from analytics.links.full_path import FullPath
from analytics.milestones.card import Card
from monitor.analysis.precedence import Node
from monitor.documents.states import COMPLETED
from monitor.lib.wording import TaskName, duration

MOST_RUNS, MOST_TASKS, MOST_TICKS = 40, 12, 8
STEPS = [1, 2, 5, 10, 15, 30, *(60 * it for it in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440))]
HOW = {"trigger": "triggered by", "wait": "waits for"}


@dataclass(frozen=True, slots=True)
class Bar:
    kind: str
    left: str
    width: str
    title: str


@dataclass(slots=True)
class TaskRow:
    title: TaskName
    state: str
    is_on_path: bool
    seconds: float | None
    bars: list[Bar]
    inside: "list[RunRow]" = field(default_factory=list)


@dataclass(slots=True)
class RunRow:
    member: Member
    state: str
    is_on_path: bool
    links: list[tuple[str, list[str]]]
    seconds: float | None
    bars: list[Bar]
    tasks: list[TaskRow]
    more_tasks: int


@dataclass(frozen=True, slots=True)
class LinkedChart:
    runs: list[RunRow]
    more_runs: list[Member]
    ticks: list[tuple[str, datetime]]
    has_seconds: bool
    marks: list[tuple[str, str, str]]  # a kind, a position and a title
    is_predicted: bool


def linked_chart(chain: Chain, path: FullPath | None, cards: list[Card]) -> LinkedChart:
    """`path` may be of the chain as it is predicted to go on."""
    return _Drawing(chain, path, cards).chart()


class _Drawing:
    def __init__(self, chain: Chain, path: FullPath | None, cards: list[Card]) -> None:
        self.present, self.chain, self.cards = chain, path.chain if path else chain, cards
        steps = zip(path.members, path.links, strict=True) if path else ()
        self.on_path = {(it.name, link.step.counted.task.name) for it, link in steps}
        self.runs_on_path = {"", *(name for name, _ in self.on_path)}
        self.now = chain.root.run.duration if chain.root.run.active else None
        by_interest = sorted(self.chain.members.values(), key=lambda it: it.name not in self.runs_on_path)
        self.shown, self.left_out = by_interest[:MOST_RUNS], by_interest[MOST_RUNS:]
        # A run that ended long before must not squeeze the path into a corner.
        spans = [span for it in self.shown if it.name in self.runs_on_path and (span := self._span(it))]
        self.start, end = min((it for it, _ in spans), default=0), max((it for _, it in spans), default=1)
        due = [
            at
            for it in cards
            if it.deadline and (at := chain.root.run.offset(it.deadline)) < 2 * end - self.start
        ]
        self.length = max(max([end, *due]) - self.start, 0.001) * 1.01
        self._drawn: set[Member] = set()

    def chart(self) -> LinkedChart:
        outer = [it for it in self.shown if not self._is_drawn_inside(it)]
        outer.sort(key=lambda it: (not it.name, (self._span(it) or (0, float("inf")))[1]))
        runs = list(map(self._run, outer))
        origin = self.chain.root.run.origin
        step = next((it for it in STEPS if self.length / it <= MOST_TICKS), self.length / MOST_TICKS)
        first = self.start + -(origin.timestamp() + self.start) % step
        ticks = (
            first + step * number for number in range(int((self.start + self.length - first) / step) + 1)
        )
        marks = [("now", self.now, "Now")] if self.now is not None else []
        marks += [
            ("due", self.chain.root.run.offset(it.deadline), f"The deadline of {it.name}")
            for it in self.cards
            if it.deadline
        ]
        return LinkedChart(
            runs,
            self.left_out,
            [(self._place(it), self.chain.root.run.moment(it + 0.001)) for it in ticks],
            step < 60,
            [
                (kind, self._place(at), title)
                for kind, at, title in marks
                if 0 <= at - self.start <= self.length
            ],
            self.chain is not self.present,
        )

    def _is_drawn_inside(self, member: Member) -> bool:
        tie = self.chain.container_of(member)
        return (
            tie is not None and self.chain.members[tie.below] in self.shown and not self._is_in_a_loop(member)
        )

    def _is_in_a_loop(self, member: Member) -> bool:
        name: str | None = member.name
        for _ in self.chain.members:
            tie = self.chain.container_of(self.chain.members[name]) if name is not None else None
            name = tie and tie.below
        return name is not None

    def _span(self, member: Member) -> tuple[float, float] | None:
        if not (member.has_started or member.graph.nodes):
            return None
        shift = self.chain.shift(member)
        return shift + self.chain.start_of(member), shift + member.run.duration

    def _run(self, member: Member) -> RunRow:
        self._drawn.add(member)
        present, span = self.present.members[member.name], self._span(member)
        ties = self.chain.ties_into(member)
        containers = {it.task for it in ties if it.kind == "inside"}

        def interest(name: str) -> tuple[bool, bool, float]:
            nodes = member.graph.of_task.get(name)
            is_key = name in containers or present.run.tasks[name].state == "error"
            return (
                not is_key,
                (member.name, name) not in self.on_path,
                nodes[0].start - nodes[-1].end if nodes else 0,
            )

        names = sorted(member.run.tasks, key=interest)[: max(MOST_TASKS, len(containers))]
        names.sort(key=lambda it: nodes[0].start if (nodes := member.graph.of_task.get(it)) else float("inf"))
        state = present.run.details["state"]
        return RunRow(
            present,
            state,
            member.name in self.runs_on_path,
            [
                (words, above)
                for kind, words in HOW.items()
                if (
                    above := list(
                        dict.fromkeys(self.chain.members[it.above].scenario for it in ties if it.kind == kind)
                    )
                )
            ],
            present.run.duration if present.has_started else None,
            list(self._bars(state, *span, "")) if span else [],
            [self._task(member, it) for it in names],
            len(member.run.tasks) - len(names),
        )

    def _task(self, member: Member, name: str) -> TaskRow:
        task, title, shift = (
            self.present.members[member.name].run.tasks[name],
            member.title(name),
            self.chain.shift(member),
        )
        bars = [
            bar
            for node in member.graph.of_task.get(name, ())
            for bar in self._bars(
                _kind(node, task.state), shift + node.start, shift + node.end, task.title.label
            )
        ]
        inner = (
            self.chain.members[it.above]
            for it in self.chain.ties_into(member)
            if (it.kind, it.task) == ("inside", name)
        )
        return TaskRow(
            TaskName(title.name, task.title.label, title.run_id, title.id),
            task.state,
            (member.name, name) in self.on_path,
            task.attempts[-1].seconds if task.attempts else None,
            bars,
            [
                self._run(it)
                for it in sorted(inner, key=self.chain.shift)
                if it in self.shown and it not in self._drawn and self._is_drawn_inside(it)
            ],
        )

    def _bars(self, kind: str, start: float, end: float, label: str) -> Iterator[Bar]:
        now = end if self.now is None else min(max(self.now, start), end)
        parts = [(kind, start, now, "took")] * (now > start or now == end) + [
            ("predicted", now, end, "is predicted to take")
        ] * (end > now)
        for part, since, until, verb in parts:
            left = max(since, self.start)
            width = max(min(until, self.start + self.length) - left, 0)
            verb = "has run for" if part == kind and end > now else verb
            more = " more" * (part != kind and now > start)
            title = f"{label or 'The run'} {verb} {duration(until - since)}{more}"
            yield Bar(part, self._place(left), f"{100 * width / self.length:.2f}", title)

    def _place(self, moment: float) -> str:
        return f"{min(100 * (moment - self.start) / self.length, 100):.2f}"


def _kind(node: Node, state: str) -> str:
    if node.attempt is None:
        return "resolved"
    if node.attempt.failed:
        return "error"
    if node.task.details.get("sensor"):
        return "wait"
    return "finished" if state in COMPLETED or "outcome" in node.attempt.details else "running"

"""A run as the analyses see it. Every time is in seconds since the run's start."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from monitor.documents.levels import levels
from monitor.documents.mapped import with_map_label
from monitor.documents.schema import AttemptDocument, RunDocument, TaskDocument
from monitor.documents.states import ACTIVE_RUN_STATES, FAILURES, Outcome, TaskState
from monitor.lib.wording import TaskName, without_colours

Span = tuple[float, float]


@dataclass(slots=True)
class Attempt:
    start: float | None
    end: float | None  # the present moment while it runs
    outcome: Outcome | None
    running: bool
    details: AttemptDocument

    @property
    def message(self) -> str:
        return without_colours(self.details.get("message", ""))

    @property
    def seconds(self) -> float | None:
        return None if self.start is None or self.end is None else self.end - self.start

    @property
    def failed(self) -> bool:
        return self.outcome in FAILURES


@dataclass(slots=True)
class Task:
    name: str
    state: TaskState
    parents: list[str]
    attempts: Sequence[Attempt]
    details: TaskDocument

    @property
    def title(self) -> TaskName:
        label = self.details.get("label", self.name)
        return TaskName(self.name, with_map_label(label, self.details.get("map_label")))

    @property
    def weight(self) -> float:
        return self.details.get("weight", 1)


@dataclass(slots=True)
class Snapshot:
    origin: datetime
    duration: float
    active: bool
    tasks: dict[str, Task]  # parents before their children
    details: RunDocument
    stuck: Collection[str]  # as the SQL functions judge it

    @property
    def dependencies_known(self) -> bool:
        return self.details["dependencies_known"]

    @property
    def parents(self) -> dict[str, list[str]]:
        return {name: task.parents for name, task in self.tasks.items()}

    def offset(self, moment: datetime) -> float:
        return (moment - self.origin).total_seconds()

    def moment(self, offset: float) -> datetime:
        return self.origin + timedelta(seconds=offset)

    def holds(self, task: Task) -> list[Span]:
        return [
            (
                self.offset(hold["started_at"]),
                self.offset(hold.get("finished_at", self.moment(self.duration))),
            )
            for hold in task.details.get("holds", ())
        ]


def timed_attempts(tasks: Iterable[Task]) -> Iterator[tuple[float, float, Task, Attempt]]:
    """Start, end, task and attempt, for each attempt whose length is known."""
    for task in tasks:
        for attempt in task.attempts:
            if attempt.start is not None and attempt.end is not None:
                yield attempt.start, attempt.end, task, attempt


def snapshot_of(
    document: RunDocument, now: datetime, stuck: Collection[str], order: Iterable[str] | None = None
) -> Snapshot:
    """`document` is settled. Pass `order`, parents first, if it is already known."""
    origin = document.get("started_at", now)
    active = document["state"] in ACTIVE_RUN_STATES
    duration = max(((now if active else document.get("finished_at", origin)) - origin).total_seconds(), 0)
    documents = {task["name"]: task for task in document["tasks"]}
    tasks: dict[str, Task] = {}
    running: list[Attempt] = []
    for name in order or levels({name: task["after"] for name, task in documents.items()}):
        task = documents[name]
        attempts = []
        for attempt in task["attempts"]:
            start = (attempt["started_at"] - origin).total_seconds() if "started_at" in attempt else None
            end = (attempt["finished_at"] - origin).total_seconds() if "finished_at" in attempt else None
            attempts.append(Attempt(start, end, attempt.get("outcome"), False, attempt))
            if active:
                # The source's clock may be ahead of ours.
                duration = max(duration, start or 0, end or 0)
        # Any other attempt without an end was abandoned, and its length is unknown.
        if active and task["state"] == "running" and attempts and attempts[-1].outcome is None:
            running.append(attempts[-1])
        tasks[name] = Task(name, task["state"], task["after"], tuple(attempts), task)
    for open_attempt in running:
        open_attempt.running, open_attempt.end = True, duration
    return Snapshot(origin, duration, active, tasks, document, stuck)

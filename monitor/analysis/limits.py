"""The limits and loads of a run, and how much of each was in use."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from monitor.analysis.snapshot import Snapshot, Span, Task, timed_attempts
from monitor.analysis.spans import Curve
from monitor.documents.schema import CapacityDocument, WaitDocument

Scope = Literal["run", "group", "connection", "installation"]
Part = tuple[Scope, str]
WHOLE: Part = ("run", "")
LEVERS: tuple[Literal["limit", "load"], ...] = ("limit", "load")
NEARLY_FULL = 0.75
KEPT_FOR = ", kept for "  # joins a load and the heavier task that its room was kept for


@dataclass(eq=False)
class Limit:
    scope: Scope
    name: str
    lever: Literal["limit", "load"]
    value: float
    tasks: list[Task] = field(repr=False)
    inferred: bool = False

    def __str__(self) -> str:
        size = f"{'inferred ' if self.inferred else ''}{self.lever} of {self.value:g}"
        return self.called(size)

    def called(self, what: str) -> str:
        owner = "installation's " * (self.scope == "installation")
        return f"the {owner}{what}" + (f" on {self.scope} {self.name}" if self.name else "")

    @property
    def part(self) -> Part:
        return (self.scope, self.name) if self.name else WHOLE

    def __post_init__(self) -> None:
        self.tasks = [task for task in self.tasks if not task.details.get("slotless")]

    def cost(self, task: Task) -> float:
        return task.weight if self.lever == "load" else 1

    @cached_property
    def in_use(self) -> Curve:
        if self.lever == "limit":
            return running_curve(self.tasks)
        return Curve.of((start, end, task.weight) for start, end, task, _ in timed_attempts(self.tasks))

    @cached_property
    def occupants(self) -> list[tuple[float, float, Task]]:
        """Who held a slot, in order of start. A slot is held until it is released, after the work ends."""
        slots = [
            (start, end + attempt.details.get("release_seconds", 0), task)
            for start, end, task, attempt in timed_attempts(self.tasks)
        ]
        return sorted(slots, key=lambda slot: (slot[0], slot[2].name))

    @cached_property
    def _most_needed(self) -> float:
        return sum([self.cost(task) * len(task.attempts) for task in self.tasks])

    @cached_property
    def _occupied(self) -> Curve:
        if not any("release_seconds" in it.details for task in self.tasks for it in task.attempts):
            return self.in_use
        return Curve.of((start, end, self.cost(task)) for start, end, task in self.occupants)

    def nearly_full(self, start: float, end: float) -> list[Span]:
        return self.in_use.where(lambda used: used >= NEARLY_FULL * self.value, start, end)

    @cached_property
    def nearly_full_until(self) -> Callable[[float], float]:
        """Gives for how many seconds it had been nearly full, up to a moment."""
        marks = [float(used >= NEARLY_FULL * self.value) for used in self.in_use.values]
        return Curve(self.in_use.times, marks).integral()

    def no_room(self, cost: float, start: float, end: float) -> list[Span]:
        if self._most_needed + cost <= self.value:
            return []
        return self._occupied.where(lambda used: used > 0 and used + cost > self.value + 1e-9, start, end)


def limit_named_in(wait: WaitDocument) -> str:
    """As `str` gives a `Limit`."""
    return wait.get("subject", "").partition(KEPT_FOR)[0]


def running_curve(tasks: list[Task]) -> Curve:
    attempts = (it for task in tasks for it in task.attempts)
    return Curve.of([(it.start, it.end, 1) for it in attempts if it.start is not None and it.end is not None])


def members(run: Snapshot) -> dict[Part, list[Task]]:
    """The tasks of the whole run, and of each group and connection."""
    found: defaultdict[Part, list[Task]] = defaultdict(list, {WHOLE: list(run.tasks.values())})
    for task in run.tasks.values():
        if connection := task.details.get("connection"):
            found["connection", connection].append(task)
        if group := task.details.get("group"):
            found["group", group].append(task)
    return dict(found)


def scopes_of(task: Task) -> list[Part]:
    """Narrowest first, so that a wait names the limit nearest to the task."""
    scopes: list[Part] = []
    if connection := task.details.get("connection"):
        scopes.append(("connection", connection))
    if group := task.details.get("group"):
        scopes.append(("group", group))
    return [*scopes, WHOLE]


def stated_limits(
    run: Snapshot, parts: dict[Part, list[Task]], installation: CapacityDocument
) -> list[Limit]:
    details, everyone = run.details, parts[WHOLE]
    limits = []
    if details.get("limit_inferred"):
        if peak := running_curve(everyone).peak:
            limits.append(Limit("run", "", "limit", peak, everyone, inferred=True))
    elif "limit" in details:
        limits.append(Limit("run", "", "limit", details["limit"], everyone))
    if "load" in details:
        limits.append(Limit("run", "", "load", details["load"], everyone))
    for (scope, name), tasks in sorted(part for part in parts.items() if part[0] != WHOLE):
        capacities = details.get("groups", {}) if scope == "group" else details.get("connections", {})
        capacity: CapacityDocument = capacities.get(name, {})
        limits += _of_capacity(scope, name, capacity, tasks)
    return limits + _of_capacity("installation", "", installation, everyone)


def _of_capacity(scope: Scope, name: str, capacity: CapacityDocument, tasks: list[Task]) -> list[Limit]:
    return [Limit(scope, name, lever, capacity[lever], tasks) for lever in LEVERS if lever in capacity]

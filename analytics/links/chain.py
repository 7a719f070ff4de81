"""A run together with the runs that it depends on."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from monitor.analysis.precedence import Precedence
from monitor.analysis.prediction import Prediction, continued
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import Snapshot, Task
from monitor.documents.mapped import instance_of
from monitor.documents.references import Kind, Target
from monitor.lib.wording import Sentence, TaskName

if TYPE_CHECKING:
    from monitor.store.read import StoredRun

ROOT = ""  # the name of the run that the chain is about


@dataclass(slots=True)
class LinkedTask(Task):
    """A task of another run, under a name that is unique in the chain."""

    shown_as: TaskName

    @property
    def title(self) -> TaskName:
        return self.shown_as


@dataclass(eq=False)
class Member:
    """One run of a chain. One that is only expected has the id 0, and the tasks of an earlier run."""

    name: str  # its scenario's; a second run of that scenario gets "#2"
    stored: "StoredRun"
    run: Snapshot
    repairs: "StoredRun | None" = None  # it was started by hand, in place of this one, which had failed
    overdue: float = 0  # for one that is only expected, the seconds since it should have begun
    withheld: str = ""  # why that one will not come by itself

    @property
    def regular(self) -> "StoredRun":
        """The run that has its place in the schedule."""
        return self.repairs or self.stored

    @property
    def id(self) -> int:
        return self.stored.row.id

    @property
    def scenario(self) -> str:
        return self.stored.row.scenario.name

    @property
    def owners(self) -> list[str]:
        return self.stored.row.scenario.owners

    @property
    def has_started(self) -> bool:
        return "started_at" in self.run.details

    @cached_property
    def graph(self) -> Precedence:
        return Precedence(self.run)

    @cached_property
    def scheduling(self) -> Scheduling:
        return Scheduling(self.graph)

    def tasks_called(self, name: str) -> list[str]:
        """A mapped task stands for all of its indexes, and a group for all of its tasks."""
        if not name or name in self.run.tasks:
            return [name] * bool(name)
        tasks = self.run.tasks.values()
        indexes = [it.name for it in tasks if instance_of(it.name)[0] == name]
        return indexes or [
            it.name for it in tasks if f"{it.details.get('group', '')}.".startswith(f"{name}.")
        ]

    def awaited(self, name: str) -> list[str]:
        """All tasks stand in for no name, and for a task that a running source has yet to list."""
        return (self.tasks_called(name) if name else []) or list(self.run.tasks) * (
            self.run.active or not name
        )

    def full_name(self, task: str) -> str:
        return f"{self.name}/{task}" if self.name else task

    def title(self, task: str) -> TaskName:
        own = self.run.tasks[task].title
        if not self.name:
            return own
        ids = self.stored.task_ids
        return TaskName(self.full_name(task), f"{own.label} in {self.scenario}", self.id, ids.get(task))

    def task(self, name: str) -> Task:
        it = self.run.tasks[name]
        if not self.name:
            return it
        return LinkedTask(self.full_name(name), it.state, [], it.attempts, it.details, self.title(name))

    def retold(self, sentence: Sentence) -> Sentence:
        """One about this run, as it reads on the page of the chain's own."""
        return [self.title(it.name) if isinstance(it, TaskName) else it for it in sentence]


class UsualTimes(NamedTuple):
    """Of one task, in the earlier runs of its scenario."""

    work: float
    start: float  # after its run's


class Tie(NamedTuple):
    """`above` feeds `below`. An empty task stands for its whole run."""

    kind: Kind
    above: str  # for "inside", the contained run
    above_task: str
    below: str
    task: str
    attempt: int | None = None
    is_inferred: bool = False  # from a link between the scenarios, or from earlier runs


class OpenLink(NamedTuple):
    """A stated link that leads to no stored run."""

    kind: Kind
    below: str
    task: str
    target: Target
    note: str


@dataclass(eq=False)
class Chain:
    members: dict[str, Member]
    ties: list[Tie] = field(default_factory=list)
    open_links: list[OpenLink] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    at: datetime | None = None

    @property
    def root(self) -> Member:
        return self.members[ROOT]

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys([*(it.note for it in self.open_links if it.note), *self.remarks]))

    def shift(self, member: Member) -> float:
        """Adding this turns a time of the member into one of the chain's own run."""
        return self.root.run.offset(member.run.origin)

    def start_of(self, member: Member) -> float:
        """In its own time. One that has not started does so as planned, or when it is triggered."""
        run = member.run
        if member.has_started:
            return 0
        first = min((it.start for it in member.graph.nodes), default=0)
        if any(not it.task for it in self.ties_into(member)):
            return first
        return min(first, max(run.offset(run.details.get("planned_at", run.origin)), 0))

    def ties_into(self, member: Member) -> list[Tie]:
        return self._into[member.name]

    def is_ad_hoc(self, member: Member) -> bool:
        """Someone started it by hand, and not to repair a failure."""
        is_caused = any(it.kind == "trigger" for it in self.ties_into(member)) or self.container_of(member)
        return member.regular.row.run_type == "triggered" and not (is_caused or member.repairs)

    def has_started_it(self, tie: Tie) -> bool:
        """The task waits for a run that it triggered itself."""
        own = "trigger", tie.below, tie.task
        return any(it[:3] == own for it in self._into[tie.above])

    def container_of(self, member: Member) -> Tie | None:
        return next((it for it in self.ties if it.kind == "inside" and it.above == member.name), None)

    def attempt_of(self, tie: Tie) -> int | None:
        """The place, among its task's attempts, of the one that contains a run."""
        outer, inner = self.members[tie.below].run, self.members[tie.above].run
        attempts, began = outer.tasks[tie.task].attempts, outer.offset(inner.origin)
        if tie.attempt:
            named = (at for at, it in enumerate(attempts) if it.details.get("id") == str(tie.attempt))
            is_numbered = any(it.details.get("id", "").isdecimal() for it in attempts)
            return next(named, tie.attempt - 1 if tie.attempt <= len(attempts) and not is_numbered else None)
        begun = [at for at, it in enumerate(attempts) if it.start is not None and it.start <= began + 1]
        return begun[-1] if begun else 0 if attempts else None

    def contained(self, member: Member, task: str, attempt: int = -1) -> list[Member]:
        """The runs inside one attempt of a task, by default its last."""
        place = attempt % max(len(member.run.tasks[task].attempts), 1)
        ties = (it for it in self.ties_into(member) if it.kind == "inside" and it.task == task)
        return [self.members[it.above] for it in ties if self.attempt_of(it) == place]

    @cached_property
    def as_one(self) -> Snapshot:
        """For naming tasks: the chain's own run, with the tasks of all others added."""
        tasks = (it.task(name) for it in self.members.values() for name in it.run.tasks)
        return replace(self.root.run, tasks={it.name: it for it in tasks})

    def with_runs(self, run_of: Callable[[Member], Snapshot]) -> "Chain":
        runs = ((it, run_of(it)) for it in self.members.values())
        return replace(
            self, members={it.name: it if run is it.run else replace(it, run=run) for it, run in runs}
        )

    def continued(self, prediction: Prediction) -> "Chain":
        predictions = {ROOT: prediction, **prediction.linked}
        return self.with_runs(
            lambda it: (
                continued(it.run, predictions[it.name])
                if it.name in predictions and it.run.active
                else it.run
            )
        )

    @cached_property
    def _into(self) -> defaultdict[str, list[Tie]]:
        found = defaultdict(list)
        for tie in self.ties:
            found[tie.below].append(tie)
        return found

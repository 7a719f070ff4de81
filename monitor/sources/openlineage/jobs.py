"""A run from any producer's events: the jobs under one parent, joined by the datasets between them."""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from monitor.documents.defaults import BEFORE_ALL
from monitor.documents.schema import AttemptDocument
from monitor.documents.values import labels
from monitor.lib.refusals import check_size
from monitor.sources.openlineage.attempts import NO_ENDING, attempt_of, began
from monitor.sources.openlineage.facts import Fact, Group, Heard, JobKey, by_run_id
from monitor.sources.openlineage.traits import SOURCE_SYSTEM


@dataclass(slots=True)
class JobTask:
    job: JobKey
    attempts: list[AttemptDocument] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    name: str = ""
    position: int = 0
    after: list[str] = field(default_factory=list)


class Graph:
    """Takes the tasks in order of start. A job that began later wrote nothing that an earlier one read,
    so there is never a cycle."""

    def __init__(self) -> None:
        self.tasks: list[JobTask] = []
        self.of_job, self.writers, self._feeders = (
            defaultdict[object, list[JobTask]](list) for _ in range(3)
        )
        self.last_readers: dict[str, JobTask] = {}
        self._edges = 0

    @property
    def has_links(self) -> bool:
        return bool(self._edges or self.writers)

    def add(self, task: JobTask) -> None:
        declared = [it for fact in task.facts for job in fact.upstream for it in self.of_job[job]]
        reads = {name for fact in task.facts for name in fact.inputs}
        parents = declared + self._feeders[task.job] or [
            it for name in reads for it in self.writers.get(name, ())
        ]
        task.position, by_position = len(self.tasks), {it.position: it.name for it in parents}
        task.after = [by_position[at] for at in sorted(by_position)]
        self.tasks.append(task)
        self._edges += len(task.after)
        check_size(len(self.tasks), self._edges)
        self.of_job[task.job].append(task)
        self.last_readers |= dict.fromkeys(reads, task)
        for name in {name for fact in task.facts for name in fact.outputs}:
            self.writers[name].append(task)
        for job in {job for fact in task.facts for job in fact.downstream}:
            self._feeders[job].append(task)


class FoldedJobs(NamedTuple):
    document: dict[str, Any]
    graph: Graph


def run_of_jobs(group: Group, members: list[Heard], parent: list[Heard]) -> FoldedJobs | None:
    """A parent that is filed here, and has no children, is the only task. None if nothing has run."""
    if any(it.fact.role != "job" for it in parent):
        return None  # steps within a task of Airflow's, which that task already shows
    children = [it for it in members if it.run_id != group.key]
    if not (tasks := _tasks_of(group, members)):
        return None
    graph, of_parent = Graph(), _of_parent(parent, children)
    for task in tasks:
        graph.add(task)
    _close_open_attempts(tasks, of_parent.get("state", "running"))
    if of_parent.get("state") == "finished" and any(it.attempts[-1]["outcome"] == "error" for it in tasks):
        of_parent["state"] = "error"  # Spark ends its application with COMPLETE, whatever its jobs did
    known = len(tasks) == 1 or graph.has_links
    document = {**group._asdict(), "source_system": SOURCE_SYSTEM, "dependencies_known": known}
    document["tasks"] = [task_document(group, it) for it in tasks]
    return FoldedJobs(document | of_parent, graph)


def task_document(group: Group, task: JobTask) -> dict[str, Any]:
    return {
        "name": task.name,
        "label": task.name.removeprefix(f"{group.scenario}.") or task.name,
        "after": task.after,
        "attempts": task.attempts,
        "retry_limit": len(task.attempts),
    }


def places(group: Group, members: list[Heard]) -> dict[str, tuple[str, int]]:
    """The task and the number of the attempt that each OpenLineage run is, by its id."""
    return {
        attempt["id"]: (task.name, number)
        for task in _tasks_of(group, members)
        for number, attempt in enumerate(task.attempts, 1)
    }


def _tasks_of(group: Group, members: list[Heard]) -> list[JobTask]:
    children = [it for it in members if it.run_id != group.key]
    return tasks_in(children) or tasks_in([it for it in members if it.run_id == group.key])


def tasks_in(heard: list[Heard]) -> list[JobTask]:
    """In order of start. A job's run after one that failed is a retry, and any other is a task of its own."""
    runs = [
        (attempt_of(run_id, its), its)
        for run_id, its in by_run_id(heard).items()
        if not all(it.fact.by_hand for it in its)
    ]
    tasks: list[JobTask] = []
    failed: defaultdict[JobKey, deque[JobTask]] = defaultdict(deque)
    for attempt, events in sorted((it for it in runs if began(it[0])), key=lambda it: _order(it[0])):
        job = max(events, key=lambda it: (it.last_at, it.fact.job)).fact.job  # Spark renames one as it goes
        if failed[job] and failed[job][0].attempts[-1]["finished_at"] <= _order(attempt)[0]:
            task = failed[job].popleft()
        else:
            tasks.append(task := JobTask(job))
        task.attempts.append(attempt)
        task.facts += [it.fact for it in events]
        if attempt.get("outcome") in ("error", "cancelled"):
            failed[job].append(task)
    _name(tasks)
    return tasks


def _close_open_attempts(tasks: list[JobTask], run_state: str) -> None:
    """Nothing runs in a run that has ended, so their last events were lost."""
    for task in tasks if run_state != "running" else ():
        if "outcome" not in (last := task.attempts[-1]):
            last["outcome"] = "warning" if run_state == "finished" else "cancelled"
            last["message"] = NO_ENDING


def _order(attempt: AttemptDocument) -> tuple[Any, ...]:
    return began(attempt), "finished_at" not in attempt, attempt.get("finished_at", BEFORE_ALL), attempt["id"]


def _name(tasks: list[JobTask]) -> None:
    namespaces, seen = Counter(name for _, name in {task.job for task in tasks}), Counter[str]()
    for task in tasks:
        name = (task.job[1] if namespaces[task.job[1]] == 1 else "/".join(task.job))[-490:]
        seen[name] += 1
        task.name = name if seen[name] == 1 else f"{name} #{seen[name]}"


def _of_parent(own: list[Heard], heard: list[Heard]) -> dict[str, Any]:
    """Without the parent's events, the run's state follows its tasks."""
    fields: dict[str, Any] = labels(
        (name for it in own for name in it.fact.owners), (name for it in own for name in it.fact.tags)
    )
    # It is the start of the data's interval, and so the processing date, not when the run was due.
    if dates := [it.fact.planned_at.date() for it in own or heard if it.fact.planned_at]:
        fields["date"] = min(dates)
    attempt = attempt_of("", own)
    if began(attempt):
        fields["state"] = attempt.get("outcome", "running")
    return fields | {key: value for key, value in attempt.items() if key in ("started_at", "finished_at")}

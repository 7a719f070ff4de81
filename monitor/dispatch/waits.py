"""Why ready tasks are waiting now, as the dispatcher has published it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from monitor.analysis.blockers import Obstruction
from monitor.dispatch.queue import lane_key
from monitor.dispatch.upstream import SENSOR, upstream_lane
from monitor.documents.schema import WaitReason
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.functions.readiness import Readiness, only_ready, readiness
from monitor.lib.wording import listing, plain
from monitor.models import Execution, QueueWait, Run, Task
from monitor.store.read import StoredRun


@dataclass(frozen=True, slots=True)
class Holder:
    run_id: int
    task_id: int | None  # null for a run that is waited for as a whole
    name: str
    run: str


@dataclass(frozen=True, slots=True)
class Waiting:
    task_id: int
    name: str
    reason: WaitReason
    subject: str
    holders: list[Holder]  # the first five
    holder_count: int


def queue_waits_of(tasks: Iterable[Task]) -> dict[int, Waiting]:
    """By task id. The tasks come with their runs and names."""
    waiting = [task for task in tasks if task.run.dispatched and task.state in ("waiting", "error")]
    published = zip(waiting, _published([(task.run, _levers(task)) for task in waiting]), strict=True)
    held_up = {task: queue_wait for task, queue_wait in published if queue_wait}
    ready = {it.task_id for it in _readiness(list(held_up)) if it.ready_for_execution}
    return {task.id: _waiting(task, queue_wait) for task, queue_wait in held_up.items() if task.id in ready}


def obstructions(stored: StoredRun) -> list[Obstruction]:
    """For a whole run, with those that need a person first."""
    row, lanes = stored.row, defaultdict(list)
    if not (row.id and row.dispatched) or row.state not in ACTIVE_RUN_STATES:
        return []
    waiting = [task for task in stored.document["tasks"] if task["state"] in ("waiting", "error")]
    alike: dict[str, QueueWait] = {}  # each task that waits for another run has a row of its own
    for task, queue_wait in zip(waiting, _published([(row, task) for task in waiting]), strict=True):
        if queue_wait and queue_wait.reason == SENSOR:
            queue_wait = alike.setdefault(queue_wait.subject, queue_wait)
        if queue_wait:
            lanes[queue_wait].append(task["name"])
    ready = {it.name for it in only_ready(readiness(row.id))} if lanes else set()
    found = [
        _obstruction(queue_wait, names, row)
        for queue_wait, its_tasks in lanes.items()
        if (names := [name for name in its_tasks if name in ready])
    ]
    untaken = set(Execution.objects.filter(run_id=row.id, host="").values_list("task_id", flat=True))
    if names := [name for name, task_id in stored.task_ids.items() if task_id in untaken]:
        found.append(Obstruction(names, "a worker", outside=True))
    return sorted(found, key=lambda it: (not it.needs_a_person, not it.outside, it.tasks))


def _obstruction(queue_wait: QueueWait, names: list[str], run: Run) -> Obstruction:
    holders = _holders(queue_wait)
    if queue_wait.reason == SENSOR:
        return Obstruction(names, queue_wait.subject, outside=True)
    if queue_wait.reason == "hold":
        return Obstruction(names, queue_wait.subject, outside=True, needs_a_person=True)
    if queue_wait.reason == "earlier_date":
        failed = Run.objects.filter(id__in=[it.run_id for it in holders], state="error").exists()
        return Obstruction(names, queue_wait.subject + ", which has failed" * failed, True, failed)
    named = [it.name if it.run_id == run.id else f"{it.name} of {it.run}" for it in holders]
    link = ", held by " if queue_wait.reason == "limit" else ", "
    in_the_way = link + plain(listing(named, total=queue_wait.holder_count)) if named else ""
    return Obstruction(names, queue_wait.subject + in_the_way, any(it.run_id != run.id for it in holders))


def _holders(queue_wait: QueueWait) -> list[Holder]:
    listed = queue_wait.holders["targets"] if queue_wait.reason == SENSOR else queue_wait.holders
    return [Holder(*it) for it in listed]


def _readiness(tasks: list[Task]) -> Iterable[Readiness]:
    for run_id in {task.run_id for task in tasks}:
        yield from readiness(run_id, [task.id for task in tasks if task.run_id == run_id])


def _published(tasks: list[tuple[Run, Mapping[str, Any]]]) -> list[QueueWait | None]:
    """A multiday task has a lane of its own once its turn has come, and is in a backlog before."""
    keys = [
        ([upstream_lane(run.id, task["name"])] if "waits_for" in task else [])
        + [
            lane_key(run.scenario_id, run.version, it, task)
            for it in (run.id, None)[: 1 + ("multiday" in task)]
        ]
        for run, task in tasks
    ]
    found = QueueWait.objects.in_bulk({key for its in keys for key in its})
    return [next((found[key] for key in its if key in found), None) for its in keys]


def _levers(task: Task) -> dict[str, Any]:
    levers = {
        "name": task.named_task.name,
        "group": task.group,
        "connection": task.connection,
        "weight": task.weight,
    }
    return levers | (task.details or {})


def _waiting(task: Task, queue_wait: QueueWait) -> Waiting:
    return Waiting(
        task.id,
        task.named_task.name,
        cast(WaitReason, queue_wait.reason),
        queue_wait.subject,
        _holders(queue_wait),
        queue_wait.holder_count,
    )

"""Why ready tasks are waiting now, as the dispatcher has published it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

from monitor.dispatch.queue import lane_key
from monitor.documents.schema import WaitReason
from monitor.functions.readiness import Readiness, readiness
from monitor.models import Holdup, Task


@dataclass(frozen=True, slots=True)
class Holder:
    run_id: int
    task_id: int | None  # null for an earlier run, which is named as a whole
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


def holdups_of(tasks: Iterable[Task]) -> dict[int, Waiting]:
    """By task id. The tasks come with their runs and names."""
    keys = {task: _key(task) for task in tasks if task.run.dispatched and task.state in ("waiting", "error")}
    published = Holdup.objects.in_bulk(set(keys.values()))
    held_up = [task for task, key in keys.items() if key in published]
    ready = {it.task_id for it in _readiness(held_up) if it.ready_for_execution}
    return {task.id: _waiting(task, published[keys[task]]) for task in held_up if task.id in ready}


def _readiness(tasks: list[Task]) -> Iterable[Readiness]:
    for run_id in {task.run_id for task in tasks}:
        yield from readiness(run_id, [task.id for task in tasks if task.run_id == run_id])


def _key(task: Task) -> str:
    levers = {
        "name": task.named_task.name,
        "group": task.group,
        "connection": task.connection,
        "weight": task.weight,
    }
    return lane_key(task.run.scenario_id, task.run.version, task.run_id, levers | (task.details or {}))


def _waiting(task: Task, holdup: Holdup) -> Waiting:
    holders = [Holder(*it) for it in holdup.holders]
    return Waiting(
        task.id,
        task.named_task.name,
        cast(WaitReason, holdup.reason),
        holdup.subject,
        holders,
        holdup.holder_count,
    )

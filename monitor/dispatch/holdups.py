"""Why ready tasks are waiting now, as the dispatcher has published it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

from monitor.analysis.blockers import Obstruction
from monitor.dispatch.queue import lane_key
from monitor.documents.schema import WaitReason
from monitor.functions.readiness import Readiness, only_ready, readiness
from monitor.models import Execution, Holdup, Run, Task
from monitor.states import ACTIVE_RUN_STATES
from monitor.store.read import StoredRun
from monitor.wording import listing, plain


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


def obstructions(stored: StoredRun) -> list[Obstruction]:
    """For a whole run, with those that need a person first."""
    row, lanes = stored.row, defaultdict(list)
    if not (row.id and row.dispatched) or row.state not in ACTIVE_RUN_STATES:
        return []
    for task in stored.document["tasks"]:
        if task["state"] in ("waiting", "error"):
            lanes[lane_key(row.scenario_id, row.version, row.id, task)].append(task["name"])
    published = Holdup.objects.in_bulk(lanes)
    ready = {it.name for it in only_ready(readiness(row.id))} if published else set()
    found = [
        _obstruction(holdup, names, row)
        for key, holdup in published.items()
        if (names := [name for name in lanes[key] if name in ready])
    ]
    untaken = set(Execution.objects.filter(run_id=row.id, host="").values_list("task_id", flat=True))
    if names := [name for name, task_id in stored.task_ids.items() if task_id in untaken]:
        found.append(Obstruction(names, "a worker", outside=True))
    return sorted(found, key=lambda it: (not it.needs_a_person, not it.outside, it.tasks))


def _obstruction(holdup: Holdup, names: list[str], run: Run) -> Obstruction:
    holders = [Holder(*it) for it in holdup.holders]
    if holdup.reason == "hold":
        return Obstruction(names, holdup.subject, outside=True, needs_a_person=True)
    if holdup.reason == "earlier_date":
        failed = Run.objects.filter(id__in=[it.run_id for it in holders], state="error").exists()
        return Obstruction(names, holdup.subject + ", which has failed" * failed, True, failed)
    named = [it.name if it.run_id == run.id else f"{it.name} of {it.run}" for it in holders]
    link = ", held by " if holdup.reason == "limit" else ", "
    in_the_way = link + plain(listing(named, total=holdup.holder_count)) if named else ""
    return Obstruction(names, holdup.subject + in_the_way, any(it.run_id != run.id for it in holders))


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

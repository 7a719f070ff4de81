"""Adds to an active run the tasks that its source has yet to list, as the latest runs had them."""

from copy import copy
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from analytics.deliveries.usual_tasks import tasks_in_all, usual_tasks
from analytics.runs.reference import comparable_runs
from monitor.documents.levels import levels
from monitor.documents.mapped import UNMAPPED, instance_of, task_name, with_map_label
from monitor.documents.schema import RunDocument, TaskDocument
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.lib.postgres import Ids, fetch
from monitor.lib.refusals import Refusal
from monitor.models import NamedTask, Run, Task
from monitor.sources.traits import traits_of
from monitor.store.read import StoredRun

RECENT_RUNS = 3
# Those that are missing, and their children.
AROUND = """
SELECT named_task_id, name, label, details ->> 'map_label', parents, "group", connection, weight
FROM monitor_task JOIN monitor_namedtask n ON n.id = named_task_id
WHERE run_id = %s AND (named_task_id = ANY (%s) OR parents && %s) ORDER BY position
"""


class _UsualTask(NamedTuple):
    named_task_id: int
    name: str
    label: str | None
    map_label: str | None
    parents: list[int]
    group: str | None
    connection: str | None
    weight: float


def as_unfinished(stored: StoredRun) -> StoredRun:
    """For a run that is sent task by task, and only looks finished because the rest has yet to come."""
    row, document = copy(stored.row), stored.document.copy()
    row.state, row.finished_at, document["state"] = "running", None, "running"
    document.pop("finished_at", None)
    model, usual = usual_tasks(row)
    unfinished = replace(stored, row=row, document=document)
    return _with(unfinished, model, usual - set(stored.named_ids.values())) if model else unfinished


def with_usual_tasks(stored: StoredRun, at: datetime | None) -> StoredRun:
    """Some sources list a task only once it has started. One that lists a waiting task lists them all."""
    row = stored.row
    if row.state not in ACTIVE_RUN_STATES or row.dispatched:
        return stored
    if traits_of(row).maps_tasks and row.dependencies_known:
        return _with_usual_indexes(stored, at)
    if row.dependencies_known and "waiting" in row.task_states and not traits_of(row).lists_tasks_late:
        return stored
    own_code = next((it for it in stored.document["tasks"] if it["name"] == traits_of(row).own_code), None)
    bare = _without(stored, own_code["name"]) if own_code and own_code["state"] != "error" else stored
    if not (recent := [run.id for run in comparable_runs(bare.row, at)[-RECENT_RUNS:]]):
        return stored
    usual = tasks_in_all(recent)
    missing = usual - set(stored.named_ids.values())
    if not own_code or not (missing or any(it["state"] == "running" for it in bare.document["tasks"])):
        return _with(stored, recent[-1], missing)
    # With tasks still to end, the run's own code only fills a gap. Any usual work at the end is to come.
    is_to_come = not any("outcome" in it for it in own_code["attempts"])
    return _with(bare, recent[-1], usual - set(bare.named_ids.values()) if is_to_come else missing)


def _without(stored: StoredRun, leaf: str) -> StoredRun:
    row, tasks = copy(stored.row), [it for it in stored.document["tasks"] if it["name"] != leaf]
    row.task_count = len(tasks)
    named_ids = {name: it for name, it in stored.named_ids.items() if name != leaf}
    return replace(stored, row=row, document={**stored.document, "tasks": tasks}, named_ids=named_ids)


def _with_usual_indexes(stored: StoredRun, at: datetime | None) -> StoredRun:
    """A mapped task is one task until it expands. Some sources tell of an index only once it starts."""
    row, unexpanded, expanding = stored.row, set(), set()
    for task in stored.document["tasks"]:
        name, index = instance_of(task["name"])
        if index == UNMAPPED and task["state"] == "waiting" and not task["attempts"]:
            unexpanded.add(name)
        elif index != UNMAPPED and task["state"] == "running" and traits_of(row).lists_indexes_late:
            expanding.add(name)
    firsts = NamedTask.objects.filter(
        scenario_id=row.scenario_id, name__in=[task_name(name, 0) for name in unexpanded | expanding]
    )
    earlier = Run.objects.filter(scenario_id=row.scenario_id, state="finished", listed_at__lt=row.listed_at)
    latest = (earlier.filter(finished_at__lte=at) if at else earlier).order_by("-listed_at").values("id")
    if not firsts.exists() or not (model := latest.first()):
        return stored
    named_ids, missing = dict(stored.named_ids), set()
    indexed = Task.objects.filter(run_id=model["id"], named_task__name__endswith="]")
    for named_id, full_name in indexed.values_list("named_task_id", "named_task__name"):
        name, index = instance_of(full_name)
        if name in unexpanded and index == 0:
            named_ids[name] = named_id  # which it will become
        elif full_name not in named_ids and (name in unexpanded or name in expanding):
            missing.add(named_id)
    return _with(replace(stored, named_ids=named_ids), model["id"], missing)


def _with(stored: StoredRun, model: int, missing: set[int]) -> StoredRun:
    """Those named tasks, with the edges that they have in the model run."""
    if not missing:
        return stored
    of_model = fetch(_UsualTask, AROUND, model, *[Ids(missing)] * 2)
    added = [it for it in of_model if it.named_task_id in missing]
    named_ids = dict(stored.named_ids) | {it.name: it.named_task_id for it in added}
    name_of = (
        {named_id: name for name, named_id in named_ids.items()} if stored.row.dependencies_known else {}
    )
    more = {
        it.named_task_id: [name_of[one] for one in it.parents if one in missing] for it in of_model if name_of
    }
    tasks: list[TaskDocument] = [
        {**task, "after": task["after"] + more.get(named_ids[task["name"]], [])}
        if task["state"] == "waiting"
        else task
        for task in stored.document["tasks"]
    ]
    tasks += [
        {
            "name": it.name,
            "label": with_map_label(it.label or it.name, it.map_label),
            "state": "waiting",
            "attempts": [],
            "after": [name_of[parent] for parent in it.parents if parent in name_of],
            "group": it.group or "",
            "connection": it.connection or "",
            "weight": it.weight,
        }
        for it in added
    ]
    document: RunDocument = {**stored.document, "tasks": tasks}
    try:
        levels({task["name"]: task["after"] for task in tasks})
    except Refusal:  # the graph has been turned round since
        return stored
    return replace(stored, document=document, named_ids=named_ids)

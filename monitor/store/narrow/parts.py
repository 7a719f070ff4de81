"""Loads a few tasks of a run, at a cost that does not depend on how many others it has."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from monitor.documents.schema import TaskDocument
from monitor.documents.states import BLOCKING_STATES
from monitor.lib.postgres import as_columns, as_tuple, fetch
from monitor.models import Run
from monitor.store.read import ATTEMPT_FIELDS, TASK_FIELDS, attempts_by_task, task_document


class Place(NamedTuple):
    """The columns of a task that depend on the rest of its run."""

    position: int
    parents: list[int]
    level: int
    total_parents: int
    completed_parents: int
    blocked: bool
    children: list[int] | None


# OFFSET keeps the planner from starting at the run's tasks, which it takes to be few.
TASKS = f"""
    SELECT t.id, run_id, named_task_id, details, {", ".join(Place._fields)}, "{'", "'.join(TASK_FIELDS)}"
    FROM unnest(%s::bigint[], %s::integer[], %s::text[]) AS wanted(run, scenario, task)
    CROSS JOIN LATERAL (
        SELECT * FROM monitor_namedtask WHERE (name, scenario_id) = (task, scenario) OFFSET 0
    ) n
    CROSS JOIN LATERAL (SELECT * FROM monitor_task WHERE (run_id, named_task_id) = (run, n.id) OFFSET 0) t
"""
ATTEMPTS = f"""
    SELECT task_id, source_id, {", ".join(ATTEMPT_FIELDS)} FROM monitor_attempt
    WHERE task_id = ANY (%s) ORDER BY task_id, number
"""
STUCK = "SELECT workflow_step_id FROM tasker_readiness WHERE workflow_step_id = ANY (%s) AND stuck"


@dataclass(slots=True)
class Part:
    """All is by the tasks' names. Their documents have no edges: those are in their places."""

    row: Run
    tasks: dict[str, TaskDocument] = field(default_factory=dict)
    places: dict[str, Place] = field(default_factory=dict)
    task_ids: dict[str, int] = field(default_factory=dict)
    named_ids: dict[str, int] = field(default_factory=dict)
    stuck: set[str] = field(default_factory=set)


def load_parts(wanted: Mapping[Run, Collection[str]]) -> list[Part]:
    """A name that its run does not have is left out. The caller holds the scenarios."""
    parts = {run.id: Part(run) for run in wanted}
    asked = [(run.id, run.scenario_id, name) for run, names in wanted.items() for name in names]
    rows = fetch(as_tuple, TASKS, *as_columns(asked)) if asked else []
    attempts = attempts_by_task(ATTEMPTS, [row[0] for row in rows]) if rows else {}
    failed = {}
    for task_id, run_id, named_id, details, *values in rows:
        part, split = parts[run_id], len(Place._fields)
        task = task_document(details, values[split:], [], attempts[task_id])
        name = task["name"]
        part.tasks[name], part.places[name] = task, Place(*values[:split])
        part.task_ids[name], part.named_ids[name] = task_id, named_id
        if task["state"] in BLOCKING_STATES:
            failed[task_id] = part, name
    for part, name in map(failed.__getitem__, stuck_among(failed)):
        part.stuck.add(name)
    return list(parts.values())


def stuck_among(task_ids: Collection[int]) -> list[int]:
    return fetch(int, STUCK, list(task_ids)) if task_ids else []

"""The one loader: stored runs as documents, for `export`, for merging and for every analysis."""

import json
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from sys import intern
from typing import Any, cast

from django.db import connection, transaction
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from monitor.analysis.snapshot import Snapshot, snapshot_of
from monitor.documents.rewind import rewound, stuck_by_then
from monitor.documents.schema import (
    AttemptDocument,
    LimitChangeDocument,
    RunDocument,
    TaskDocument,
    WaitDocument,
)
from monitor.functions.readiness import stuck_task_ids
from monitor.lib import cache
from monitor.lib.compact import IdsByName, sharing_keys
from monitor.lib.instances import instance_of
from monitor.lib.postgres import Ids, as_tuple, each_row, fetch
from monitor.models import NamedTask, Run, Scenario, Task
from monitor.store.versions import CACHED_SECONDS, version_of

TASK = TypeAdapter(TaskDocument)
LIMIT_CHANGES = TypeAdapter(list[LimitChangeDocument])
WAITS = TypeAdapter(list[WaitDocument])

RUN_FIELDS = (
    *("key", "iteration", "version", "state", "planned_at", "started_at", "finished_at", "observed_at"),
    *("initiator", "source_system", "timezone", "dependencies_known", "run_type", "scheduled_for"),
    "logical_date",
)
TASK_FIELDS = (
    *("name", "label", "state", "observed_at", "group", "connection", "weight", "priority"),
    *("retry_limit", "retryable", "backoff_seconds"),
)
SHARED_WORDS = "state", "group", "connection"  # many tasks have the same, so one copy will do
USUAL_WEIGHT = 1.0  # likewise
ATTEMPT_FIELDS = ("queued_at", "started_at", "finished_at", "outcome", "message", "release_seconds", "waits")
new_task, new_attempt = (
    sharing_keys([*TASK_FIELDS, "after", "attempts"]),
    sharing_keys(["id", *ATTEMPT_FIELDS]),
)
# Written out, since the ORM takes longer to compose these than PostgreSQL to answer them.
RUN_COLUMNS, SCENARIO_COLUMNS = (
    [it.attname for it in model._meta.concrete_fields] for model in (Run, Scenario)
)
OF_RUNS = f"""
    SELECT r.{", r.".join(RUN_COLUMNS)}, s.{", s.".join(SCENARIO_COLUMNS)}
    FROM monitor_run r JOIN monitor_scenario s ON s.id = scenario_id
"""
RUNS = f"{OF_RUNS} WHERE r.id = ANY (%s) ORDER BY listed_at, r.id"
LISTED = "unnest(%s::bigint[]) WITH ORDINALITY AS listed(id, place)"
LISTED_RUNS = f"{OF_RUNS} JOIN {LISTED} ON listed.id = r.id ORDER BY place"
TASK_COLUMNS = [it.attname for it in Task._meta.concrete_fields if it.name not in ("parents", "children")]
LISTED_TASKS = f"""
    SELECT n.id, scenario_id, name, label, t."{'", t."'.join(TASK_COLUMNS)}"
    FROM {LISTED} JOIN monitor_task t USING (id) JOIN monitor_namedtask n ON n.id = named_task_id
    ORDER BY place
"""
TASKS = f"""
    SELECT t.id, run_id, named_task_id, parents, details, "{'", "'.join(TASK_FIELDS)}"
    FROM monitor_task t JOIN monitor_namedtask n ON n.id = named_task_id
    WHERE run_id = ANY (%s) ORDER BY run_id, position
"""
ATTEMPTS = f"""
    SELECT task_id, source_id, {", ".join(f"a.{field}" for field in ATTEMPT_FIELDS)}
    FROM monitor_attempt a JOIN monitor_task t ON t.id = task_id
    WHERE run_id = ANY (%s) ORDER BY task_id, number
"""
RUN_IDS = """
    SELECT id FROM monitor_run JOIN unnest(%s::integer[], %s::text[]) AS w(scenario_id, key)
    USING (scenario_id, key)
"""

RunKey = tuple[int, str]  # a scenario's id and a key


@dataclass(frozen=True, slots=True)
class StoredRun:
    row: Run
    document: RunDocument
    task_ids: Mapping[str, int]
    named_ids: Mapping[str, int]
    stuck: set[str]

    def snapshot(self, at: datetime | None = None) -> Snapshot:
        """The run as it stands, or as it stood at a moment."""
        if at is None:
            return snapshot_of(self.document, self.row.known_until, self.stuck)
        at = at.astimezone(UTC)
        then = rewound(self.document, at)
        return snapshot_of(then, at, stuck_by_then(self.document, then, self.stuck))

    def exported(self) -> dict[str, Any]:
        document = self.document.copy()
        if self.row.date:
            document["date"] = self.row.date
        if self.row.stale:
            document["heard_at"] = self.row.heard_at
        tasks = document.pop("tasks")  # type: ignore[misc]
        exported: dict[str, Any] = to_jsonable_python({**document, "tasks": tasks})
        return exported


def load_run(run_id: int) -> StoredRun:
    runs = load_runs([run_id])
    if not runs:
        raise Run.DoesNotExist
    return runs[0]


def cached_run(row: Run) -> StoredRun:
    """At least as new as `row`, and loaded once for all who look at it."""
    return cache.cached(
        ("run", row.id),
        lambda: load_run(row.id),
        CACHED_SECONDS,
        size=lambda it: 2 * it.row.task_count,
        usable=lambda it: version_of(it.row).has_run(row),
    )


def cached_runs(run_ids: Collection[int]) -> list[StoredRun]:
    """Each as it is now. Only those that have been written since they were last loaded are loaded again."""
    kept = {it: run for it in run_ids if (run := cache.get(("run", it)))}
    now = revisions(list(kept)) if kept else {}
    found = {it: run for it, run in kept.items() if now.get(it) == run.row.revision}
    for run in load_runs([it for it in run_ids if it not in found]):
        cache.put(("run", run.row.id), run, CACHED_SECONDS, 2 * run.row.task_count)
        found[run.row.id] = run
    return list(found.values())


def run_rows(run_ids: Collection[int]) -> list[Run]:
    """With their scenarios, the earliest first."""
    return fetch(_run_row, RUNS, Ids(run_ids)) if run_ids else []


def _run_row(*values: Any) -> Run:
    scenario = instance_of(Scenario, SCENARIO_COLUMNS, values[len(RUN_COLUMNS) :])
    run = instance_of(Run, RUN_COLUMNS, values, scenario=scenario)
    run.task_states, run.details = json.loads(run.task_states), run.details and json.loads(run.details)
    return run


def listed_runs(run_ids: Sequence[int]) -> list[Run]:
    """In that order, with their scenarios."""
    return fetch(_run_row, LISTED_RUNS, Ids(run_ids))


def listed_tasks(task_ids: Sequence[int]) -> list[Task]:
    """In that order, with their names and without their edges."""
    return fetch(_task_row, LISTED_TASKS, Ids(task_ids))


def _task_row(*values: Any) -> Task:
    named = instance_of(NamedTask, ("id", "scenario_id", "name", "label"), values)
    task = instance_of(Task, TASK_COLUMNS, values[4:], named_task=named)
    task.details = task.details and json.loads(task.details)
    return task


def run_ids_of(keys: Collection[RunKey]) -> list[int]:
    """Of those that are stored."""
    return fetch(int, RUN_IDS, [scenario for scenario, _ in keys], [key for _, key in keys])


def revisions(run_ids: list[int]) -> dict[int, int]:
    return dict(fetch(as_tuple, "SELECT id, revision FROM monitor_run WHERE id = ANY (%s)", run_ids))


def load_runs(run_ids: Sequence[int]) -> list[StoredRun]:
    if not run_ids:
        return []
    with _one_view_of_the_database():
        runs = run_rows(run_ids)
        attempts = attempts_by_task(ATTEMPTS, list(run_ids))
        stuck = stuck_task_ids(run.id for run in runs if run.troubled)
        found = {run.id: (list[TaskDocument](), array("q"), array("q")) for run in runs}
        for task_id, run_id, named_id, parents, details, *values in each_row(TASKS, list(run_ids)):
            tasks, task_ids, named_ids = found[run_id]
            tasks.append(task_document(details, values, parents, attempts.pop(task_id, [])))
            task_ids.append(task_id)
            named_ids.append(named_id)
    return [_stored(run, *found[run.id], stuck) for run in runs]


def _stored(
    row: Run, tasks: list[TaskDocument], task_ids: Sequence[int], named_ids: Sequence[int], stuck: set[int]
) -> StoredRun:
    names = [it["name"] for it in tasks]
    # A parent may be listed after its child, so it is known by its id until all are loaded.
    name_of: dict[Any, str] = dict(zip(named_ids, names, strict=True))
    for task in tasks:
        task["after"] = [name_of[it] for it in task["after"]].copy()  # a copy has no room to spare
    its_stuck = {name for name, it in zip(names, task_ids, strict=True) if it in stuck} if stuck else set()
    document = run_document(row) | {"tasks": tasks}
    return StoredRun(row, document, IdsByName(names, task_ids), IdsByName(names, named_ids), its_stuck)


@contextmanager
def _one_view_of_the_database() -> Iterator[None]:
    """A write between two of the queries would give tasks and attempts that disagree."""
    if connection.in_atomic_block:  # the write path, which holds the scenario's lock
        yield
        return
    with transaction.atomic(), connection.cursor() as cursor:
        # On large tables the planner would start workers, which costs more than these queries do.
        cursor.execute(
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET LOCAL max_parallel_workers_per_gather = 0"
        )
        yield


def task_document(
    details: str | None, values: list[Any], after: list[str], attempts: list[AttemptDocument]
) -> TaskDocument:
    """`values` are those of `TASK_FIELDS`."""
    task = new_task()
    for key, value in zip(TASK_FIELDS, values, strict=True):
        if value is not None:
            task[key] = value
    for key in SHARED_WORDS:
        if key in task:
            task[key] = intern(task[key])
    if task.get("weight") == USUAL_WEIGHT:
        task["weight"] = USUAL_WEIGHT
    if details:
        task |= TASK.validate_python({"name": task["name"], **json.loads(details)})
    task["after"], task["attempts"] = after, attempts.copy()
    return cast(TaskDocument, task)


def attempts_by_task(query: str, ids: list[int]) -> defaultdict[int, list[AttemptDocument]]:
    found: defaultdict[int, list[AttemptDocument]] = defaultdict(list)
    keys = "id", *ATTEMPT_FIELDS
    for task_id, *values in each_row(query, ids):
        attempt = new_attempt()
        for key, value in zip(keys, values, strict=True):
            if value is not None:
                attempt[key] = value
        if "outcome" in attempt:
            attempt["outcome"] = intern(attempt["outcome"])
        if "waits" in attempt:
            attempt["waits"] = WAITS.validate_json(attempt["waits"])
        found[task_id].append(cast(AttemptDocument, attempt))
    return found


def run_document(run: Run) -> RunDocument:
    document = {"scenario": run.scenario.name, "namespace": run.scenario.namespace}
    document |= {key: value for key in RUN_FIELDS if (value := getattr(run, key)) is not None}
    given_date = {"date": run.date} if run.date_given else {}
    details = dict(run.details or {})
    if "limit_changes" in details:
        details["limit_changes"] = LIMIT_CHANGES.validate_python(details["limit_changes"])
    return cast(RunDocument, {**document, **given_date, **details, "tasks": []})

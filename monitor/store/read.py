"""The one loader: stored runs as documents, for `export`, for merging and for every analysis."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, cast

from django.db import connection, transaction
from django.db.models import QuerySet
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
from monitor.functions.calling import as_tuple, fetch
from monitor.functions.readiness import stuck_task_ids
from monitor.models import Attempt, Run, Task
from monitor.sharing import shared

SHARED_SECONDS = 60
TASK = TypeAdapter(TaskDocument)
LIMIT_CHANGES = TypeAdapter(list[LimitChangeDocument])
WAITS = TypeAdapter(list[WaitDocument])

RUN_FIELDS = (
    *("key", "iteration", "version", "state", "planned_at", "started_at", "finished_at", "observed_at"),
    *("initiator", "source_system", "timezone", "dependencies_known"),
)
TASK_COLUMNS = {
    "name": "named_task__name",
    "label": "named_task__label",
    **{key: key for key in ("state", "observed_at", "group", "connection", "weight", "priority")},
    **{key: key for key in ("retry_limit", "retryable", "backoff_seconds")},
}
ATTEMPT_COLUMNS = {
    "id": "source_id",
    **{key: key for key in ("queued_at", "started_at", "finished_at", "outcome", "message")},
    **{key: key for key in ("release_seconds", "waits")},
}


@dataclass(frozen=True, slots=True)
class StoredRun:
    row: Run
    document: RunDocument
    task_ids: dict[str, int]
    named_ids: dict[str, int]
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


def shared_run(row: Run) -> StoredRun:
    """At least as new as `row`, and loaded once for all who look at it."""
    return shared(
        ("run", row.id),
        lambda: load_run(row.id),
        SHARED_SECONDS,
        size=lambda it: 2 * it.row.task_count,
        usable=lambda it: it.row.revision >= row.revision,
    )


def load_runs(run_ids: Sequence[int]) -> list[StoredRun]:
    if not run_ids:
        return []
    with _one_view_of_the_database():
        runs = list(Run.objects.filter(id__in=run_ids).select_related("scenario").order_by("listed_at", "id"))
        tasks = Task.objects.filter(run_id__in=run_ids).order_by("run_id", "position")
        task_rows = _fetch(
            tasks, "id", "run_id", "named_task_id", "parents", "details", *TASK_COLUMNS.values()
        )
        attempts = _attempts_by_task(run_ids)
        stuck = stuck_task_ids(run_ids)

    name_of = {row[2]: row[5] for row in task_rows}.__getitem__
    stored = {run.id: StoredRun(run, _run_document(run), {}, {}, set()) for run in runs}
    for task_id, run_id, named_id, parents, details, *values in task_rows:
        task = {key: value for key, value in zip(TASK_COLUMNS, values, strict=True) if value is not None}
        if details:
            task |= TASK.validate_python({"name": task["name"], **json.loads(details)})
        task["after"] = list(map(name_of, parents))
        task["attempts"] = attempts[task_id]
        stored[run_id].document["tasks"].append(cast(TaskDocument, task))
        stored[run_id].task_ids[task["name"]] = task_id
        stored[run_id].named_ids[task["name"]] = named_id
        if task_id in stuck:
            stored[run_id].stuck.add(task["name"])
    return list(stored.values())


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


def _fetch(rows: QuerySet[Any], *columns: str) -> list[tuple[Any, ...]]:
    """Like `values_list`, but quicker, and with JSON left as text."""
    statement, arguments = rows.values_list(*columns).query.sql_with_params()
    return fetch(as_tuple, statement, *arguments)


def _attempts_by_task(run_ids: Sequence[int]) -> defaultdict[int, list[AttemptDocument]]:
    found: defaultdict[int, list[AttemptDocument]] = defaultdict(list)
    rows = Attempt.objects.filter(task__run_id__in=run_ids).order_by("task_id", "number")
    for task_id, *values in _fetch(rows, "task_id", *ATTEMPT_COLUMNS.values()):
        attempt = {
            key: value for key, value in zip(ATTEMPT_COLUMNS, values, strict=True) if value is not None
        }
        if "waits" in attempt:
            attempt["waits"] = WAITS.validate_json(attempt["waits"])
        found[task_id].append(cast(AttemptDocument, attempt))
    return found


def _run_document(run: Run) -> RunDocument:
    document = {"scenario": run.scenario.name, "namespace": run.scenario.namespace}
    document |= {key: value for key in RUN_FIELDS if (value := getattr(run, key)) is not None}
    given_date = {"date": run.date} if run.date_given else {}
    details = dict(run.details or {})
    if "limit_changes" in details:
        details["limit_changes"] = LIMIT_CHANGES.validate_python(details["limit_changes"])
    return cast(RunDocument, {**document, **given_date, **details, "tasks": []})

"""Stores run documents: in a transaction, idempotently, and announced to whoever listens."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from django.db import connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from monitor.documents.defaults import settle, spell_out
from monitor.documents.merge import merged
from monitor.documents.schema import RunDocument
from monitor.models import Attempt, NamedTask, Run, Scenario, Task
from monitor.refusals import Refusal, quote
from monitor.store import bulk
from monitor.store.names import lock_scenarios, name_tasks
from monitor.store.read import StoredRun, load_runs
from monitor.store.rows import AttemptRow, Identity, Rows, RunRow, TaskRow, rows_of

CHANNEL = "tasker_runs"
IDS_PER_NOTICE = 300  # a payload must stay under 8,000 bytes

RunKey = tuple[int, str]


@dataclass(frozen=True, slots=True)
class Receipt:
    id: int
    namespace: str
    scenario: str
    key: str
    created: bool


@dataclass(slots=True)
class _Change:
    document: RunDocument
    levels: dict[str, int]
    before: StoredRun | None
    heard_at: datetime


@transaction.atomic
def store(documents: Sequence[RunDocument], examples: bool = False) -> list[Receipt]:
    """Takes validated documents, and completes them in place. Gives a receipt for each run."""
    scenarios = lock_scenarios({(doc["namespace"], doc["scenario"]) for doc in documents}, examples)
    keys = [(scenarios[doc["namespace"], doc["scenario"]], doc["key"]) for doc in documents]
    changes = _changes(keys, documents)
    identities = _identities(changes)
    writes = _Writes()
    receipts = []
    for key, change in changes.items():
        writes.add(change, identities[key])
        run = change.document
        receipts.append(
            Receipt(identities[key].run, run["namespace"], run["scenario"], key[1], not change.before)
        )
    writes.flush()
    return receipts


@transaction.atomic
def remove_runs(runs: QuerySet[Run]) -> int:
    """Also removes the scenarios that are left with no run."""
    scenarios = Scenario.objects.filter(id__in=runs.values("scenario_id")).order_by("id")
    scenario_ids = list(scenarios.select_for_update().values_list("id", flat=True))
    run_ids = list(runs.values_list("id", flat=True))
    # Plain deletes: the ORM would load every row to look for what refers to it.
    with connection.cursor() as cursor:
        cursor.execute(
            "DELETE FROM monitor_attempt USING monitor_task t WHERE task_id = t.id AND t.run_id = ANY(%s)",
            [run_ids],
        )
        cursor.execute("DELETE FROM monitor_task WHERE run_id = ANY(%s)", [run_ids])
        cursor.execute("DELETE FROM monitor_run WHERE id = ANY(%s)", [run_ids])
    emptied = Scenario.objects.filter(id__in=scenario_ids, runs=None)
    NamedTask.objects.filter(scenario__in=emptied).delete()
    emptied.delete()
    _announce(run_ids)
    return len(run_ids)


def _changes(keys: list[RunKey], documents: Sequence[RunDocument]) -> dict[RunKey, _Change]:
    stored = {(run.row.scenario_id, run.row.key): run for run in _stored_runs(keys)}
    now = timezone.now()
    changes: dict[RunKey, _Change] = {}
    for key, document in zip(keys, documents, strict=True):
        before = stored.get(key)
        heard_at = min(document.pop("heard_at", now), now)
        spell_out(document)
        try:
            if before and before.row.dispatched:
                raise Refusal("this console dispatches that run, so it cannot be imported over")
            if earlier := changes.get(key):
                document, heard_at = merged(earlier.document, document), max(heard_at, earlier.heard_at)
            elif before:
                document, heard_at = merged(before.document, document), max(heard_at, before.row.heard_at)
            changes[key] = _Change(document, settle(document), before, heard_at)
        except Refusal as refusal:
            raise Refusal(f"run {quote(document['key'])}: {refusal}") from None
    return changes


def _stored_runs(keys: list[RunKey]) -> list[StoredRun]:
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT id FROM monitor_run JOIN unnest(%s::integer[], %s::text[]) AS w(scenario_id, key)"
            " USING (scenario_id, key)",
            [[scenario for scenario, _ in keys], [key for _, key in keys]],
        )
        ids = [run_id for (run_id,) in cursor.fetchall()]
    return load_runs(ids)


def _identities(changes: dict[RunKey, _Change]) -> dict[RunKey, Identity]:
    labels: defaultdict[int, dict[str, str | None]] = defaultdict(dict)
    new_tasks = 0
    for (scenario, _), change in changes.items():
        known = labels[scenario]
        for task in change.document["tasks"]:
            if "label" in task or task["name"] not in known:
                known[task["name"]] = task.get("label")
        new_tasks += len(change.levels) - (len(change.before.task_ids) if change.before else 0)
    named = name_tasks(labels)
    run_ids = iter(bulk.reserve_ids(Run, sum(not change.before for change in changes.values())))
    task_ids = iter(bulk.reserve_ids(Task, new_tasks))
    return {
        key: Identity(
            run=change.before.row.id if change.before else next(run_ids),
            scenario=key[0],
            tasks=_task_ids(change, task_ids),
            named_tasks=named[key[0]],
        )
        for key, change in changes.items()
    }


def _task_ids(change: _Change, fresh: Iterator[int]) -> dict[str, int]:
    stored = change.before.task_ids if change.before else {}
    return {task["name"]: stored.get(task["name"]) or next(fresh) for task in change.document["tasks"]}


@dataclass
class _Writes:
    """Only the rows that differ from the stored ones are written."""

    new_runs: list[RunRow] = field(default_factory=list)
    new_tasks: list[TaskRow] = field(default_factory=list)
    new_attempts: list[AttemptRow] = field(default_factory=list)
    runs: list[RunRow] = field(default_factory=list)
    tasks: list[TaskRow] = field(default_factory=list)
    attempts: list[AttemptRow] = field(default_factory=list)

    def add(self, change: _Change, ids: Identity) -> None:
        rows = rows_of(change.document, change.levels, ids, change.heard_at)
        if change.before is None:
            self.new_runs.append(rows.run)
            self.new_tasks += rows.tasks
            self.new_attempts += rows.attempts
        else:
            document = change.before.document
            self._add_differences(rows_of(document, settle(document), ids, change.before.row.heard_at), rows)

    def _add_differences(self, before: Rows, after: Rows) -> None:
        self.runs.append(after.run)
        tasks = {task.id: task for task in before.tasks}
        self.new_tasks += [task for task in after.tasks if task.id not in tasks]
        self.tasks += [task for task in after.tasks if tasks.get(task.id, task) != task]
        attempts = {attempt[:2]: attempt for attempt in before.attempts}
        self.new_attempts += [attempt for attempt in after.attempts if attempt[:2] not in attempts]
        self.attempts += [
            attempt for attempt in after.attempts if attempts.get(attempt[:2], attempt) != attempt
        ]

    def flush(self) -> None:
        bulk.insert(Run, self.new_runs)
        bulk.insert(Task, self.new_tasks)
        bulk.insert(Attempt, self.new_attempts)
        bulk.update(Run, self.runs)
        bulk.update(Task, self.tasks)
        bulk.update(Attempt, self.attempts, matching=("task_id", "number"))
        _announce([run.id for run in (*self.new_runs, *self.runs)])


def _announce(run_ids: list[int]) -> None:
    payloads = [
        ",".join(map(str, run_ids[first : first + IDS_PER_NOTICE]))
        for first in range(0, len(run_ids), IDS_PER_NOTICE)
    ]
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_notify(%s, ids) FROM unnest(%s::text[]) AS ids", [CHANNEL, payloads])

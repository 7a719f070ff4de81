"""Stores run documents: in a transaction, idempotently, and announced to whoever listens."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from django.conf import settings
from django.db import connection, transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from monitor.documents.defaults import end_blocked, settle, spell_out, use_up_tries
from monitor.documents.merge import merged
from monitor.documents.schema import RunDocument
from monitor.documents.states import ACTIVE_RUN_STATES, RunState
from monitor.lib.refusals import Refusal, quote
from monitor.models import Run, Source, Task
from monitor.store import bulk
from monitor.store.announcing import announce
from monitor.store.changes import RowChanges
from monitor.store.deriving import rows_of
from monitor.store.names import label_scenarios, lock_scenarios, name_tasks
from monitor.store.read import StoredRun, load_runs
from monitor.store.rows import Identity, Rows
from monitor.store.verdicts import judge

RunKey = tuple[int, str]
Combine = Callable[[RunDocument, RunDocument], RunDocument]  # of the stored run and the incoming one


@dataclass(frozen=True, slots=True)
class Receipt:
    id: int
    namespace: str
    scenario: str
    key: str
    created: bool
    changed: bool


@dataclass(slots=True)
class _Change:
    document: RunDocument
    levels: dict[str, int]
    before: StoredRun | None
    heard_at: datetime
    state_derived: bool
    stuck: set[str]  # as stored, until the new rows have been judged
    end_inferred: bool = False

    def rows(self, ids: Identity) -> Rows:
        return rows_of(self.document, self.levels, ids, self.heard_at, self.stuck)


@transaction.atomic
def store(
    documents: Sequence[RunDocument],
    examples: bool = False,
    dispatched: bool = False,
    combine: Combine = merged,
    source_of: Callable[[RunDocument], int | None] = lambda _: None,
) -> list[Receipt]:
    """Takes validated documents, and completes them in place. Gives a receipt for each run.

    A source that knows the whole run passes its own `combine`: what that leaves out is removed.
    `source_of` gives the id of the `Source` that read a run. With None, the run keeps the one that it has.
    """
    scenarios = lock_scenarios({(doc["namespace"], doc["scenario"]) for doc in documents}, examples)
    keys = [(scenarios[doc["namespace"], doc["scenario"]], doc["key"]) for doc in documents]
    changes = _changes(keys, documents, combine)
    identities = _identities(changes, dispatched)
    before = {key: _stored_rows(it.before, identities[key]) for key, it in changes.items() if it.before}
    writes, written = RowChanges(), {}
    for key, change in changes.items():
        identities[key].source = source_of(change.document) or identities[key].source
        written[key] = change.rows(identities[key])
        writes.add(before.get(key), written[key])
    writes.write()
    _follow_up_failures(changes, identities, written)
    label_scenarios({key[0] for key, it in changes.items() if it.document.keys() & {"owners", "tags"}})
    announce([ids.run for ids in identities.values()], scenarios.values())
    return [
        Receipt(
            *(identities[key].run, it.document["namespace"], it.document["scenario"], key[1]),
            created=key not in before,
            changed=key not in before or written[key].tells() != before[key].tells(),
        )
        for key, it in changes.items()
    ]


@transaction.atomic
def revise(run_ids: list[int], edit: Callable[[StoredRun], None] = lambda _: None) -> dict[int, RunState]:
    """Lets `edit` change dispatched runs in place, and writes all that follows: they may reopen, or end."""
    locked = Run.objects.filter(id__in=run_ids, dispatched=True).order_by("id").select_for_update(no_key=True)
    changes, identities, written, writes = {}, {}, {}, RowChanges()
    for run in load_runs(list(locked.values_list("id", flat=True))):
        row, document = run.row, run.document
        key = row.scenario_id, row.key
        ids = identities[key] = Identity(
            row.id, row.revision + 1, True, row.scenario_id, run.task_ids, run.named_ids
        )
        before = _stored_rows(run, ids)
        edit(run)
        del document["state"]
        document.pop("finished_at", None)
        changes[key] = _Change(document, settle(document), run, timezone.now(), True, run.stuck)
        written[key] = changes[key].rows(ids)
        writes.add(before, written[key])
    writes.write()
    _follow_up_failures(changes, identities, written)
    announce([ids.run for ids in identities.values()], {scenario for scenario, _ in changes})
    return {identities[key].run: change.document["state"] for key, change in changes.items()}


def keep_alive(runs: QuerySet[Run]) -> None:
    """Their source says that they are still going, though nothing in them has changed."""
    now = timezone.now()
    revived = list(runs.filter(stale_at__lte=now).values_list("id", "scenario_id"))
    runs.filter(state__in=ACTIVE_RUN_STATES, dispatched=False).update(
        heard_at=now, stale_at=now + settings.TASKER_STALE_AFTER, revision=F("revision") + 1
    )
    if revived:
        announce([run for run, _ in revived], {scenario for _, scenario in revived})


def hand_over_runs(source: Source, heir: Source | None) -> None:
    source.runs.update(source=heir)


def apply_stale_setting() -> None:
    """Each run carries the moment at which it goes stale, so that the SQL functions need no setting."""
    stale_at = F("heard_at") + settings.TASKER_STALE_AFTER
    mirrored = Run.objects.filter(state__in=ACTIVE_RUN_STATES, dispatched=False)
    mirrored.exclude(stale_at=stale_at).update(stale_at=stale_at)


def _changes(keys: list[RunKey], documents: Sequence[RunDocument], combine: Combine) -> dict[RunKey, _Change]:
    stored = {(run.row.scenario_id, run.row.key): run for run in _stored_runs(keys)}
    now = timezone.now()
    changes: dict[RunKey, _Change] = {}
    for key, document in zip(keys, documents, strict=True):
        try:
            changes[key] = _change(document, stored.get(key), changes.get(key), now, combine)
        except Refusal as refusal:
            raise Refusal(f"run {quote(document['key'])}: {refusal}") from None
    return changes


def _change(
    incoming: RunDocument, before: StoredRun | None, earlier: _Change | None, now: datetime, combine: Combine
) -> _Change:
    """`earlier` is what the same batch has already said of this run."""
    if before and before.row.dispatched:
        raise Refusal("this console dispatches that run, so it cannot be imported over")
    heard_at = min(incoming.pop("heard_at", now), now)
    state_given = "state" in incoming
    end_reported = state_given or "finished_at" in incoming
    spell_out(incoming)
    document = incoming
    if earlier:
        document, heard_at = combine(earlier.document, incoming), max(heard_at, earlier.heard_at)
    elif before:
        document, heard_at = combine(before.document, incoming), max(heard_at, before.row.heard_at)
    derived = "state" not in document or bool(earlier and earlier.state_derived and not state_given)
    levels = settle(document)
    if document["state"] == "error" and end_reported:
        use_up_tries(
            document, {it["name"] for it in incoming["tasks"] if it.keys() & {"retry_limit", "retryable"}}
        )
    was_inferred = earlier.end_inferred if earlier else bool(before and before.row.end_inferred)
    inferred = not end_reported and (derived or was_inferred)
    return _Change(document, levels, before, heard_at, derived, before.stuck if before else set(), inferred)


def _stored_runs(keys: list[RunKey]) -> list[StoredRun]:
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT id FROM monitor_run JOIN unnest(%s::integer[], %s::text[]) AS w(scenario_id, key)"
            " USING (scenario_id, key)",
            [[scenario for scenario, _ in keys], [key for _, key in keys]],
        )
        ids = [run_id for (run_id,) in cursor.fetchall()]
    return load_runs(ids)


def _identities(changes: dict[RunKey, _Change], dispatched: bool) -> dict[RunKey, Identity]:
    labels: defaultdict[int, dict[str, str | None]] = defaultdict(dict)
    new_tasks = 0
    for (scenario, _), change in changes.items():
        known = labels[scenario]
        for task in change.document["tasks"]:
            if "label" in task or task["name"] not in known:
                known[task["name"]] = task.get("label")
        new_tasks += len(change.levels.keys() - change.before.task_ids if change.before else change.levels)
    named = name_tasks(labels)
    run_ids = iter(bulk.reserve_ids(Run, sum(not change.before for change in changes.values())))
    task_ids = iter(bulk.reserve_ids(Task, new_tasks))
    return {
        key: Identity(
            run=change.before.row.id if change.before else next(run_ids),
            revision=change.before.row.revision + 1 if change.before else 1,
            dispatched=dispatched,
            scenario=key[0],
            tasks=_task_ids(change, task_ids),
            named_tasks=named[key[0]],
            source=change.before.row.source_id if change.before else None,
            end_inferred=change.end_inferred and not dispatched,
        )
        for key, change in changes.items()
    }


def _task_ids(change: _Change, fresh: Iterator[int]) -> dict[str, int]:
    stored = change.before.task_ids if change.before else {}
    return {task["name"]: stored.get(task["name"]) or next(fresh) for task in change.document["tasks"]}


def _stored_rows(run: StoredRun, ids: Identity) -> Rows:
    ids = replace(ids, tasks=run.task_ids, named_tasks=run.named_ids)
    return rows_of(run.document, settle(run.document), ids, run.row.heard_at, run.stuck)


def _follow_up_failures(
    changes: dict[RunKey, _Change], identities: dict[RunKey, Identity], written: dict[RunKey, Rows]
) -> None:
    """The SQL functions judge stored rows, so what follows from their verdict is a second write."""
    writes = RowChanges()
    verdicts = judge([rows.run for rows in written.values()])
    for key, change in changes.items():
        ids = identities[key]
        verdict = verdicts.get(ids.run)
        stuck = (
            {name for name, task_id in ids.tasks.items() if task_id in verdict.stuck} if verdict else set()
        )
        goes_on = (
            any(it["state"] == "waiting" and it.get("runs_after_failure") for it in change.document["tasks"])
            if verdict
            else False
        )
        if ends := bool(verdict and verdict.blocked_for_good and change.state_derived and not goes_on):
            end_blocked(change.document)
        if ends or stuck != change.stuck:
            change.stuck = stuck
            first, written[key] = written[key], change.rows(ids)
            writes.add(first, written[key])
    writes.write()

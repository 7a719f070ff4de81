"""Stores run documents: in a transaction, idempotently, and announced to whoever listens."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from django.conf import settings
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from monitor.documents.defaults import end_blocked, settle
from monitor.documents.merge import merged
from monitor.documents.schema import RunDocument
from monitor.documents.states import ACTIVE_RUN_STATES, RunState
from monitor.lib.refusals import Refusal, quote
from monitor.models import Run, Source, Task
from monitor.store import bulk
from monitor.store.announcing import announce
from monitor.store.changes import RowChanges
from monitor.store.combining import Change, Combine, change_of
from monitor.store.deriving import rows_of
from monitor.store.names import label_scenarios, lock_scenarios, name_tasks
from monitor.store.narrow.step import Update
from monitor.store.narrow.writing import write_narrowly
from monitor.store.read import RunKey, StoredRun, load_runs, run_ids_of
from monitor.store.rows import Identity, Rows, Written
from monitor.store.verdicts import judge


@dataclass(frozen=True, slots=True)
class Receipt:
    id: int
    namespace: str
    scenario: str
    key: str
    created: bool
    changed: bool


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
    last, times = dict(zip(keys, documents, strict=True)), Counter(keys)
    partial = last if combine is merged and not dispatched else {}
    outcomes = write_narrowly(
        {key: Update(it, source=source_of(it)) for key, it in partial.items() if times[key] == 1}
    )
    if rest := [(key, it) for key, it in zip(keys, documents, strict=True) if key not in outcomes]:
        outcomes |= _write_whole(_changes(rest, combine), dispatched, source_of)
    announce([it.run_id for it in outcomes.values()], scenarios.values())
    return [_receipt(it, outcomes[key]) for key, it in last.items()]


@transaction.atomic
def store_tasks(updates: Collection[Update]) -> list[Receipt]:
    """For a source that knows the whole run, and that only these tasks have changed.

    An update that reaches further gets no receipt and writes nothing: `store` its whole run instead.
    """
    names = [(it.document["namespace"], it.document["scenario"]) for it in updates]
    scenarios = lock_scenarios(set(names), examples=False)
    by_key = {(scenarios[name], it.document["key"]): it for name, it in zip(names, updates, strict=True)}
    if outcomes := write_narrowly(by_key):
        announce([it.run_id for it in outcomes.values()], {scenario for scenario, _ in outcomes})
    return [_receipt(by_key[key].document, it) for key, it in outcomes.items()]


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
        changes[key] = Change(document, settle(document), run, timezone.now(), True, run.stuck)
        written[key] = changes[key].rows(ids)
        writes.add(before, written[key])
    writes.write()
    _follow_up_failures(changes, identities, written)
    announce([ids.run for ids in identities.values()], {scenario for scenario, _ in changes})
    return {identities[key].run: change.document["state"] for key, change in changes.items()}


def keep_alive(runs: QuerySet[Run]) -> None:
    """Their source says that they are still running, though nothing in them has changed."""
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


def _receipt(document: RunDocument, it: Written) -> Receipt:
    return Receipt(it.run_id, document["namespace"], document["scenario"], document["key"], *it[1:])


def _changes(documents: list[tuple[RunKey, RunDocument]], combine: Combine) -> dict[RunKey, Change]:
    runs = load_runs(run_ids_of({key for key, _ in documents}))
    stored, now = {(run.row.scenario_id, run.row.key): run for run in runs}, timezone.now()
    changes: dict[RunKey, Change] = {}
    for key, document in documents:
        try:
            changes[key] = change_of(document, stored.get(key), changes.get(key), now, combine)
        except Refusal as refusal:
            raise Refusal(f"run {quote(document['key'])}: {refusal}") from None
    return changes


def _write_whole(
    changes: dict[RunKey, Change], dispatched: bool, source_of: Callable[[RunDocument], int | None]
) -> dict[RunKey, Written]:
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
    return {key: Written.of(before.get(key), rows) for key, rows in written.items()}


def _identities(changes: dict[RunKey, Change], dispatched: bool) -> dict[RunKey, Identity]:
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


def _task_ids(change: Change, fresh: Iterator[int]) -> dict[str, int]:
    stored = change.before.task_ids if change.before else {}
    return {task["name"]: stored.get(task["name"]) or next(fresh) for task in change.document["tasks"]}


def _stored_rows(run: StoredRun, ids: Identity) -> Rows:
    ids = replace(ids, tasks=run.task_ids, named_tasks=run.named_ids)
    return rows_of(run.document, settle(run.document), ids, run.row.heard_at, run.stuck)


def _follow_up_failures(
    changes: dict[RunKey, Change], identities: dict[RunKey, Identity], written: dict[RunKey, Rows]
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

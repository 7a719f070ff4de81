"""Keeps ready tasks out of the queue until what they wait for in other runs has succeeded.

Any process may store a target, so the database is asked a few times a second, but only while a task waits.
"""

import datetime as dt
import hashlib
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.db import transaction
from pydantic_core import to_json

from monitor.dispatch.active import Verdict
from monitor.dispatch.queue import MOST_HOLDERS, MOST_SPELLS, ActiveRun
from monitor.documents.references import Target
from monitor.documents.schema import DEFAULT_NAMESPACE
from monitor.lib.postgres import fetch_prepared
from monitor.lib.topics import Topic, publish
from monitor.models import QueueWait, Task

SENSOR = "sensor"
ASK_EVERY = 0.25  # seconds
REST_FACTOR = 10  # with thousands of targets, asking takes at most a tenth of the time
SUCCEEDED = ("finished", "warning", "resolved")
REMARKS = {
    "error": ", which has failed",
    "cancelled": ", which was cancelled",
    "skipped": ", which was skipped",
    "held": ", which is held",
    "no scenario": ", but no such scenario is stored",
    "no run": ", but there is no such run yet",
    "no task": ", but that run has no such task",
}
# Of several runs the latest counts, so that an earlier success does not stand in for a rerun.
STANDING = """
SELECT r.id, r.task_id, r.key, coalesce(r.dispatched, false), CASE
    WHEN s.id IS NULL THEN 'no scenario' WHEN r.id IS NULL THEN 'no run' WHEN w.task = '' THEN r.state
    WHEN r.task_id IS NULL THEN CASE WHEN r.is_active THEN 'waiting' ELSE 'no task' END
    WHEN r.task_state IN ('waiting', 'running') AND r.state IN ('error', 'cancelled') THEN r.state
    ELSE r.task_state
END
FROM json_to_recordset(%s::json) AS w(
    place integer, namespace text, scenario text, key text, date date, instant timestamptz, task text
) LEFT JOIN monitor_scenario s ON (s.name, s.namespace) = (w.scenario, w.namespace)
LEFT JOIN monitor_namedtask n ON (n.name, n.scenario_id) = (w.task, s.id)
LEFT JOIN LATERAL (
    SELECT r.id, r.key, r.dispatched, r.state, r.state IN ('waiting', 'running') AS is_active,
        t.id AS task_id, t.state AS task_state
    FROM (
        SELECT * FROM monitor_run WHERE scenario_id = s.id AND key = w.key
        UNION ALL SELECT * FROM monitor_run WHERE scenario_id = s.id AND date = w.date
        UNION ALL SELECT * FROM monitor_run WHERE scenario_id = s.id AND logical_date = w.instant
        UNION ALL SELECT * FROM monitor_run
        WHERE scenario_id = s.id AND logical_date IS NULL AND planned_at = w.instant
            AND listed_at BETWEEN w.instant AND w.instant + interval '1 day'
        OFFSET 0
    ) r LEFT JOIN monitor_task t ON t.run_id = r.id AND t.named_task_id = n.id
    ORDER BY t.id IS NOT NULL OR w.task = '' OR r.state IN ('waiting', 'running') DESC,
        r.listed_at DESC, r.id DESC
    LIMIT 1
) r ON true ORDER BY w.place
"""


class Standing(NamedTuple):
    run_id: int | None
    task_id: int | None
    key: str | None
    dispatched: bool
    state: str


class _Row(NamedTuple):
    subject: str
    holders: dict[str, Any]  # `since` when it waits, and its `targets` as other waits list their holders
    holder_count: int


@dataclass(slots=True, eq=False)
class Awaiting:
    run: ActiveRun
    verdict: Verdict
    since: dt.datetime  # it has been ready for the queue since then, as far as is known
    targets: list[Target] = field(default_factory=list)
    unmet: dict[Target, Standing] = field(default_factory=dict)
    spell: tuple[dt.datetime, str] | None = None  # since when it has waited for which target

    @property
    def lane(self) -> str:
        return upstream_lane(self.run.id, self.verdict.name)


def upstream_lane(run_id: int, name: str) -> str:
    """The key of the task's `QueueWait`."""
    return hashlib.sha1(repr((SENSOR, run_id, name)).encode()).hexdigest()


class Upstream:
    def __init__(self) -> None:
        self._waiting: dict[int, Awaiting] = {}
        self._new: list[Awaiting] = []
        self._ask_at, self._is_outdated = 0.0, True
        rows = QueueWait.objects.filter(reason=SENSOR)
        self._published = {it.lane: _Row(it.subject, it.holders, it.holder_count) for it in rows}
        # The waits that the last dispatcher left are recorded from their beginning.
        self._inherited = {lane: row.holders["since"] for lane, row in self._published.items()}

    def due_at(self) -> list[float]:
        return [self._ask_at] if self._waiting else []

    def is_due(self) -> bool:
        return bool(self._waiting) and self._ask_at <= time.monotonic()

    def hold(self, run: ActiveRun, verdict: Verdict, since: dt.datetime) -> None:
        if verdict.task_id not in run.awaiting:
            run.awaiting.add(verdict.task_id)
            self._waiting[verdict.task_id] = Awaiting(run, verdict, since)
            self._new.append(self._waiting[verdict.task_id])

    def forget(self, run: ActiveRun, now: dt.datetime) -> None:
        for task_id in list(run.awaiting):
            self._remove(self._waiting[task_id], now)

    def released(self, now: dt.datetime) -> list[Awaiting]:
        """Takes out those that may go to the queue. Their runs keep the record of their waits."""
        if not (self._new or self.is_due()):
            return []
        new, self._new = [it for it in self._new if self._waiting.get(it.verdict.task_id) is it], []
        _read_targets(new)
        began, everyone = time.monotonic(), self.is_due()
        asked = list(self._waiting.values()) if everyone else new
        standings = standings_of({target for it in asked for target in it.targets})
        for it in asked:
            self._note(it, {its: standings[its] for its in it.targets}, now)
        if everyone:
            self._ask_at = time.monotonic() + max(ASK_EVERY, REST_FACTOR * (time.monotonic() - began))
        free = [it for it in asked if not it.unmet]
        for it in free:
            self._remove(it, now)
        return free

    def awaited_runs(self) -> set[int]:
        """Those that this console dispatches."""
        standings = (standing for it in self._waiting.values() for standing in it.unmet.values())
        return {it.run_id for it in standings if it.run_id and it.dispatched}

    def publish(self) -> None:
        if not self._is_outdated:
            return
        rows = {it.lane: _row(it) for it in self._waiting.values() if it.unmet}
        if changed := {it for it in {*rows, *self._published} if rows.get(it) != self._published.get(it)}:
            with transaction.atomic():
                QueueWait.objects.filter(lane__in=changed).delete()
                QueueWait.objects.bulk_create(
                    QueueWait(lane=it, reason=SENSOR, **rows[it]._asdict()) for it in changed & rows.keys()
                )
                publish(Topic.WAITS)
        self._published, self._inherited, self._is_outdated = rows, {}, False

    def _note(self, it: Awaiting, standings: dict[Target, Standing], now: dt.datetime) -> None:
        unmet = {target: its for target, its in standings.items() if its.state not in SUCCEEDED}
        if self._inherited and (since := self._inherited.pop(it.lane, None)):
            it.spell = dt.datetime.fromisoformat(since), _named(next(iter(unmet or standings)))
        subject = _named(next(iter(unmet))) if unmet else None
        if it.spell and it.spell[1] != subject:
            _close_spell(it, now)
        if subject and not it.spell:
            it.spell = now, subject
        self._is_outdated |= unmet != it.unmet
        it.unmet = unmet

    def _remove(self, it: Awaiting, now: dt.datetime) -> None:
        _close_spell(it, now)
        it.run.awaiting.remove(it.verdict.task_id)
        del self._waiting[it.verdict.task_id]
        self._is_outdated = True


def standings_of(targets: Collection[Target]) -> dict[Target, Standing]:
    rows = [
        it._asdict()
        | {"place": place, "key": it.key or None, "instant": it.logical_date or None}
        | {"date": None if it.logical_date else it.date or None}
        for place, it in enumerate(targets)
    ]
    found = fetch_prepared(STANDING, [to_json(rows).decode()]) if rows else []
    return {target: Standing(*row) for target, row in zip(targets, found, strict=True)}


def _read_targets(new: list[Awaiting]) -> None:
    """From the stored run, which the analyses read too."""
    tasks = Task.objects.filter(id__in=[it.verdict.task_id for it in new])
    references = dict(tasks.values_list("id", "details__waits_for")) if new else {}
    for it in new:
        its = references.get(it.verdict.task_id) or ()
        it.targets = [Target.of(reference, it.run.plan.file.namespace) for reference in its]


def _close_spell(it: Awaiting, now: dt.datetime) -> None:
    if it.spell is None:
        return
    (began, subject), it.spell, it.since = it.spell, None, now
    waits = it.run.waited.setdefault(it.verdict.task_id, [])
    if waits and (waits[-1]["subject"], waits[-1]["finished_at"]) == (subject, began):
        waits[-1]["finished_at"] = now
    elif began < now:
        waits.append({"reason": "sensor", "started_at": began, "finished_at": now, "subject": subject})
        del waits[1:-MOST_SPELLS]


def _scenario(target: Target) -> str:
    return (
        target.scenario if target.namespace == DEFAULT_NAMESPACE else f"{target.namespace}:{target.scenario}"
    )


def _named(target: Target) -> str:
    run = f"the run {(target.key or target.date)[:70]} of {_scenario(target)[:70]}"
    return f"{target.task[:90]} in {run}" if target.task else run


def _row(it: Awaiting) -> _Row:
    assert it.spell
    # One that needs attention is named first.
    unmet = sorted(
        it.unmet.items(), key=lambda pair: (pair[1].state != "error", pair[1].state not in REMARKS)
    )
    target, standing = unmet[0]
    subject = _named(target) + REMARKS.get(standing.state, "")
    subject += f", and for {len(unmet) - 1:,} more" * (len(unmet) > 1)
    listed = [
        [its.run_id, its.task_id, target.task, f"{_scenario(target)}/{its.key}"]
        for target, its in unmet
        if its.run_id
    ]
    since = it.spell[0]
    for wait in reversed(it.run.waited.get(it.verdict.task_id, ())):
        since = wait["started_at"] if wait["finished_at"] == since else since
    return _Row(subject, {"since": since.isoformat(), "targets": listed[:MOST_HOLDERS]}, len(unmet))

"""One DAG run as we know it, and the requests that it takes to know the rest."""

import time
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from monitor.documents.mapped import UNMAPPED, Instance, instance_of
from monitor.documents.schema import RunDocument
from monitor.sources.airflow.catalogue import Catalogue
from monitor.sources.airflow.client import Client, api, parsed
from monitor.sources.airflow.document import Surroundings, document_of_tasks, replacing_tasks, run_document
from monitor.sources.airflow.logs import read_log
from monitor.sources.airflow.naming import is_sensor
from monitor.sources.airflow.questions import Questions
from monitor.sources.airflow.replies import DagRun, LogEntry, Try
from monitor.sources.airflow.run_links import RunLinks
from monitor.sources.airflow.tries import Tries
from monitor.sources.airflow.wait_reasons import WaitReasons
from monitor.sources.http import Forbidden, NotFound
from monitor.store.narrow.step import Update

LOGS_SECONDS, UPLOADED_WITHIN = 3, timedelta(minutes=3)  # a remote log is written after its task has ended
FAILED = ("failed", "up_for_retry")
NO_POKES = (
    "This Airflow user may not read the audit log, so a sensor in reschedule mode shows only its last poke."
    " Give its role “can read on Audit Logs” to see the whole wait."
)


class _Basis(NamedTuple):
    """What the last document of the whole run was made from."""

    around: Surroundings
    reasons: WaitReasons
    pools: dict[str, int]
    lacks_pokes: bool
    joins: set[str]


class KnownRun:
    def __init__(self, run: DagRun, client: Client, catalogue: Catalogue) -> None:
        self.run, self.changed_at = run, time.monotonic()
        self._client, self._catalogue = client, catalogue
        self._path = api("dags", run.dag_id, "dagRuns", run.dag_run_id, "taskInstances")
        self._instances: dict[Instance, Tries] = {}
        self._questions = Questions(client)
        self._links = RunLinks(run, client, self._questions)
        self._may_not_read_pokes = False
        self._basis: _Basis | None = None
        self.revision = 0  # of the stored run, as we left it

    @property
    def has_a_question(self) -> bool:
        """A task writes its log and its XComs without any change that a poll would show."""
        return self._questions.due_at <= time.monotonic()

    @property
    def has_logs_to_read(self) -> bool:
        return self._questions.due_at == 0

    def is_news(self, run: DagRun, rows: Iterable[Try]) -> bool:
        if self.has_a_question:
            return True
        known = self._instances
        return run != self.run or any(it.instance not in known or known[it.instance].row != it for it in rows)

    def updated(self, run: DagRun, rows: Iterable[Try]) -> RunDocument:
        # Reading it whole as it ends, or starts again, mends whatever a poll could have missed.
        if not self._basis or (run.ended, run.start_date) != (self.run.ended, self.run.start_date):
            rows = [parsed(Try, row) for row in self._client.rows(self._path, "task_instances")]
            listed = {it.instance for it in rows}
            same_run = run.run_after == self.run.run_after
            self._instances = {key: it for key, it in self._instances.items() if key in listed and same_run}
            if not same_run:
                self._questions = Questions(self._client)
                self._links = RunLinks(run, self._client, self._questions)
        self.run, self.changed_at = run, time.monotonic()
        rows = list(rows)
        around = self._catalogue.surroundings(
            run, {it.task_id for it in rows} | {it for it, _ in self._instances}
        )
        for row in sorted(rows, key=lambda it: it.map_index):
            self._take(row, around)
        reasons = WaitReasons(run, around, self._client, self._catalogue)
        reasons.explain(self._instances)
        self._questions.begin_anew()
        self._read_errors(self._instances.values())
        lacks_pokes = self._may_not_read_pokes
        told = replace(around, caveat=f"{around.caveat} {NO_POKES}".strip()) if lacks_pokes else around
        document = run_document(run, self._instances, told, self._links.read(run, self._instances))
        joins = {it["name"] for it in document["tasks"] if instance_of(it["name"]) not in self._instances}
        self._basis = _Basis(around, reasons, dict(around.pools), lacks_pokes, joins)
        return document

    def changed_tasks(self, run: DagRun, rows: Iterable[Try]) -> Update | None:
        """None if more than those tasks may have changed since the run was last stored."""
        basis, known = self._basis, self._instances
        rows = [it for it in rows if it.instance not in known or known[it.instance].row != it]
        is_the_same = basis and run == self.run and self._catalogue.still_holds(run, basis.around)
        if not (basis and is_the_same) or run.state != "running" or self._has_open_questions():
            return None
        if not all(it.instance in known and _keeps_its_place(known[it.instance].row, it) for it in rows):
            return None
        self.changed_at = time.monotonic()
        for row in rows:
            self._take(row, basis.around)
        changed = {it.instance: known[it.instance] for it in rows}
        basis.reasons.explain(changed)
        self._read_errors(changed.values())
        document = document_of_tasks(run, changed, basis.around, self._links.read(run, changed))
        if (basis.pools, basis.lacks_pokes) != (basis.around.pools, self._may_not_read_pokes):
            return None
        joins = basis.joins & {task for task, _ in changed}
        return Update(document, replacing_tasks, revision=self.revision, inferred=joins)

    def _has_open_questions(self) -> bool:
        return self._questions.any_open or self.has_a_question

    def _read_errors(self, instances: Iterable[Tries]) -> None:
        """The latest first. Slow logs must not hold up other news, so the rest wait for the next poll."""
        until, now = time.monotonic() + LOGS_SECONDS, self._client.clock
        failed = [(tries, it) for tries in instances for it in tries.made() if it.state in FAILED]
        for tries, it in sorted(failed, key=lambda pair: -pair[1].try_number):
            if it.try_number in tries.errors:
                continue
            if time.monotonic() > until:
                self._questions.due_at = 0
                return
            is_fresh = it.end_date is not None and now - it.end_date < UPLOADED_WITHIN
            if message := self._questions.once(
                ("error", it.instance, it.try_number), partial(self._error_of, it), is_fresh
            ):
                tries.errors[it.try_number] = message

    def _error_of(self, it: Try) -> str | None:
        return read_log(self._client, *it.run, *it.instance, it.try_number, LOGS_SECONDS).message

    def _take(self, row: Try, around: Surroundings) -> None:
        if row.map_index != UNMAPPED:
            self._instances.pop((row.task_id, UNMAPPED), None)  # it has become index 0
        tries = self._instances.get(row.instance)
        if tries and tries.row == row:
            return
        if tries is None or row.try_number < tries.row.try_number:
            tries = self._instances[row.instance] = Tries(row)
        else:
            tries.move_on(row)
        if tries.lacks_a_try:
            index = "" if row.map_index == UNMAPPED else f"/{row.map_index}"
            listed = self._client.get(f"{self._path}/{row.task_id}{index}/tries").get("task_instances", ())
            tries.listed = [parsed(Try, it) for it in listed]
        node = around.nodes.get(row.task_id)
        sensor = is_sensor(row.operator, row.operator_name) or (node and node.sensor)
        for it in tries.made() if sensor else ():
            if it.try_number not in tries.first_pokes:
                tries.first_pokes[it.try_number] = self._first_poke(it)

    def _first_poke(self, it: Try) -> datetime | None:
        """A rescheduled sensor's row has only its last poke."""
        which = {"task_id": it.task_id, "map_index": it.map_index, "try_number": it.try_number}
        try:
            page = self._client.get(
                api("eventLogs"),
                **which,
                dag_id=it.dag_id,
                run_id=it.dag_run_id,
                event="running",
                order_by="when",
                # The log outlives a deleted run.
                after=min(self.run.run_after, it.start_date or self.run.run_after),
                limit=1,
            )
            for entry in (parsed(LogEntry, row) for row in page.get("event_logs", ())):
                if entry.event == "running" and entry.model_dump(include=set(which)) == which:
                    return entry.when
        except (Forbidden, NotFound) as refusal:
            self._may_not_read_pokes |= isinstance(refusal, Forbidden)
        return it.start_date


def _keeps_its_place(before: Try, now: Try) -> bool:
    """In the run's graph, and among its pools."""
    return before.pool == now.pool and "removed" not in (before.state, now.state)

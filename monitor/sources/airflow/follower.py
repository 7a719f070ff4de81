"""Mirrors one Airflow: what has changed since the last poll, and between polls its history, newest first."""

import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from heapq import merge
from typing import Any, TypeVar

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.documents.validation import validated
from monitor.documents.values import clean_message
from monitor.lib.refusals import Refusal
from monitor.models import Run, Source
from monitor.models.runs import NEWEST_FIRST
from monitor.sources import status
from monitor.sources.airflow.assets import AssetLinks
from monitor.sources.airflow.catalogue import Catalogue
from monitor.sources.airflow.client import Client, api, parsed
from monitor.sources.airflow.dag_run import KnownRun
from monitor.sources.airflow.document import RUN_STATES, dag_fields, replacing
from monitor.sources.airflow.naming import BY_REST
from monitor.sources.airflow.replies import Dag, DagRun, RunId, Try
from monitor.sources.airflow.settings import AirflowForm
from monitor.sources.airflow.zones import as_named, is_an_offset
from monitor.sources.base import Pause, Stored
from monitor.sources.http import NotFound
from monitor.sources.mirroring import REMEMBERED_SECONDS, SWEEP_OVERLAP, SWEEP_SECONDS, Mirror
from monitor.store.expectations import state_schedule
from monitor.store.read import revisions
from monitor.store.write import Receipt, keep_alive, store, store_tasks

# A row is stamped before it is committed, and by another machine's clock.
OVERLAP = timedelta(seconds=10)
NOTES_SECONDS, NOTES_LOOK_BACK = 600, timedelta(days=3)
MOST_LISTS = 20  # with more DAGs than this, one list of all their runs is cheaper

Row = TypeVar("Row", DagRun, Try)


class AirflowFollower(Mirror[Client]):
    """Its cursor is a time by Airflow's own clock."""

    form, system, client_type = AirflowForm, BY_REST, Client

    def __init__(self, source: Source, pause: Pause, stored: Stored) -> None:
        super().__init__(source, pause, stored)
        self.catalogue = Catalogue(source, self.client)
        self._assets = AssetLinks(source.namespace, self.client, self.catalogue)
        self._known: dict[RunId, KnownRun] = {}
        self._history: Iterator[DagRun] | None = None
        self._sweep_at = self._notes_at = 0.0
        self._stated: set[str] = set()  # the DAGs whose next runs we have passed on
        self._without_a_next_run: set[str] = set()

    def poll(self) -> None:
        began, requests = timezone.now(), self.client.requests
        sweeping = time.monotonic() >= self._sweep_at
        if sweeping:
            self._restate(self.catalogue.refresh())
            self._assets.refresh()
        watermark = self.client.clock  # of an earlier reply, so that all after it is in these lists
        since = datetime.fromisoformat(self.source.cursor) if self.source.cursor else watermark
        due = self._sweep() if sweeping else {}
        overlap = SWEEP_OVERLAP if sweeping else OVERLAP
        due |= {run.id: run for run in self._listed("~", updated_at_gte=since - overlap)}
        rows = self._changed_instances(since - OVERLAP) if self.source.cursor else {}
        asking = [run for run, it in self._known.items() if it.has_a_question]
        for run_id in dict.fromkeys([*due, *rows, *self._due_again(), *asking]):
            self._mirror(run_id, due.get(run_id), rows.get(run_id, []))
        if sweeping:
            self._sweep_at = time.monotonic() + SWEEP_SECONDS
        self._record_poll(watermark, began, requests)
        self.catalogue.check_choice()

    def read_history(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        history, self._history = self._history or self._past_runs(), None  # an error ends a generator
        for run in history:
            # This page may be minutes old, so what the polls follow is left to them.
            if run.ended and run.id not in self._known:
                self._mirror(run.id, run, [])
                if not (run.id in self._known and self._known[run.id].has_logs_to_read):
                    self._known.pop(run.id, None)
            if time.monotonic() >= until:
                status.record(self.source, history_until=run.run_after)
                self._history = history
                return
        status.record(self.source, history_read=True)

    def retry_unread(self) -> None:
        for run_id in list(self._unread):
            self._unread[run_id] = (0, 0)
            self._mirror(run_id, None, [])
        while unread := [
            run for run, it in self._known.items() if it.has_logs_to_read and run not in self._unread
        ]:
            self._mirror(unread[0], None, [])

    def _listed(self, dag: str, **query: Any) -> Iterator[DagRun]:
        for row in self.client.rows(api("dags", dag, "dagRuns"), "dag_runs", **query):
            if run := self._parsed(DagRun, row):
                yield run

    def _past_runs(self) -> Iterator[DagRun]:
        source = self.source
        chosen = [name for name in self.catalogue.dags if self.catalogue.chosen(name)]
        few = any(source.options.values()) and len(chosen) <= MOST_LISTS
        window = {"run_after_gte": source.since, "run_after_lte": source.history_until}
        lists = [self._listed(dag, order_by="-run_after", **window) for dag in (chosen if few else ["~"])]
        return merge(*lists, key=lambda run: run.run_after, reverse=True)

    def _changed_instances(self, since: datetime) -> dict[RunId, list[Try]]:
        found = defaultdict(list)
        path = api("dags", "~", "dagRuns", "~", "taskInstances")
        for row in self.client.rows(path, "task_instances", updated_at_gte=since):
            if it := self._parsed(Try, row):
                found[it.run].append(it)
        return found

    def _parsed(self, model: type[Row], row: dict[str, Any]) -> Row | None:
        run_id = str(row.get("dag_id")), str(row.get("dag_run_id"))
        if not self.catalogue.chosen(run_id[0]):
            return None
        try:
            return parsed(model, row)
        except Refusal as refusal:
            if run_id not in self._unread:
                self._report(run_id, refusal)
            return None

    def _sweep(self) -> dict[RunId, DagRun | None]:
        """Finds what no poll shows: a run that has been queued all along, and one that was deleted."""
        active = {run.id: run for run in self._listed("~", state=["queued", "running"]) if not run.ended}
        ours = self._ours().filter(state__in=ACTIVE_RUN_STATES).values_list("id", "scenario__name", "key")
        stored = {(dag, key): row for row, dag, key in ours if self.catalogue.chosen(dag)}
        keep_alive(Run.objects.filter(id__in=[row for run, row in stored.items() if run in active]))
        for run_id in active.keys() & self._known.keys():
            self._known[run_id].revision += 1  # that counts as a write
        recent = time.monotonic() - REMEMBERED_SECONDS
        self._known = {run: it for run, it in self._known.items() if run in active or it.changed_at > recent}
        return dict.fromkeys(stored) | self._with_other_notes() | active

    def _with_other_notes(self) -> dict[RunId, DagRun | None]:
        """Writing a note does not count as a change of its run, so no poll shows it."""
        if not self.source.cursor or time.monotonic() < self._notes_at:
            return {}
        self._notes_at, since = time.monotonic() + NOTES_SECONDS, self.client.clock - NOTES_LOOK_BACK
        noted = self._ours().filter(finished_at__gte=since, details__has_key="note")
        notes = {
            (dag, key): note for dag, key, note in noted.values_list("scenario__name", "key", "details__note")
        }
        ended = self._listed("~", end_date_gte=since, state=["success", "failed"])
        return {run.id: run for run in ended if clean_message(run.note or None) != notes.get(run.id)}

    def _restate(self, changed: list[Dag]) -> None:
        """A scenario has the owners and the tags of its latest run, so that must learn of a change."""
        for dag in changed:
            latest = self._ours().filter(scenario__name=dag.dag_id).order_by(*NEWEST_FIRST).first()
            if latest and latest.details:
                fields = dag_fields(dag, self.catalogue.schedule_of(dag.dag_id, latest.timezone))
                if any(latest.details.get(key) != value for key, value in fields.items()):
                    store([validated(self._partial((dag.dag_id, latest.key)) | fields)])
        for name in {dag.dag_id for dag in changed} | self._without_a_next_run:
            self._state_schedule(name)

    def _state_schedule(self, name: str) -> None:
        runs = self._ours().filter(scenario__name=name)
        if (latest := runs.order_by(*NEWEST_FIRST).first()) is None:
            return
        dag = self.catalogue.dags.get(name) or Dag(dag_id=name, is_stale=True)
        reading = self.catalogue.schedule_of(name, latest.timezone)
        is_on = not (dag.is_paused or dag.is_stale)
        upcoming = dag.next_dagrun_run_after if is_on else None
        is_named = not reading.is_known and latest.timezone and not is_an_offset(latest.timezone)
        if is_named and latest.timezone and latest.timezone != self.catalogue.servers_zone(name):
            reading = as_named(reading, dag.timetable_summary, upcoming, latest.timezone)  # by its events
        self._stated.add(name)
        self._without_a_next_run.discard(name)
        is_at_its_limit = False
        if is_on and upcoming is None and dag.timetable_summary:
            # Airflow 3.0 and 3.1 name no next run while a DAG has as many active runs as it may.
            is_at_its_limit = runs.filter(state__in=ACTIVE_RUN_STATES).count() >= (dag.max_active_runs or 1)
            self._without_a_next_run |= {name} if is_at_its_limit or reading.cron else set()
        if not is_at_its_limit or reading.cron:
            is_scheduled = bool(upcoming) or is_at_its_limit
            state_schedule(
                latest.scenario_id,
                self.source.id,
                is_scheduled,
                upcoming,
                reading.cron,
                reading.zone,
                reading.is_known,
            )

    def _mirror(self, run_id: RunId, run: DagRun | None, rows: list[Try]) -> None:
        self._guarded(run_id, lambda: self._store(run_id, run, rows))

    def _forget(self, run_id: RunId) -> None:
        self._known.pop(run_id, None)

    def _store(self, run_id: RunId, run: DagRun | None, rows: list[Try]) -> None:
        known = self._known.get(run_id)
        if run is None and known and (rows or known.has_a_question):
            run = known.run
        elif run is None:
            try:
                run = parsed(DagRun, self.client.get(api("dags", run_id[0], "dagRuns", run_id[1])))
            except NotFound:
                return self._close_deleted(run_id)
        if self.source.since and run.ended and run.end_date and run.end_date < self.source.since:
            return None
        if known is None:
            if not rows and run_id not in self._unread and self._has_ended_likewise(run):
                return None
            known = self._known[run_id] = KnownRun(run, self.client, self.catalogue)
        elif not known.is_news(run, rows):
            return None
        return self._stored(self._store_tasks(known, run, rows) or self._store_whole(known, run, rows))

    def _store_tasks(self, known: KnownRun, run: DagRun, rows: list[Try]) -> Receipt | None:
        update = known.changed_tasks(run, rows)
        for receipt in store_tasks([update._replace(source=self.source.id)]) if update else ():
            known.revision += 1
            self._assets.state_of(run.dag_id)
            return receipt
        return None

    def _store_whole(self, known: KnownRun, run: DagRun, rows: list[Try]) -> Receipt:
        document = known.updated(run, rows)
        with transaction.atomic():  # a run is never seen without its DAG's schedule
            (receipt,) = store([document], combine=replacing, source_of=lambda _: self.source.id)
            known.revision = revisions([receipt.id])[receipt.id] if run.state == "running" else 0
            if run.dag_id not in self._stated:
                self._state_schedule(run.dag_id)
            self._assets.state_of(run.dag_id)
        return receipt

    def _has_ended_likewise(self, run: DagRun) -> bool:
        if not run.ended or not run.end_date:
            return False
        likewise = Q(state=RUN_STATES[run.state], finished_at=run.end_date) | Q(finished_at__gt=run.end_date)
        stored = self._ours().filter(likewise, scenario__name=run.dag_id, key=run.dag_run_id)
        return list(stored.values_list("details__note", flat=True)) == [clean_message(run.note or None)]

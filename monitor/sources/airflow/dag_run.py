"""One DAG run as we know it, and the requests that it takes to know the rest."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from itertools import chain, islice

from monitor.documents.mapped import UNMAPPED, Instance
from monitor.documents.schema import RunDocument
from monitor.sources.airflow import waits
from monitor.sources.airflow.catalogue import Catalogue
from monitor.sources.airflow.client import Client, api, parsed
from monitor.sources.airflow.document import Surroundings, run_document
from monitor.sources.airflow.logs import read_log
from monitor.sources.airflow.naming import is_sensor
from monitor.sources.airflow.questions import Questions
from monitor.sources.airflow.replies import DagRun, LogEntry, Try
from monitor.sources.airflow.run_links import RunLinks
from monitor.sources.airflow.tries import Tries
from monitor.sources.http import Forbidden, NotFound

WORTH_ASKING = timedelta(seconds=3)  # who else filled a pool
MOST_OTHERS = 1000
LOGS_SECONDS, UPLOADED_WITHIN = 3, timedelta(minutes=3)  # a remote log is written after its task has ended
FAILED = ("failed", "up_for_retry")
ENDED = ["success", "skipped", *FAILED]
NO_POKES = (
    "This Airflow user may not read the audit log, so a sensor in reschedule mode shows only its last poke."
    " Give its role “can read on Audit Logs” to see the whole wait."
)


class KnownRun:
    def __init__(self, run: DagRun, client: Client, catalogue: Catalogue) -> None:
        self.run, self.changed_at = run, time.monotonic()
        self._client, self._catalogue = client, catalogue
        self._path = api("dags", run.dag_id, "dagRuns", run.dag_run_id, "taskInstances")
        self._instances: dict[Instance, Tries] = {}
        self._questions = Questions(client)
        self._links = RunLinks(run, client, self._questions)
        self._whole = self._may_not_read_pokes = False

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
        if not self._whole or (run.ended, run.start_date) != (self.run.ended, self.run.start_date):
            rows = [parsed(Try, row) for row in self._client.rows(self._path, "task_instances")]
            listed = {it.instance for it in rows}
            same_run = run.run_after == self.run.run_after
            self._instances = {key: it for key, it in self._instances.items() if key in listed and same_run}
            if not same_run:
                self._questions = Questions(self._client)
                self._links = RunLinks(run, self._client, self._questions)
        self.run, self.changed_at, self._whole = run, time.monotonic(), True
        rows = list(rows)
        around = self._catalogue.surroundings(
            run, {it.task_id for it in rows} | {it for it, _ in self._instances}
        )
        for row in sorted(rows, key=lambda it: it.map_index):
            self._take(row, around)
        self._explain_waits(around)
        self._questions.due_at = float("inf")
        self._read_errors()
        if self._may_not_read_pokes:
            around = replace(around, caveat=f"{around.caveat} {NO_POKES}".strip())
        return run_document(run, self._instances, around, self._links.read(run, self._instances))

    def _read_errors(self) -> None:
        """The latest first. Slow logs must not hold up other news, so the rest wait for the next poll."""
        until, now = time.monotonic() + LOGS_SECONDS, self._client.clock
        failed = [
            (tries, it) for tries in self._instances.values() for it in tries.made() if it.state in FAILED
        ]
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
                after=min(
                    self.run.run_after, it.start_date or self.run.run_after
                ),  # the log outlives a deleted run
                limit=1,
            )
            for entry in (parsed(LogEntry, row) for row in page.get("event_logs", ())):
                if entry.event == "running" and entry.model_dump(include=set(which)) == which:
                    return entry.when
        except (Forbidden, NotFound) as refusal:
            self._may_not_read_pokes |= isinstance(refusal, Forbidden)
        return it.start_date

    def _explain_waits(self, around: Surroundings) -> None:
        made = [(tries, it) for tries in self._instances.values() for it in tries.made()]
        unexplained, ends = defaultdict(list), defaultdict[str, list[datetime]](list)
        for it in (*(it for _, it in made), *(it.row for it in self._instances.values())):  # skipped ones too
            ends[it.task_id] += [it.end_date] if it.end_date else []
        for tries, it in made:
            if it.try_number not in tries.waits and not tries.resumed(it):
                since = self._ready_since(it, around, ends) if around.is_version_2 else it.scheduled_when
                if gap := waits.gap_of(it, since):
                    unexplained[it.pool].append((tries, it, gap))
        own = [it for _, it in made] + [it.row for it in self._instances.values() if it.row.state == "queued"]
        if unexplained and not self.run.ended:  # someone may just have changed the pool
            self._catalogue.refresh_pools()
        for pool, open_waits in unexplained.items():
            sizes = pool, around.pools.get(pool), around.dag.max_active_tasks
            needed = waits.capacities(*sizes, own, [])
            foreign = [
                gap
                for _, it, gap in open_waits
                if gap[1] - gap[0] >= WORTH_ASKING and not waits.wait_for(it, gap, needed)
            ]
            if foreign and pool in around.pools:
                needed = waits.capacities(*sizes, own, self._others_in(pool, foreign))
            for tries, it, gap in open_waits:
                tries.waits[it.try_number] = waits.wait_for(it, gap, needed) or waits.other_wait(gap)

    def _ready_since(
        self, it: Try, around: Surroundings, ends: Mapping[str, list[datetime]]
    ) -> datetime | None:
        """Airflow 2 does not record it. It is known for a first try: when its last parent had ended."""
        if it.try_number != 1 or not it.queued_when or it.task_id not in around.nodes:
            return None
        moments = [
            self.run.start_date,
            *(at for one in around.nodes[it.task_id].parents for at in ends.get(one, ())),
        ]
        return max((at for at in moments if at and at <= it.queued_when), default=None)

    def _others_in(self, pool: str, gaps: list[waits.Gap]) -> list[Try]:
        start, end = min(start for start, _ in gaps), max(end for _, end in gaps)
        path = api("dags", "~", "dagRuns", "~", "taskInstances")
        listed = partial(self._client.rows, path, "task_instances", pool=pool, start_date_lte=end)
        # Airflow 3.0.0 leaves a task with no end out of a list that is filtered by its end.
        rows = chain(listed(state="running"), listed(end_date_gte=start, state=ENDED))
        return [it for it in (parsed(Try, row) for row in islice(rows, MOST_OTHERS)) if it.run != self.run.id]

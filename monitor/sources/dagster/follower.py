"""Mirrors one Dagster."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from math import inf
from typing import Any

from monitor.documents.schema import RunDocument, WaitDocument
from monitor.lib.refusals import Refusal
from monitor.models import Attempt, Scenario, Source
from monitor.models.runs import NEWEST_FIRST
from monitor.sources import status
from monitor.sources.base import Pause, Stored
from monitor.sources.dagster import queries
from monitor.sources.dagster.catalogue import Catalogue
from monitor.sources.dagster.causes import Cause, Causes
from monitor.sources.dagster.client import Client
from monitor.sources.dagster.document import Surroundings, Writer, keep_what_was_deleted, tags_of
from monitor.sources.dagster.execution import Execution, Try
from monitor.sources.dagster.replies import Plan, Run
from monitor.sources.dagster.settings import DagsterForm
from monitor.sources.dagster.steps import op_of
from monitor.sources.dagster.traits import SYSTEM
from monitor.sources.mirroring import RunId
from monitor.sources.settings import matches
from monitor.sources.slots import Held, holder_name, limit_wait
from monitor.sources.whole_runs import NO_NAME, Json, Listed, Timetable, WholeRuns

OVERLAP = timedelta(seconds=10)
ACTIVE_STATES = ["QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING"]
ASKED_AT_ONCE = 200


@dataclass
class Known:
    """A run with its re-executions, and what has been asked about them."""

    cause: Cause
    usual_steps: list[str]
    executions: dict[str, Execution] = field(default_factory=dict)
    waits: dict[tuple[str, str, datetime], WaitDocument] = field(default_factory=dict)
    writer: Writer = field(default_factory=Writer)


class DagsterFollower(WholeRuns[Client]):
    form, system, client_type = DagsterForm, SYSTEM, Client

    def __init__(self, source: Source, pause: Pause, stored: Stored) -> None:
        super().__init__(source, pause, stored)
        self._catalogue = Catalogue(self.client)
        self._causes = Causes(self.client, self._catalogue, self._name_of)
        self._known: dict[RunId, Known] = {}
        self._untagged = defaultdict[str, set[str]](set)  # re-executions that no list by tag finds

    def _read_timetables(self) -> dict[str, Timetable]:
        names = Scenario.objects.filter(namespace=self.source.namespace, name__endswith=")")
        found = self._catalogue.refresh(names.values_list("name", flat=True))
        self._lacks_timetables = bool(broken := self._catalogue.broken_locations)
        if broken:
            trouble = (
                f"Dagster cannot load the code location {', '.join(broken)}; its last schedules still count"
            )
            status.record_error(self.source, trouble, failing=False)
        return found

    def _combined(self, stored: RunDocument, incoming: RunDocument) -> RunDocument:
        keep_what_was_deleted(stored, incoming)
        return super()._combined(stored, incoming)

    def _changed(self, since: datetime) -> Iterable[Listed]:
        rows = list(self.client.runs(updatedAfter=(since - OVERLAP).timestamp()))
        seen = {
            (it.run.id, it.run.status) for known in self._known.values() for it in known.executions.values()
        }
        return [
            *self._listed(it for it in rows if (it.get("id"), it.get("status")) not in seen),
            *self._with_news(),
        ]

    def _active_or_ended(self, since: datetime) -> Iterable[Listed]:
        yield from self._listed(self.client.runs(statuses=ACTIVE_STATES))
        yield from self._listed(self.client.runs(updatedAfter=since.timestamp()))

    def _earlier(self, until: datetime | None) -> Iterator[Listed]:
        window = {"createdBefore": until and until + OVERLAP, "updatedAfter": self.source.since}
        return self._listed(self.client.runs(**{name: it.timestamp() for name, it in window.items() if it}))

    def _forget(self, run_id: RunId) -> None:
        super()._forget(run_id)
        self._known.pop(run_id, None)

    def _listed(self, rows: Iterable[dict[str, Any]]) -> Iterator[Listed]:
        jobs, tags = (self.source.options.get(it, []) for it in ("jobs", "tags"))
        for row in rows:
            try:
                run = self.client.parsed(Run, row)
            except Refusal:  # reading it says why
                yield Listed(NO_NAME, str(row.get("id")))
                continue
            if run.rootRunId and "dagster/root_run_id" not in run.tag:
                self._untagged[run.key].add(run.id)
            name = self._name_of(run)
            if matches(jobs, name, run.jobName) and matches(tags, *run.tag, *tags_of(run)):
                yield Listed(name, run.key, run.creationTime, run.ended_at)

    def _with_news(self) -> Iterator[Listed]:
        active = [
            (key, it)
            for key, known in self._known.items()
            for it in known.executions.values()
            if not it.run.ended_at
        ]
        for first in range(0, len(active), ASKED_AT_ONCE):
            some, variables = active[first : first + ASKED_AT_ONCE], dict[str, object]()
            for number, (_, it) in enumerate(some):
                variables |= {f"run{number}": it.run.id, f"cursor{number}": it.cursor}
            answers = self.client.ask(queries.news(len(some)), **variables)
            yield from (
                Listed(*key) for at, (key, _) in enumerate(some) if answers[f"run{at}"].get("events", True)
            )

    def _name_of(self, run: Run) -> str:
        return self._scenario_of(run.key, self._catalogue.name_of(run))

    def _read(self, run_id: RunId) -> Json | None:
        key, known = run_id[1], self._known.get(run_id)
        ids = {
            key,
            *self._untagged.get(key, ()),
            *((known and known.executions) or self._stored_executions(key)),
        }
        found = self.client.runs_in(queries.FAMILY, root=key, ids=sorted(ids))
        if not (runs := sorted(found, key=lambda it: it.creationTime)):
            return None
        scenario = self._name_of(runs[0])
        if known is None:
            known = self._known[run_id] = Known(
                self._causes.of(runs[0]), self._usual_steps(scenario, runs[0])
            )
        known.executions = {it.id: self._execution(it, known.executions.get(it.id)) for it in runs}
        wait_of = partial(self._wait_of, known)
        around = Surroundings(
            scenario, self.source.link, self._catalogue, known.cause, known.usual_steps, wait_of
        )
        return known.writer.document(list(known.executions.values()), around)

    def _stored_executions(self, key: str) -> set[str]:
        tries = Attempt.objects.filter(task__run__in=self._ours().filter(key=key)).values_list("source_id")
        return {str(it).partition("/")[0] for (it,) in tries.distinct()}

    def _execution(self, run: Run, before: Execution | None) -> Execution:
        if before and before.run.ended_at and before.run.status == run.status:
            return before
        it = before or Execution(
            run, self.client.parsed(Plan, self.client.ask(queries.PLAN, run=run.id)["runOrError"])
        )
        it.run = run
        for page in self.client.events(run.id, it.cursor):
            it.take(page.events)
            it.cursor = page.cursor or it.cursor
        return it

    def _usual_steps(self, scenario: str, run: Run) -> list[str]:
        if run.ended_at:
            return []
        latest = (
            self._ours().filter(scenario__name=scenario, state="finished").order_by(*NEWEST_FIRST).first()
        )
        return list(latest.tasks.values_list("named_task__name", flat=True)) if latest else []

    def _wait_of(self, known: Known, run: Run, step: str, it: Try) -> WaitDocument | None:
        if not (it.blocked_at and (until := it.launched_at or it.started_at) and it.blocked_at < until):
            return None
        if (name := (run.id, step, until)) not in known.waits:
            size = self._catalogue.limit_of(it.pool)
            subject = f"the limit of {size} on connection {it.pool}" if size else f"the pool {it.pool}"
            slots = self._slots(it.pool, run, it.blocked_at, until)
            known.waits[name] = limit_wait(subject, it.blocked_at, until, slots)
        return known.waits[name]

    def _slots(self, pool: str, waiting: Run, since: datetime, until: datetime) -> Iterator[Held]:
        """Dagster names no holder, so they are the steps of that pool that were running."""
        runs = self.client.runs_in(queries.BESIDE, since=since.timestamp(), until=until.timestamp())
        for run in (it for it in runs if pool in (it.allPools or ())):
            pools = self._catalogue.pools_of(run.pipelineSnapshotId)
            for step in (it for it in run.stepStats if pools.get(op_of(it.stepKey)) == pool):
                name = (
                    step.stepKey
                    if run.key == waiting.key
                    else holder_name(step.stepKey, self._name_of(run), run.key)
                )
                for it in step.attempts:
                    if it.startTime:
                        end = it.endTime or run.ended_at
                        yield Held(it.startTime.timestamp(), end.timestamp() if end else inf, name)

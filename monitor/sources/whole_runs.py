"""Follows a scheduler that can list the runs that have changed, by reading each of those as a whole."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from django.db import transaction
from django.utils import timezone

from monitor.documents.merge import keep_milestones
from monitor.documents.schema import LONGEST_CAVEAT, RunDocument
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.documents.validation import validated
from monitor.documents.values import given, valid_schedule, valid_zone
from monitor.models import Scenario, Source
from monitor.sources import status
from monitor.sources.base import Pause, Stored
from monitor.sources.last_written import LastWritten
from monitor.sources.mirroring import REMEMBERED_SECONDS, SWEEP_OVERLAP, SWEEP_SECONDS, Client, Mirror, RunId
from monitor.store.expectations import state_schedule
from monitor.store.write import Receipt, keep_alive, store, store_tasks

NO_NAME = "(unknown)"  # of a run whose row cannot be read

Json = dict[str, Any]


class Listed(NamedTuple):
    scenario: str
    key: str
    at: datetime | None = None  # by which the history is ordered
    ended_at: datetime | None = None  # if it is stored with that end, it is not read again


class Timetable(NamedTuple):
    """Of a scenario. The default is that of one that is only ever triggered."""

    is_on: bool = False
    next_run_at: datetime | None = None
    cron: str = ""
    zone: str = "UTC"

    @classmethod
    def of(cls, schedules: list[tuple[str | None, str | None]], next_run_at: datetime | None) -> "Timetable":
        """Takes the cron line and the zone of each that is on. Of several, only the next run is expected."""
        if not schedules:
            return cls()
        (cron, zone), is_alone = schedules[0], len(schedules) == 1
        try:
            zone = valid_zone(zone or "UTC")
            return cls(
                True,
                next_run_at,
                valid_schedule(cron) if cron and is_alone and len(cron.split()) == 5 else "",
                zone,
            )
        except ValueError:
            return cls(True, next_run_at)


class WholeRuns(Mirror[Client]):
    """Its cursor is a time by the scheduler's own clock."""

    def __init__(self, source: Source, pause: Pause, stored: Stored) -> None:
        super().__init__(source, pause, stored)
        self._history: Iterator[Listed] | None = None
        self._sweep_at = 0.0
        self._documents: dict[RunId, tuple[Json, float]] = {}  # the last of each, and when it changed
        self._written: dict[RunId, LastWritten] = {}
        self._timetables: dict[str, Timetable] = {}
        self._stated: dict[str, Timetable] = {}
        self._lacks_timetables = False  # then a scenario without one keeps what was stated

    @abstractmethod
    def _read_timetables(self) -> dict[str, Timetable]:
        """With whatever else changes slowly."""

    @abstractmethod
    def _changed(self, since: datetime) -> Iterable[Listed]:
        """It may overlap with the last poll."""

    @abstractmethod
    def _active_or_ended(self, since: datetime) -> Iterable[Listed]:
        """Finds whatever a poll could have missed, however long ago that was."""

    @abstractmethod
    def _earlier(self, until: datetime | None) -> Iterator[Listed]:
        """The newest first."""

    @abstractmethod
    def _read(self, run_id: RunId) -> Json | None:
        """Its document, or None if it has been deleted."""

    def poll(self) -> None:
        began, requests = timezone.now(), self.client.requests
        if is_sweep := time.monotonic() >= self._sweep_at:
            self._timetables = self._read_timetables()
        watermark = self.client.clock  # of an earlier reply, so that all after it is in these lists
        since = datetime.fromisoformat(self.source.cursor) if self.source.cursor else watermark
        found = self._swept(since) if is_sweep else []
        due = {it[:2]: it for it in (*found, *self._changed(since))}
        for listed in (due | {it: Listed(*it) for it in self._due_again()}).values():
            self._mirror(listed)
        if is_sweep:
            self._state_timetables({*self._timetables, *self._stated, *self._scheduled_before()})
            self._sweep_at = time.monotonic() + SWEEP_SECONDS
        self._record_poll(watermark, began, requests)

    def read_history(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        history, self._history = self._history or self._earlier(self.source.history_until), None
        for listed in history:  # an error ends a generator
            # This page may be minutes old, so what the polls follow is left to them.
            if listed[:2] not in self._documents:
                self._mirror(listed)
                if listed.ended_at:
                    self._forget(listed[:2])
            if time.monotonic() >= until and listed.at:
                status.record(self.source, history_until=listed.at)
                self._history = history
                return
        status.record(self.source, history_read=True)

    def retry_unread(self) -> None:
        for run_id in list(self._unread):
            self._unread[run_id] = (0, 0)
            self._mirror(Listed(*run_id))

    def _forget(self, run_id: RunId) -> None:
        self._documents.pop(run_id, None)
        self._written.pop(run_id, None)

    def _scenario_of(self, key: str, name: str) -> str:
        """A run stays where it is, though its job has been renamed."""
        return self._ours().filter(key=key).values_list("scenario__name", flat=True).first() or name[:250]

    def _swept(self, since: datetime) -> list[Listed]:
        """A run that has just ended is read once more, as its tasks may have been recorded late."""
        found = list(self._active_or_ended(since - SWEEP_OVERLAP))
        active = self._ours().filter(state__in=ACTIVE_RUN_STATES)
        keep_alive(active.filter(key__in=[it.key for it in found]))
        again = {*active.values_list("scenario__name", "key"), *self._documents}
        for run_id, (document, changed_at) in list(self._documents.items()):
            if (
                document["state"] not in ACTIVE_RUN_STATES
                and changed_at < time.monotonic() - REMEMBERED_SECONDS
            ):
                self._forget(run_id)
                again.remove(run_id)
        return found + [Listed(*it) for it in again]

    def _mirror(self, listed: Listed) -> None:
        run_id, ended_at = listed[:2], listed.ended_at
        if ended_at and run_id not in self._unread:
            likewise = self._ours().filter(scenario__name=run_id[0], key=run_id[1], finished_at__gte=ended_at)
            if (self.source.since and ended_at < self.source.since) or likewise.exists():
                return
        self._guarded(run_id, lambda: self._store(run_id))

    def _store(self, run_id: RunId) -> None:
        if (read := self._read(run_id)) is None:
            return self._close_deleted(run_id)
        if run_id in self._documents and self._documents[run_id][0] == read:
            return None
        name, timetable = read["scenario"], self._timetables.get(read["scenario"], Timetable())
        document = read | {
            "namespace": self.source.namespace,
            "source_system": self.system,
            "schedule": timetable.cron if name in self._timetables or not self._lacks_timetables else None,
            "timezone": timetable.zone,
            "caveat": read["caveat"][:LONGEST_CAVEAT],
        }
        with transaction.atomic():  # a run is never seen without its scenario's schedule
            receipt = self._store_tasks(run_id, given(document)) or self._store_whole(run_id, given(document))
            self._state_timetables([name])
        self._documents[run_id] = read, time.monotonic()
        return self._stored(receipt) if receipt.changed else None

    def _store_tasks(self, run_id: RunId, document: Json) -> Receipt | None:
        if (last := self._written.pop(run_id, None)) and (update := last.update_to(document)):
            for receipt in store_tasks([update._replace(source=self.source.id)]):
                self._written[run_id] = LastWritten(document, last.revision + 1)
                return receipt
        return None

    def _store_whole(self, run_id: RunId, document: Json) -> Receipt:
        (receipt,) = store([validated(document)], combine=self._combined, source_of=lambda _: self.source.id)
        if written := LastWritten.of(document, receipt.id):
            self._written[run_id] = written
        return receipt

    def _scheduled_before(self) -> Iterable[str]:
        scheduled = Scenario.objects.filter(
            source_schedule__source=self.source, source_schedule__scheduled=True
        )
        return scheduled.values_list("name", flat=True)

    def _state_timetables(self, names: Iterable[str]) -> None:
        names = [it for it in names if it in self._timetables or not self._lacks_timetables]
        due = {
            it: new for it in names if (new := self._timetables.get(it, Timetable())) != self._stated.get(it)
        }
        ours = Scenario.objects.filter(namespace=self.source.namespace, name__in=due) if due else ()
        for scenario in (it for it in ours if self._ours().filter(scenario=it).exists()):
            it = self._stated[scenario.name] = due[scenario.name]
            state_schedule(scenario.id, self.source.id, it.is_on, it.next_run_at, it.cron, it.zone, it.is_on)

    def _combined(self, stored: RunDocument, incoming: RunDocument) -> RunDocument:
        """The scheduler's word stands, but it keeps no history of its limits and its schedules."""
        keep_milestones(stored, incoming)
        incoming["timezone"] = stored.get("timezone", incoming["timezone"])
        if "finished_at" in stored and "connections" in stored and "connections" in incoming:
            incoming["connections"] |= stored["connections"]
        return incoming

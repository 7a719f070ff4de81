"""What one scenario owes: its timetable, its calendar and its deadlines."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple
from zoneinfo import ZoneInfo

from django.db.models import Min, QuerySet
from pydantic import TypeAdapter

from analytics.deliveries.usual_tasks import RECENT_RUNS, usual_size
from analytics.models import ExpectedRun
from monitor.documents.calendars import Calendar
from monitor.documents.schedules import EARLY, Schedule, deadline_after, is_by_the_clock
from monitor.documents.schema import MilestoneDocument
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.models import AppliedScenario, Definition, Expectation, Run, Scenario, SourceSchedule
from monitor.models.runs import NEWEST_FIRST
from monitor.store.expectations import AdminsMilestone, admins_milestones

DAY = timedelta(days=1)
MOMENT = TypeAdapter(datetime)


@dataclass(frozen=True, slots=True)
class Timetable:
    schedule: Schedule | None  # None for one that only its source can read
    stated_at: datetime | None = None  # the source's own next run


class Term(NamedTuple):
    tasks: list[str]
    deadline: datetime
    zone: ZoneInfo


class Terms:
    def __init__(self, scenario_id: int, now: datetime) -> None:
        related = "expectation", "applied", "source_schedule__source"
        self.scenario, self.now = Scenario.objects.select_related(*related).get(id=scenario_id), now
        self.expectation: Expectation | None = getattr(self.scenario, "expectation", None)
        self.applied: AppliedScenario | None = getattr(self.scenario, "applied", None)
        self.stated: SourceSchedule | None = getattr(self.scenario, "source_schedule", None)
        self.admins = admins_milestones(self.expectation) if self.expectation else []
        self.calendar = self.expectation.calendar if self.expectation else Calendar()
        self.is_admins_schedule = bool(self.expectation and self.expectation.schedule)

    def runs_before(self, moment: datetime) -> QuerySet[Run]:
        runs = Run.objects.filter(scenario=self.scenario, listed_at__lt=moment).exclude(run_type="backfill")
        return runs.order_by(*NEWEST_FIRST)[:RECENT_RUNS]

    @cached_property
    def _recent(self) -> list[Run]:
        # Neither a run that is queued for tomorrow nor one from a wrong clock speaks for today.
        return list(self.runs_before(self.now + EARLY)) or list(self.scenario.runs.order_by("listed_at")[:1])

    @cached_property
    def latest(self) -> Run | None:
        """A run of a few chosen tasks stands in for no scheduled one."""
        size = usual_size(self._recent)
        whole = (it for it in self._recent if 2 * it.task_count > size or it.state in ACTIVE_RUN_STATES)
        return next(whole, self._recent[0] if self._recent else None)

    @cached_property
    def zone(self) -> ZoneInfo:
        """That of the source."""
        told = self.applied or self.stated or self.latest
        return ZoneInfo((told and told.timezone) or "UTC")

    @property
    def is_zone_known(self) -> bool:
        return self.stated is None or self.stated.timezone_known

    @cached_property
    def timetable(self) -> Timetable | None:
        """None while nothing is due: it has no schedule, is paused, or has ended."""
        if self.expectation and self.expectation.schedule:
            zone = ZoneInfo(self.expectation.timezone) if self.expectation.timezone else self.zone
            return Timetable(Schedule(self.expectation.schedule, zone))
        return self.sources_timetable

    @cached_property
    def sources_timetable(self) -> Timetable | None:
        if applied := self.applied:
            return (
                Timetable(applied.timetable, applied.next_tick)
                if applied.schedule and not applied.paused
                else None
            )
        if stated := self.stated:
            schedule = Schedule(stated.cron, self.zone) if stated.cron else None
            return Timetable(schedule, stated.next_run_at) if stated.scheduled else None
        told = self._telling("schedule", self._recent)
        cron = told and not told.dispatched and told.details and told.details["schedule"]
        return Timetable(Schedule(cron, ZoneInfo(told.timezone or "UTC"))) if told and cron else None

    @property
    def schedule(self) -> Schedule | None:
        return self.timetable.schedule if self.timetable else None

    @property
    def learnt_at(self) -> datetime:
        """When we were told of the schedule. The record may have been made a while later."""
        if self.expectation and self.is_admins_schedule:
            # What lies before the oldest run may have been pruned.
            oldest = self.scenario.runs.aggregate(at=Min("listed_at"))["at"] or self.now - DAY
            return min(max(self.expectation.changed_at, min(oldest, self.now - DAY)), self.now)
        told = self.latest.heard_at if self.latest and not (self.applied or self.stated) else self.now
        return min(max(told, self.now - DAY), self.now)

    def schedule_of(self, run: Run) -> Schedule | None:
        """A run that is history has the schedule that it came with."""
        todays, details = self.schedule, run.details or {}
        if self.is_admins_schedule or "schedule" not in details:
            return todays if self.is_admins_schedule or not self.applied else None
        if not details["schedule"] or (self.applied and self.applied.paused and run.run_type == "triggered"):
            return None
        return Schedule(details["schedule"], ZoneInfo(run.timezone or "UTC"))

    @cached_property
    def deadlines(self) -> list[str]:
        """The names of the admin's, but for those that wait for a zone."""
        return [it["name"] for it in self.admins if "deadline" in it and not self._lacks_a_zone(it)]

    @property
    def lacks_a_zone(self) -> bool:
        return any(map(self._lacks_a_zone, self.admins))

    @cached_property
    def has_deadlines(self) -> bool:
        return bool(self.deadlines) or any("deadline" in it for it in self.declared_at(self.now))

    def declared_at(self, moment: datetime) -> list[MilestoneDocument]:
        """The source's milestones, for a run that is absent."""
        if moment >= self.now or (self.latest and moment >= self.latest.listed_at):
            return self._declared_now
        told = self._telling("milestones", list(self.runs_before(moment)))
        return told.details["milestones"] if told and told.details else []

    @cached_property
    def _declared_now(self) -> list[MilestoneDocument]:
        if self.applied:
            files = Definition.objects.filter(scenario=self.scenario, version=self.applied.version)
            return files.values_list("content__milestones", flat=True).first() or []
        told = self._telling("milestones", self._recent)
        return told.details["milestones"] if told and told.details else []

    def owed(
        self,
        expected: ExpectedRun,
        declared: list[MilestoneDocument],
        zone: ZoneInfo,
        still_open: Collection[str],
    ) -> dict[str, Term]:
        """By milestone. One that is `still_open` gets today's setting, and any other that of its own time."""
        found: dict[str, Term | None] = {it["name"]: self._term(it, expected, zone) for it in declared}
        versions = self.expectation.earlier_milestones if self.expectation else []
        settled: set[str] = set(still_open)
        for version in versions:
            for it in version["milestones"]:
                term = None if it["name"] in settled else self._term(it, expected, zone)
                if term and term.deadline <= MOMENT.validate_python(version["until"]) and _was_set(it, term):
                    found[it["name"]] = term
                    settled.add(it["name"])
        for it in self.admins:
            if it["name"] in still_open or it["name"] not in settled:
                term = self._term(it, expected, zone)
                if term is None or it["name"] in still_open or _was_set(it, term):
                    found[it["name"]] = term
        return {name: term for name, term in found.items() if term}

    def _term(self, milestone: MilestoneDocument, expected: ExpectedRun, zone: ZoneInfo) -> Term | None:
        if "deadline" not in milestone or self._lacks_a_zone(milestone):
            return None
        if named := milestone.get("timezone") or (self.expectation and self.expectation.timezone):
            zone = ZoneInfo(named)
        start = (is_by_the_clock(milestone["deadline"]) and expected.usual_start) or expected.planned_at
        return Term(milestone["tasks"], deadline_after(start, milestone["deadline"], zone), zone)

    def _lacks_a_zone(self, milestone: MilestoneDocument) -> bool:
        is_told = (
            self.is_zone_known or "timezone" in milestone or (self.expectation and self.expectation.timezone)
        )
        return not is_told and is_by_the_clock(milestone.get("deadline", "+"))

    def _telling(self, key: str, runs: list[Run]) -> Run | None:
        """The latest run that has the key. A whole run that ended without it says that there is none."""
        size = usual_size(runs)
        for run in runs:
            if key in (run.details or {}):
                return run
            if 2 * run.task_count > size and run.state not in ACTIVE_RUN_STATES:
                break
        return None


def _was_set(milestone: AdminsMilestone, term: Term) -> bool:
    return "since" not in milestone or term.deadline > MOMENT.validate_python(milestone["since"])

"""Works out which run of another scenario a task's `waits_for` means, as its own run is created."""

import datetime as dt
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import NamedTuple
from zoneinfo import ZoneInfo

from monitor.dispatch.files.schema import Awaited
from monitor.dispatch.run_keys import Wanted, run_for
from monitor.documents.schedules import SECOND, Schedule
from monitor.documents.schema import Reference
from monitor.documents.values import valid_date
from monitor.models import AppliedScenario, Expectation, Run
from monitor.models.runs import NEWEST_FIRST

DAY = dt.timedelta(days=1)
RECENT_RUNS = 20  # a run that was started by hand may not give the schedule


class Timetable(NamedTuple):
    """What is known of when a target runs."""

    schedule: Schedule | None
    is_ours: bool


class Targets:
    def __init__(self, applied: AppliedScenario) -> None:
        self._applied = applied
        self._timetables: dict[tuple[str, str], Timetable] = {}

    def reference(self, awaited: Awaited, run: Wanted) -> Reference:
        name = awaited.name_from(self._applied.scenario.namespace)
        if name not in self._timetables:
            self._timetables[name] = _timetable_of(*name)
        zone = ZoneInfo(self._applied.timezone)
        return reference_to(awaited, run, self._applied.timetable, zone, self._timetables[name])


def reference_to(
    awaited: Awaited, run: Wanted, own: Schedule | None, zone: ZoneInfo, theirs: Timetable
) -> Reference:
    reference: Reference = {"scenario": awaited.scenario}
    if awaited.namespace:
        reference["namespace"] = awaited.namespace
    if awaited.task:
        reference["task"] = awaited.task
    run = _shifted(run, awaited.days_before, zone)
    is_frequent = _runs_often(own, run.date)
    # A target whose schedule is unknown may run as often as we do, so its date alone could mean an old run.
    schedule = theirs.schedule or own
    if awaited.key:
        reference["key"] = awaited.filled_key(str(run.date), run.iteration, run.key)
    elif awaited.date or awaited.match == "date" or not (schedule and _runs_often(schedule, run.date)):
        reference["date"] = awaited.date or str(run.date)
    else:
        whole_day = bool(awaited.days_before) and not is_frequent
        tick = _tick_for(schedule, run.date, None if whole_day else _moment_of(run, zone), is_frequent)
        if theirs.is_ours:
            reference["key"] = run_for(schedule, tick).key
        else:
            reference["date"] = valid_date(tick)
    return reference


def _shifted(run: Wanted, days: int, zone: ZoneInfo) -> Wanted:
    """By the clock, so that it is the same time of day across a change to summer time."""
    if not days:
        return run
    planned, scheduled = (
        it and it.astimezone(zone) - days * DAY for it in (run.planned_at, run.scheduled_for)
    )
    assert planned
    return run._replace(date=run.date - days * DAY, planned_at=planned, scheduled_for=scheduled)


def _moment_of(run: Wanted, zone: ZoneInfo) -> dt.datetime | None:
    """None for a run that was started by hand on another day than its date."""
    moment = run.scheduled_for or run.planned_at
    return moment.astimezone(dt.UTC) if moment.astimezone(zone).date() == run.date else None


def _tick_for(schedule: Schedule, date: dt.date, moment: dt.datetime | None, any_day: bool) -> dt.datetime:
    """The latest by that moment. Unless `any_day`, it is one of that date."""
    first = next(_ticks_on(schedule, date))
    last = schedule.around(_midnight(schedule, date + DAY) - SECOND)[0]
    assert last
    if moment is None:
        return last
    latest = schedule.around(moment)[0] or first
    return latest if any_day else min(max(latest, first), last)


def _runs_often(schedule: Schedule | None, date: dt.date) -> bool:
    return schedule is not None and len(list(islice(_ticks_on(schedule, date), 2))) > 1


def _ticks_on(schedule: Schedule, date: dt.date) -> Iterator[dt.datetime]:
    end = _midnight(schedule, date + DAY)
    return takewhile(lambda it: it < end, schedule.ticks(_midnight(schedule, date) - SECOND))


def _midnight(schedule: Schedule, date: dt.date) -> dt.datetime:
    return dt.datetime.combine(date, dt.time(), schedule.zone).astimezone(dt.UTC)


def _timetable_of(namespace: str, name: str) -> Timetable:
    of_it = {"scenario__namespace": namespace, "scenario__name": name}
    if applied := AppliedScenario.objects.filter(**of_it).first():
        return Timetable(applied.timetable, True)
    runs = Run.objects.filter(**of_it).order_by(*NEWEST_FIRST)
    recent = list(runs.values_list("details__schedule", "timezone")[:RECENT_RUNS])
    cron, zone = next((it for it in recent if it[0]), recent[0] if recent else (None, None))
    if (expected := Expectation.objects.filter(**of_it).first()) and expected.schedule:
        cron, zone = expected.schedule, expected.timezone or zone
    return Timetable(Schedule(cron, ZoneInfo(zone or "UTC")) if cron else None, False)

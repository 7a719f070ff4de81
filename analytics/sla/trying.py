"""Tries a deadline before it is set: on the latest runs, and on the days ahead."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import islice
from math import ceil
from statistics import median_low
from typing import NamedTuple
from zoneinfo import ZoneInfo

from django.utils import timezone

from analytics.deliveries.successes import Successes
from analytics.deliveries.terms import Terms
from analytics.history.reference import usual_start
from monitor.documents.calendars import Calendar
from monitor.documents.schedules import Schedule, deadline_after
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.lib.cache import cached
from monitor.models import Run
from monitor.models.runs import NEWEST_FIRST
from monitor.store.read import load_run

RUNS, MOST_DAYS_AHEAD = 30, 1200
SAFE_SHARE, HEADROOM = 0.9, 1.15  # of the runs; and of their time
DAY = timedelta(days=1)


class Tried(NamedTuple):
    run: Run
    planned_at: datetime
    reached_at: datetime | None


@dataclass(frozen=True)
class Trial:
    terms: Terms
    tasks: list[str]
    cron: str  # the admin's; empty for the source's
    schedule_zone: str
    deadline_zone: str
    calendar: Calendar

    @cached_property
    def zone(self) -> ZoneInfo:
        named = self.deadline_zone or self.schedule_zone
        return ZoneInfo(named) if named else self.terms.zone

    @cached_property
    def schedule(self) -> Schedule | None:
        if self.cron:
            return Schedule(
                self.cron, ZoneInfo(self.schedule_zone) if self.schedule_zone else self.terms.zone
            )
        return self.terms.sources_timetable.schedule if self.terms.sources_timetable else None

    @cached_property
    def runs(self) -> list[Tried]:
        """The latest that have ended, on days that are due, the oldest first."""
        ended = self.terms.scenario.runs.exclude(state__in=ACTIVE_RUN_STATES).exclude(run_type="backfill")
        latest = list(ended.exclude(started_at=None).defer("details").order_by(*NEWEST_FIRST)[: 10 * RUNS])
        starts, zone = (
            [it.listed_at for it in latest[:RUNS]],
            self.schedule.zone if self.schedule else self.terms.zone,
        )
        planned = self._planned_times(latest[::-1], starts)[::-1]
        due = islice(
            ((run, at) for run, at in planned if self.calendar.has(at.astimezone(zone).date())), RUNS
        )
        return [Tried(run, at, _reached(run, self.tasks)) for run, at in due][::-1]

    def outcomes(self, deadline: str) -> list[tuple[Tried, bool]]:
        return [
            (it, bool(it.reached_at and it.reached_at <= deadline_after(it.planned_at, deadline, self.zone)))
            for it in self.runs
        ]

    def due_times(self, deadline: str) -> list[datetime]:
        """The next three: by its schedule, or else by its usual start."""
        now, found = timezone.now(), dict[datetime, None]()
        stated = None if self.cron else self.terms.sources_timetable
        schedule = Schedule(self.usual_schedule, self.zone) if self.usual_schedule else self.schedule
        if schedule is None:
            upcoming = [stated.stated_at] if stated and stated.stated_at else []
            return [deadline_after(it, deadline, self.zone).astimezone(self.zone) for it in upcoming]
        zone, tick = schedule.zone, schedule.around(now)[0] or now
        while tick < now + MOST_DAYS_AHEAD * DAY and len(found) < 3:
            local, after = tick.astimezone(zone), tick
            if not self.calendar.has(local.date()):
                after = max(tick, local.replace(hour=23, minute=59, second=59))
            elif (due := deadline_after(tick, deadline, self.zone)) > now:
                found[due.astimezone(self.zone)] = None
            tick = next(schedule.ticks(after), now + MOST_DAYS_AHEAD * DAY)
        return list(found)

    @cached_property
    def suggestion(self) -> str:
        """One that nine runs in ten would have met with room to spare, at a round time."""
        firsts = {it.planned_at: it.reached_at for it in reversed(self.runs) if it.reached_at}
        took = sorted((reached_at - planned_at).total_seconds() for planned_at, reached_at in firsts.items())
        if not took:
            return ""
        seconds = max(took[ceil(SAFE_SHARE * len(took)) - 1] * HEADROOM, 60)
        step = 900 if seconds > 3600 else 300 if seconds > 600 else 60
        if self._daily_start is None or seconds > DAY.total_seconds() * 0.75:
            hours, minutes = divmod(ceil(seconds / step) * step // 60, 60)
            return f"+{f'{hours}h' * bool(hours)}{f'{minutes}m' * bool(minutes)}"
        minutes = ceil((60 * self._daily_start + seconds) / step) * step // 60
        return f"{minutes // 60 % 24:02}:{minutes % 60:02}"

    @property
    def usual_schedule(self) -> str:
        """For one that has none, and keeps to a time of day."""
        if (
            self.schedule
            or self.terms.sources_timetable
            or (start := self._daily_start) is None
            or len(self.runs) < 4
        ):
            return ""
        return f"{start % 60} {start // 60} * * *"

    @property
    def usual_time(self) -> str:
        return "{:02}:{:02}".format(*divmod(self._daily_start or 0, 60))

    @cached_property
    def _daily_start(self) -> int | None:
        """In minutes after midnight, if most runs are planned for one time of day."""
        local = [it.planned_at.astimezone(self.zone) for it in self.runs]
        minutes = [60 * it.hour + it.minute for it in local]
        usual = median_low(minutes or [0])
        near = [it for it, at in zip(local, minutes, strict=True) if abs(at - usual) <= 30]
        is_daily = len({it.date() for it in near}) > 0.7 * len(local)
        return usual if is_daily and (len(local) > 2 or self.schedule) else None

    def _planned_times(self, runs: list[Run], starts: list[datetime]) -> list[tuple[Run, datetime]]:
        """As the record would file them. They come the oldest first."""
        found, served = [], set[datetime]()
        for run in runs:
            at = run.scheduled_for or run.planned_at or run.listed_at
            if self.schedule and (self.cron or run.run_type != "scheduled"):
                at = self.schedule.tick_of(at, self.schedule.around(at)[0] in served) or at
            elif not run.planned_at:
                at = usual_start(starts, at, self.terms.zone) or at
            served.update([at] * (run.state == "finished"))
            found.append((run, at))
        return found


def _reached(run: Run, tasks: list[str]) -> datetime | None:
    if not tasks and run.state == "finished" and not run.retried:
        return run.finished_at

    def compute() -> datetime | None:
        snapshot = load_run(run.id).snapshot()
        seconds = Successes(snapshot).of(tasks)
        return None if seconds is None else snapshot.moment(seconds)

    return cached(("reached", run.id, run.revision, *tasks), compute, 300)

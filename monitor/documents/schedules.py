"""When runs are due to start, and when milestones are due. Nothing here imports Django."""

import datetime as dt
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from zoneinfo import ZoneInfo

from cronsim import CronSim

EARLY = dt.timedelta(minutes=30)  # a run that starts this much before a tick is that tick's
UNITS = {"d": "days", "h": "hours", "m": "minutes", "s": "seconds"}


@dataclass(frozen=True, slots=True)
class Schedule:
    cron: str
    zone: ZoneInfo

    def ticks(self, moment: dt.datetime, backwards: bool = False) -> Iterator[dt.datetime]:
        """Those after the moment, or those before it."""
        return (it.astimezone(dt.UTC) for it in CronSim(self.cron, moment.astimezone(self.zone), backwards))

    def tick_of(self, start: dt.datetime, previous: dt.datetime | None = None) -> dt.datetime | None:
        """A run's tick: the last one, unless it was early. `previous` is the start of the run before."""
        following = next(self.ticks(start), None)
        before = next(self.ticks(following or start, backwards=True), None)
        if not (before and following):
            return before
        quarter = (following - before) / 4
        served = previous is not None and previous >= before - min(EARLY, quarter)
        if following - start <= (quarter if served else min(EARLY, quarter)):
            return following
        return None if served else before

    def missed(self, last_served: dt.datetime, now: dt.datetime) -> dt.datetime | None:
        """The first tick of the last day that has had no run; or if there is none in that day, the latest."""
        recent = self.ticks(max(last_served, now - dt.timedelta(days=1)))
        latest = self.ticks(now + dt.timedelta(microseconds=1), backwards=True)
        return next((it for it in (*islice(recent, 1), *islice(latest, 1)) if last_served < it <= now), None)


def deadline_after(planned: dt.datetime, deadline: str, zone: ZoneInfo) -> dt.datetime:
    """A time that is skipped, or comes twice, is read by the clock as it was before the change."""
    if deadline.startswith("+"):
        spans = (
            dt.timedelta(**{UNITS[unit]: int(number)}) for number, unit in re.findall(r"(\d+)(\w)", deadline)
        )
        return planned + sum(spans, dt.timedelta())
    hour, minute, *days = map(int, re.findall(r"\d+", deadline))

    def on(day: dt.date) -> dt.datetime:
        return dt.datetime.combine(day, dt.time(hour, minute), zone).astimezone(dt.UTC)

    day = planned.astimezone(zone).date()
    return on(day + dt.timedelta(days=(on(day) <= planned) + sum(days)))

"""When runs are due to start, and when milestones are due. Nothing here imports Django."""

import datetime as dt
import re
from collections.abc import Iterator
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from cronsim import CronSim

EARLY = dt.timedelta(minutes=30)  # a run that starts this much before a tick is that tick's
SECOND = dt.timedelta(seconds=1)
UNITS = {"d": "days", "h": "hours", "m": "minutes", "s": "seconds"}


@dataclass(frozen=True, slots=True)
class Schedule:
    cron: str
    zone: ZoneInfo

    def ticks(self, moment: dt.datetime, backwards: bool = False) -> Iterator[dt.datetime]:
        """Those after the moment, or those before it."""
        return (it.astimezone(dt.UTC) for it in CronSim(self.cron, moment.astimezone(self.zone), backwards))

    def has(self, moment: dt.datetime) -> bool:
        return next(self.ticks(moment - SECOND), None) == moment

    def around(self, moment: dt.datetime) -> tuple[dt.datetime | None, dt.datetime | None]:
        """The latest tick at or before the moment, and the first one after it."""
        following = next(self.ticks(moment), None)
        return next(self.ticks(following or moment + SECOND, backwards=True), None), following

    def tick_of(self, start: dt.datetime, served: bool = False) -> dt.datetime | None:
        """The tick that a run counts for: the last one, unless the run is early for the next."""
        before, following = self.around(start)
        return following if following and is_early(start, before, following, served) else before


def is_early(start: dt.datetime, before: dt.datetime | None, following: dt.datetime, served: bool) -> bool:
    """`served` says that the tick before has had its run."""
    quarter = (following - before) / 4 if before else EARLY
    return following - start <= (quarter if served else min(EARLY, quarter))


def is_by_the_clock(deadline: str) -> bool:
    return not deadline.startswith("+")


def deadline_after(planned: dt.datetime, deadline: str, zone: ZoneInfo) -> dt.datetime:
    """A time that is skipped, or comes twice, is read by the clock as it was before the change."""
    if not is_by_the_clock(deadline):
        spans = (
            dt.timedelta(**{UNITS[unit]: int(number)}) for number, unit in re.findall(r"(\d+)(\w)", deadline)
        )
        return planned + sum(spans, dt.timedelta())
    hour, minute, *days = map(int, re.findall(r"\d+", deadline))

    def on(day: dt.date) -> dt.datetime:
        return dt.datetime.combine(day, dt.time(hour, minute), zone).astimezone(dt.UTC)

    day = planned.astimezone(zone).date()
    return on(day + dt.timedelta(days=(on(day) <= planned) + sum(days)))

"""The date, iteration and key of a run that is about to be created."""

import datetime as dt
from itertools import islice
from typing import NamedTuple

from monitor.documents.schedules import Schedule
from monitor.documents.schema import RunType


class Wanted(NamedTuple):
    date: dt.date
    iteration: str
    planned_at: dt.datetime
    run_type: RunType = "scheduled"
    scheduled_for: dt.datetime | None = None

    @property
    def key(self) -> str:
        return f"{self.date}.{self.iteration}" if self.iteration else str(self.date)


def run_for(schedule: Schedule, tick: dt.datetime) -> Wanted:
    """Where a day has several ticks, the time is the iteration."""
    local = tick.astimezone(schedule.zone)
    neighbours = (*islice(schedule.ticks(tick), 1), *islice(schedule.ticks(tick, backwards=True), 1))
    if all(it.astimezone(schedule.zone).date() != local.date() for it in neighbours):
        return Wanted(local.date(), "", tick)
    time = f"{local:%H%M%S}" if len(schedule.cron.split()) == 6 else f"{local:%H%M}"
    return Wanted(local.date(), time + "b" * local.fold, tick)  # an hour may come twice

"""Which earlier runs a run is held against, and when it should have started."""

import datetime as dt
from collections.abc import Sequence
from statistics import median, median_low

import numpy as np
from numpy.typing import NDArray

from analytics.history.noise import LEAST_RHYTHM, weekday_offsets
from monitor.analysis.summary import PastRun, Records

REFERENCE_RUNS = 20
SHARED_TASKS = 0.8
ENOUGH_RUNS = 3
HABIT_SECONDS = 1800  # most starts lie this close to a usual starting time
DAY = 86400
SAME_DAY = dt.timedelta(hours=6)  # whatever the clocks have done meanwhile


def comparable(earlier: Sequence[PastRun], iteration: str | None, date: dt.date, tasks: int) -> list[PastRun]:
    """Of the earlier finished runs, those of this iteration, and of weekdays that take as long as this."""
    runs = [run for run in earlier if run.task_count >= SHARED_TASKS * tasks]
    # A code that is new each time, such as a batch number, says nothing about the kind of run.
    if len(same := [run for run in runs if run.iteration == iteration]) >= ENOUGH_RUNS:
        runs = same
    weekdays = np.array([run.day.weekday() for run in runs])
    if len(runs) < 2 * ENOUGH_RUNS or (weekdays == weekdays[0]).all():
        return runs
    offsets = weekday_offsets(np.log([max(run.duration, 0.001) for run in runs]), weekdays)
    alike = np.abs(offsets[weekdays] - offsets[date.weekday()]) <= LEAST_RHYTHM
    return [run for run, is_alike in zip(runs, alike, strict=True) if is_alike] or runs


def have_most_tasks(table: Records) -> NDArray[np.bool_]:
    """For each row of aligned timings."""
    return np.asarray(np.count_nonzero(table["task"], axis=1) >= SHARED_TASKS * table.shape[1])


def usual_start(earlier: Sequence[dt.datetime], start: dt.datetime, zone: dt.tzinfo) -> dt.datetime | None:
    """The scenario's usual starting time that is nearest to `start`. None if it keeps no habit."""
    local = start.astimezone(zone).replace(tzinfo=None)
    nearest: dict[int, float] = {}  # on each earlier day, how far from this time of day it started
    for moment in (it for it in earlier if abs(it - start) > SAME_DAY):
        apart = (moment.astimezone(zone).replace(tzinfo=None) - local).total_seconds()
        day = round(apart / DAY)
        if day:
            nearest[day] = min(nearest.get(day, DAY), apart - day * DAY, key=abs)
    if len(nearest) < ENOUGH_RUNS:
        return None
    usual = median_low(nearest.values())
    if median(abs(apart - usual) for apart in nearest.values()) > HABIT_SECONDS:
        return None
    on_the_clock = local + dt.timedelta(seconds=usual)
    return on_the_clock.replace(tzinfo=zone).astimezone(dt.UTC)

"""A run boiled down to arrays, so that figures over many runs need no graph."""

import datetime as dt
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from math import nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.admission.levers import partners
from monitor.analysis.limits import Scope
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import Task, timed_attempts
from monitor.documents.states import SUCCESSES, RunState

# Both are stored as they lie in memory: a change of either needs a migration.
# Times are seconds since the run's start, and NaN where unknown.
TIMING = np.dtype(
    [
        ("task", "<i4"),  # its named task
        ("ready", "<f4"),
        ("start", "<f4"),  # of its first attempt
        ("end", "<f4"),  # of its last attempt, or when it was resolved
        ("work", "<f4"),  # the length of its last attempt, unless that failed
        ("beside", "<f4"),  # how many tasks ran during that work on average, itself included
        ("delay", "<f4"),  # the part of its wait that no limit explains, as a sensor's
        ("succeeded", "?"),
        ("critical", "?"),
    ]
)
ABSENT = np.array([(0, nan, nan, nan, nan, nan, nan, False, False)], TIMING).tobytes()
SPAN = np.dtype([("start", "<f4"), ("end", "<f4"), ("place", "<i4"), ("waiting", "?")])

Numbers = NDArray[np.float64]
Records = NDArray[np.void]
Place = tuple[str, str]  # a group and a connection; either may be empty


class PastRun(NamedTuple):
    id: int
    key: str
    date: dt.date | None
    iteration: str | None
    version: str | None
    state: RunState
    planned_at: dt.datetime | None
    started_at: dt.datetime
    task_count: int
    try_count: int
    duration: float
    processing_time: float
    busy_time: float
    run_type: str | None = None

    @property
    def day(self) -> dt.date:
        return self.date or self.started_at.date()


@dataclass(frozen=True, slots=True)
class Summary:
    timings: Records  # one for each task, in the document's order
    spans: Records  # each attempt, and each time that a task was ready but waiting
    places: list[Place]
    limits: list[tuple[Scope, str, float]]
    handover: float


def summarise(scheduling: Scheduling, named_ids: Mapping[str, int], critical: Collection[str]) -> Summary:
    run = scheduling.run
    ready = {wait.task.name: wait.start for wait in reversed(scheduling.waits)}
    area_until, delays = scheduling.running.integral(), _delays(scheduling)

    def timing(task: Task) -> tuple[float, ...]:
        start = end = work = beside = nan
        succeeded = False
        if nodes := scheduling.graph.of_task.get(task.name):
            start, end, last = nodes[0].start, nodes[-1].end, nodes[-1].attempt
            if last and (last.running or last.outcome in SUCCESSES):
                if last.start is None or last.end is None:
                    start = end = nan
                else:
                    work, succeeded = last.end - last.start, not last.running
                    beside = (area_until(last.end) - area_until(last.start)) / work if work else nan
        name = task.name
        times = ready.get(name, nan), start, end, work, beside, delays.get(name, 0)
        return named_ids[name], *times, succeeded, name in critical

    places: dict[Place, int] = {}
    place_of = {
        name: places.setdefault((it.details.get("group", ""), it.details.get("connection", "")), len(places))
        for name, it in run.tasks.items()
    }
    spans = [
        (start, end, place_of[it.name], False) for start, end, it, _ in timed_attempts(run.tasks.values())
    ]
    spans += [(*span, place_of[name], True) for name, its in scheduling.kept_waiting.items() for span in its]
    return Summary(
        np.array([timing(run.tasks[task["name"]]) for task in run.details["tasks"]], TIMING),
        np.array(spans, SPAN),
        list(places),
        [(limit.scope, limit.name, limit.value) for limit in scheduling.limits if limit.lever == "limit"],
        scheduling.handover,
    )


def _delays(scheduling: Scheduling) -> dict[str, float]:
    run = scheduling.run
    delays = {
        wait.task.name: max(wait.end - max(wait.start, scheduling.first_start) - scheduling.handover, 0)
        for wait in reversed(scheduling.waits)
        if wait.task.details.get("sensor")
    }
    if not scheduling.kept_waiting:
        return delays
    exclusive = partners(run.details["tasks"])
    for name, spans in scheduling.kept_waiting.items():
        if spans and name not in exclusive:
            start, end = spans[0]
            held_up = [
                it.nearly_full_until(end) - it.nearly_full_until(start)
                for it in scheduling.limits_on(run.tasks[name])
            ]
            unexplained = end - start - max(held_up, default=0)
            # Most of a wait for a limit is explained, and the rest is the hand-overs of those ahead of it.
            delays[name] = unexplained if 2 * unexplained > end - start else 0
    return delays


def aligned(runs: list[Records], named_ids: NDArray[np.int64]) -> Records:
    """The timings as a table: a row for each run, a column for each task. An absent task has the id 0."""
    places, first = np.empty((len(runs), len(named_ids)), np.intp), 1
    listed, own = b"", np.full(len(named_ids), -1)
    for row, timings in enumerate(runs):
        if (tasks := timings["task"].tobytes()) != listed:  # most runs list the same as the one before
            listed, own = tasks, _places(named_ids, timings["task"])
        places[row] = np.where(own < 0, 0, own + first)
        first += len(timings)
    # As plain bytes, which NumPy copies many times faster than it does the fields.
    records = np.frombuffer(b"".join([ABSENT, *(it.tobytes() for it in runs)]), f"V{TIMING.itemsize}")
    return records.take(places).view(TIMING)


def _places(wanted: NDArray[np.int64], listed: NDArray[np.int64]) -> NDArray[np.intp]:
    """One that is not listed gets -1."""
    known = np.append(listed, 0)
    order = np.argsort(known, kind="stable")
    found = order[np.searchsorted(known, wanted, "right", order) - 1]
    return np.where((known[found] == wanted) & (found < len(listed)), found, -1)


def column_medians(table: NDArray[np.floating[Any]]) -> Numbers:
    """Of the numbers in each column; NaN where it has none. Many times quicker than `np.nanmedian`."""
    if not len(table):
        return np.full(table.shape[1], np.nan)
    ordered, columns = np.sort(table, axis=0).astype(float), np.arange(table.shape[1])
    counts = np.count_nonzero(~np.isnan(table), axis=0)
    medians: Numbers = (ordered[(counts - 1) // 2, columns] + ordered[counts // 2, columns]) / 2
    return medians


def typical_work(table: Records) -> list[float]:
    """Of each task of aligned timings, by its successes; 0 where it had none."""
    medians = column_medians(np.where(table["succeeded"], table["work"], np.nan))
    typical: list[float] = np.nan_to_num(medians).tolist()
    return typical

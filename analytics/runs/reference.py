"""Loads the earlier runs that a run is held against."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
from django.db.models import QuerySet

from analytics.history.overload import HISTORY_RUNS, LoadCurve, load_curve
from analytics.history.reference import REFERENCE_RUNS, comparable, has_most_tasks, usual_start
from monitor.analysis.summary import PastRun, Records, aligned
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.lib.cache import cached
from monitor.models import Run
from monitor.store.history import past_runs, timings_of

CANDIDATES = 7 * REFERENCE_RUNS  # enough for a weekday that is like no other
MOST_TRIED = 3 * REFERENCE_RUNS
HISTORY_SECONDS = 30


@dataclass(frozen=True)
class Reference:
    runs: list[PastRun]  # the oldest first
    timings: Records  # a row for each of them, a column for each task asked for
    starts: list[datetime]  # of all comparable runs
    zone: ZoneInfo

    def planned_start(self, run: Run | PastRun) -> datetime | None:
        """The source's word, or else the scenario's usual starting time."""
        return run.planned_at or (run.started_at and usual_start(self.starts, run.started_at, self.zone))

    def start_delay(self, run: Run | PastRun) -> float:
        planned = self.planned_start(run)
        return (run.started_at - planned).total_seconds() if planned and run.started_at else 0


def comparable_runs(run: Run, known_at: datetime | None = None) -> list[PastRun]:
    finished = _runs_up_to(run, known_at).filter(state="finished").exclude(id=run.id)
    date = run.date or run.listed_at.date()
    return comparable(past_runs(finished, CANDIDATES), run.iteration, date, run.task_count)


def load_reference(run: Run, named_ids: list[int], known_at: datetime | None = None) -> Reference:
    candidates, ids = comparable_runs(run, known_at), np.array(named_ids)
    found: list[tuple[PastRun, Records]] = []
    untried = candidates[-MOST_TRIED:]
    while untried and len(found) < REFERENCE_RUNS:
        untried, batch = untried[:-REFERENCE_RUNS], untried[-REFERENCE_RUNS:]
        timings = timings_of([it.id for it in batch])
        found[:0] = [pair for pair in zip(batch, timings, strict=True) if has_most_tasks(pair[1], ids)]
    found = found[-REFERENCE_RUNS:]
    return Reference(
        [it for it, _ in found],
        aligned([timings for _, timings in found], ids),
        [it.started_at for it in candidates],
        ZoneInfo(run.timezone or "UTC"),
    )


def load_curve_up_to(run: Run, named_ids: list[int], known_at: datetime | None = None) -> LoadCurve:
    """From this run, if it has ended, and those before it."""

    def compute() -> LoadCurve:
        runs = past_runs(_runs_up_to(run, known_at), HISTORY_RUNS)
        return load_curve(aligned(timings_of([it.id for it in runs]), np.array(named_ids)))

    if known_at or run.state not in ACTIVE_RUN_STATES:
        return compute()
    # A run that is going is explained again at each change, and its history seldom changes meanwhile.
    return cached(("load curve", run.id), compute, HISTORY_SECONDS)


def _runs_up_to(run: Run, known_at: datetime | None) -> QuerySet[Run]:
    runs = Run.objects.filter(scenario_id=run.scenario_id, listed_at__lte=run.listed_at)
    return runs.filter(finished_at__lte=known_at) if known_at else runs

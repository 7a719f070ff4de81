"""Loads the earlier runs that a run is held against."""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import compress
from zoneinfo import ZoneInfo

import numpy as np
from django.db.models import QuerySet

from analytics.history.kinds import ALIKE, Day, of_its_kind
from analytics.history.overload import HISTORY_RUNS, LoadCurve, load_curve
from analytics.history.reference import ENOUGH_RUNS, REFERENCE_RUNS, comparable, have_most_tasks, usual_start
from monitor.analysis.snapshot import Snapshot
from monitor.analysis.summary import PastRun, Records, aligned
from monitor.documents.states import ACTIVE_RUN_STATES, SUCCESSES
from monitor.lib.cache import cached, once_a_round
from monitor.lib.composed import composed_once
from monitor.lib.postgres import fetch
from monitor.models import Run, Task
from monitor.store.history import past_runs, timings_of
from monitor.store.read import StoredRun

CANDIDATES = 7 * REFERENCE_RUNS  # enough for a weekday that is like no other
MOST_TRIED = 3 * REFERENCE_RUNS
HISTORY_SECONDS = 30
MOST_RARITIES, LONGEST_MEMORY = 3, timedelta(days=400)
# Written out, since every forecast asks for it, and the ORM takes longer over it than PostgreSQL.
FINISHED = """monitor_run WHERE scenario_id = given.scenario AND listed_at <= given.until AND id <> given.run
    AND state = 'finished' AND duration IS NOT NULL AND finished_at <= coalesce(given.known_at, 'infinity')"""
REGULAR = "run_type IS DISTINCT FROM 'backfill'"
# Backfills queue behind each other and have other data, so they count only where little else is known.
FINISHED_BEFORE = f"""
SELECT found.*
FROM (VALUES (%s::integer, %s::timestamptz, %s::bigint, %s::timestamptz, %s))
    given(scenario, until, run, known_at, is_backfill),
LATERAL (
    SELECT {", ".join(PastRun._fields)} FROM {FINISHED} AND ({REGULAR} OR given.is_backfill OR (
        SELECT count(*) < {ENOUGH_RUNS} FROM (SELECT FROM {FINISHED} AND {REGULAR} LIMIT {ENOUGH_RUNS}) few
    ))
    ORDER BY listed_at DESC, id DESC LIMIT {CANDIDATES}
) found
"""

Found = list[tuple[PastRun, Records]]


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
    return once_a_round(
        ("comparable runs", *_standpoint(run, known_at)),
        lambda: comparable(_candidates(run, known_at), run.iteration, _date_of(run), run.task_count),
    )


def _candidates(run: Run, known_at: datetime | None = None) -> list[PastRun]:
    given = run.scenario_id, run.listed_at, run.id, known_at, run.run_type == "backfill"
    return fetch(PastRun, FINISHED_BEFORE, *given)[::-1]


def _date_of(run: Run) -> date:
    return run.date or run.listed_at.date()


def _standpoint(run: Run, known_at: datetime | None) -> tuple[Hashable, ...]:
    """All that decides which runs it is compared with. A run that is to come has no id, and is listed now."""
    kind = run.run_type, run.iteration, run.timezone, run.task_count
    return run.scenario_id, run.id, known_at, _date_of(run), *kind


def day_of(stored: StoredRun, run: Snapshot) -> Day:
    return Day.of([stored.named_ids[name] for name in run.tasks], [it.state for it in run.tasks.values()])


def stored_day_of(row: Run) -> Day:
    """Without loading the run."""
    tasks = list(row.tasks.values_list("named_task_id", "state"))
    return Day.of([named_id for named_id, _ in tasks], [state for _, state in tasks])


def load_reference(row: Run, day: Day, known_at: datetime | None = None) -> Reference:
    """Its columns are the day's tasks."""
    tasks = day.ids.tobytes(), day.works.tobytes(), day.is_skipped.tobytes()
    key = "reference", *_standpoint(row, known_at), *tasks
    return once_a_round(key, lambda: _load_reference(row, day, known_at))


def _load_reference(row: Run, day: Day, known_at: datetime | None) -> Reference:
    candidates = comparable_runs(row, known_at)
    found = _with_most_tasks(candidates[-REFERENCE_RUNS:], day)
    if len(found) < len(candidates[-REFERENCE_RUNS:]) or not _are_all_alike(found, day):
        found = _with_most_tasks(_further_back(row, day, candidates, found, known_at), day)
        alike = of_its_kind(day.distances([timings for _, timings in found]))
        found = list(compress(found, alike))[-REFERENCE_RUNS:]
    return _reference(row, day, found, candidates)


def nearest_reference(row: Run, day: Day) -> Reference:
    """Its reference. If too few runs had most of its tasks, as after a wide fan-out, those that had any."""
    if len((reference := load_reference(row, day)).runs) >= ENOUGH_RUNS:
        return reference
    candidates = comparable(_candidates(row), row.iteration, _date_of(row), 0)
    latest = candidates[-REFERENCE_RUNS:]
    pairs = zip(latest, timings_of([it.id for it in latest]), strict=True)
    found = [pair for pair in pairs if np.isin(day.ids, pair[1]["task"]).any()]
    return _reference(row, day, found, candidates) if len(found) > len(reference.runs) else reference


def _reference(row: Run, day: Day, found: Found, candidates: list[PastRun]) -> Reference:
    return Reference(
        [it for it, _ in found],
        aligned([timings for _, timings in found], day.ids),
        [it.started_at for it in candidates],
        ZoneInfo(row.timezone or "UTC"),
    )


def runs_that_ran(run: Run, named_id: int, known_at: datetime | None, most: int) -> list[PastRun]:
    """The latest finished ones in which that task really worked, however long ago."""
    worked = Task.objects.filter(named_task_id=named_id, last_duration__isnull=False, state__in=SUCCESSES)
    return past_runs(_finished_before(run, known_at).filter(id__in=worked.values("run_id")), most)


def longer_durations(run: Run, named_id: int, seconds: float, known_at: datetime | None) -> list[float]:
    """Of the last times that the task took longer than that, and succeeded."""
    stretch = run.listed_at - LONGEST_MEMORY, run.listed_at
    given = run.scenario_id, run.id or 0, *stretch, known_at, named_id, seconds
    return [it for (it,) in _longer(*given, is_past=bool(known_at)) if it]


@composed_once
def _longer(
    scenario_id: int,
    but_of_run: int,
    since: datetime,
    until: datetime,
    known_at: datetime | None,
    named_id: int,
    seconds: float,
    *,
    is_past: bool,
) -> QuerySet[Task, tuple[float | None]]:
    runs = Run.objects.filter(scenario_id=scenario_id, listed_at__gte=since, listed_at__lte=until)
    runs = (runs.filter(finished_at__lte=known_at) if is_past else runs).exclude(id=but_of_run)
    longer = Task.objects.filter(
        named_task_id=named_id, last_duration__gt=seconds, state__in=SUCCESSES, run__in=runs
    )
    return longer.order_by("-finished_at").values_list("last_duration")[:REFERENCE_RUNS]


def _with_most_tasks(runs: list[PastRun], day: Day) -> Found:
    ids = [it.id for it in runs]
    timings = once_a_round(("timings", *ids), lambda: timings_of(ids))
    return list(compress(zip(runs, timings, strict=True), have_most_tasks(aligned(timings, day.ids))))


def _are_all_alike(found: Found, day: Day) -> bool:
    timings = [it for _, it in found]
    return not found or not (len(day.rarities(timings)) or (day.distances(timings) > ALIKE).any())


def _further_back(
    row: Run, day: Day, candidates: list[PastRun], found: Found, known_at: datetime | None
) -> list[PastRun]:
    """More of the latest, those of today's size, and those that had its rare tasks. The oldest first."""
    older = [it for it in candidates[:-MOST_TRIED] if it.task_count == len(day.ids)][-REFERENCE_RUNS:]
    rare = day.rarities([it for _, it in found] or timings_of([it.id for it in candidates[-REFERENCE_RUNS:]]))
    having = [
        it for task in rare[:MOST_RARITIES] for it in runs_that_ran(row, int(task), known_at, REFERENCE_RUNS)
    ]
    return sorted({*candidates[-MOST_TRIED:], *older, *having}, key=lambda it: (it.started_at, it.id))


def _finished_before(run: Run, known_at: datetime | None) -> QuerySet[Run]:
    return _runs_up_to(run, known_at).filter(state="finished").exclude(id=run.id)


def load_curve_up_to(run: Run, named_ids: list[int], known_at: datetime | None = None) -> LoadCurve:
    """From this run, if it has ended, and those before it."""

    def compute() -> LoadCurve:
        runs = past_runs(_runs_up_to(run, known_at), HISTORY_RUNS)
        return load_curve(aligned(timings_of([it.id for it in runs]), np.array(named_ids)))

    if known_at or run.state not in ACTIVE_RUN_STATES:
        return compute()
    # A run that is running is explained again at each change, and its history seldom changes meanwhile.
    return cached(("load curve", run.id), compute, HISTORY_SECONDS)


def _runs_up_to(run: Run, known_at: datetime | None) -> QuerySet[Run]:
    runs = Run.objects.filter(scenario_id=run.scenario_id, listed_at__lte=run.listed_at)
    return runs.filter(finished_at__lte=known_at) if known_at else runs

"""One run of the grid: each of its tasks against the time that it usually took before that run."""

from dataclasses import dataclass
from datetime import datetime
from math import isnan
from statistics import median
from typing import NamedTuple

from analytics.compare.verdict import spread_of
from analytics.history.kinds import Day
from analytics.history.lateness import LEAST_SECONDS, usual_lengths
from analytics.history.reference import ENOUGH_RUNS
from analytics.runs.reference import Reference, nearest_reference
from monitor.documents.states import ACTIVE_RUN_STATES, SUCCESSES
from monitor.lib.cache import cached
from monitor.lib.postgres import as_tuple, fetch
from monitor.models import Run

KEPT_SECONDS, LATE_START = 600, 300
NEVER_SLOW, ALWAYS_SLOW = 0.1, 0.5  # shares over its usual duration; between them, the noise decides
SHADES = (1.5, "slower"), (2.5, "much-slower")  # up to so many times its usual time
TASKS = """
SELECT named_task_id, id, CASE WHEN blocked THEN 'blocked' ELSE state END, try_count, level,
    started_at, finished_at
FROM monitor_task WHERE run_id = %s ORDER BY level, position
"""


class Cell(NamedTuple):
    task_id: int
    state: str
    tries: int
    level: int
    seconds: float | None  # from its first start to its last end
    usual: float | None
    more: float  # than usual; 0 within the noise

    @property
    def excess(self) -> float:
        """Over its usual time, within the noise or not."""
        return 0 if self.seconds is None or self.usual is None else max(self.seconds - self.usual, 0)

    @property
    def shade(self) -> str:
        """Empty where its state says all that is known."""
        if self.more > 0:
            times = (self.seconds or 0) / (self.usual or LEAST_SECONDS)
            return next((name for most, name in SHADES if times <= most), "slowest")
        if self.state not in SUCCESSES:
            return ""
        return "untimed" if None in (self.usual, self.seconds) else "quicker" if self.more else "usual"


@dataclass(frozen=True, slots=True)
class Column:
    cells: dict[int, Cell]  # by named task, parents before their children
    usual: float | None
    is_slow: bool = False
    late_start: float = 0  # after its planned start, where that is clearly more than usual


def column_of(run: Run, history: str) -> Column:
    """`history` changes when the scenario's ended runs do."""
    if run.state in ACTIVE_RUN_STATES:
        return _column(run)
    return cached(
        ("column", run.id, run.revision, history),
        lambda: _column(run),
        KEPT_SECONDS,
        lambda it: len(it.cells) // 3,
    )


def _column(run: Run) -> Column:
    tasks = fetch(as_tuple, TASKS, run.id)
    reference = nearest_reference(run, Day.of([it[0] for it in tasks], [it[2] for it in tasks]))
    usual_times, noises = (it.tolist() for it in usual_lengths(reference.timings))
    cells = {
        named_id: _cell(run, *facts, usual=None if isnan(usual) else usual, noise=noise)
        for (named_id, *facts), usual, noise in zip(tasks, usual_times, noises, strict=True)
    }
    late_start, durations = _late_start(run, reference), [it.duration for it in reference.runs]
    if len(durations) < ENOUGH_RUNS or run.run_type == "backfill":
        return Column(cells, None, late_start=late_start)
    usual = median(durations)
    noise = max(min(spread_of(durations, usual), ALWAYS_SLOW * usual), LEAST_SECONDS)
    return Column(cells, usual, (run.elapsed or 0) > usual + max(noise, NEVER_SLOW * usual), late_start)


def _late_start(run: Run, reference: Reference) -> float:
    delays = [reference.start_delay(it) for it in reference.runs if it.run_type != "backfill"]
    if not run.planned_at or run.run_type == "backfill" or len(delays) < ENOUGH_RUNS:
        return 0
    delay = reference.start_delay(run)
    usual = max(median(delays), 0)
    return delay if delay > usual + max(spread_of(delays, usual), LATE_START) else 0


def _cell(
    run: Run,
    task_id: int,
    state: str,
    tries: int,
    level: int,
    start: datetime | None,
    end: datetime | None,
    *,
    usual: float | None,
    noise: float,
) -> Cell:
    is_running = state == "running" and run.state in ACTIVE_RUN_STATES
    end = run.known_until if is_running else end
    seconds = max((end - start).total_seconds(), 0) if start and end else None
    more = seconds - usual if seconds is not None and usual is not None else 0
    # One that is running has yet to show that it is quicker.
    is_clear = more > noise if is_running else abs(more) > noise and state in SUCCESSES
    return Cell(task_id, state, tries, level, seconds, usual, more if is_clear else 0)

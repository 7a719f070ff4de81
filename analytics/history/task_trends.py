"""Which tasks have become slower, whether or not their runs have; and which runs are of other tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from analytics.history.noise import CLEAR
from analytics.history.trend import FEWEST_POINTS, SHORTEST_STRETCH, Trend, trend
from monitor.analysis.summary import Numbers, PastRun, Records, column_medians

MOST_EXAMINED = 50
LEAST_GROWTH = 0.002  # of the run's duration
IN_COMMON = 0.25  # of the work: where both of two runs have less in common, they are different jobs
LATEST_RUNS = 5


@dataclass(frozen=True, slots=True)
class SlowerTask:
    column: int
    since: PastRun
    is_a_step: bool  # or else a drift
    before: float
    after: float


def slower_tasks(runs: Sequence[PastRun], table: Records) -> tuple[list[SlowerTask], int]:
    """Takes aligned timings. Gives those that grew most first, and how many suspects were left out."""
    if len(runs) < FEWEST_POINTS:
        return [], 0
    work = np.where(table["succeeded"], table["work"], np.nan).astype(float)
    least = LEAST_GROWTH * float(np.median([it.duration for it in runs]))
    growth, found = _suspected_growth(work), []
    suspects = [at for at in np.argsort(-growth, kind="stable").tolist() if growth[at] > least / 2]
    for column in suspects[:MOST_EXAMINED]:
        is_known = ~np.isnan(work[:, column])
        its = list(compress(runs, is_known))
        fitted = trend(its, work[is_known, column].tolist(), among=work.shape[1])
        if fitted and (slower := _slower(column, its, fitted)) and slower.after - slower.before >= least:
            found.append(slower)
    return sorted(found, key=lambda it: it.before - it.after), max(len(suspects) - MOST_EXAMINED, 0)


def of_the_same_job(timings: Sequence[Records]) -> list[bool]:
    """For each run, whether it does what most of the latest do."""
    latest = timings[-LATEST_RUNS:][::-1]
    alike = [sum(_overlap(one, it) for it in latest) for one in latest]
    if max(alike, default=0) < 2:  # no two have the same tasks, as where their names hold a date
        return [True] * len(timings)
    model, kinds = latest[alike.index(max(alike))], {it["task"].tobytes(): it for it in timings}
    verdicts = {kind: _overlap(model, it) for kind, it in kinds.items()}
    return [verdicts[it["task"].tobytes()] for it in timings]


def _overlap(one: Records, other: Records) -> bool:
    def is_mostly_in(this: Records, that: Records) -> bool:
        work = np.nan_to_num(this["work"])
        return bool(work @ np.isin(this["task"], that["task"]) >= IN_COMMON * work.sum())

    return is_mostly_in(one, other) or is_mostly_in(other, one)


def _slower(column: int, runs: list[PastRun], fitted: Trend) -> SlowerTask | None:
    """A return to where it was is no slowdown."""
    now = fitted.line[-1]
    if step := next((it for it in reversed(fitted.steps) if it.change > 0), None):
        after = fitted.line[step.position]
        before = after / (1 + step.change)
        is_new = min(now - fitted.line[0], now - before) > (after - before) / 2
        return SlowerTask(column, runs[step.position], True, before, now) if is_new else None
    return SlowerTask(column, runs[0], False, fitted.line[0], now) if fitted.percent_a_week > 0 else None


def _suspected_growth(work: Numbers) -> Numbers:
    """All tasks at once: the seconds by which each is longer after its clearest split, if that is clear."""
    logs = np.log(np.maximum(work, 0.001))
    off = logs - column_medians(logs)
    spread = np.maximum(1.48 * np.nan_to_num(column_medians(np.abs(np.diff(off, axis=0)))) / 2**0.5, 0.005)
    off = np.clip(off, -CLEAR * spread, CLEAR * spread)
    counts, sums = np.cumsum(~np.isnan(off), axis=0), np.nancumsum(off, axis=0)
    before, after = np.maximum(counts, 1), np.maximum(counts[-1] - counts, 1)
    scores = ((sums[-1] - sums) / after - sums / before) / spread / np.sqrt(1 / before + 1 / after)
    scores[np.minimum(before, after) < SHORTEST_STRETCH] = 0
    is_after = np.arange(len(work))[:, None] > scores.argmax(axis=0)
    growth = column_medians(np.where(is_after, work, np.nan)) - column_medians(
        np.where(is_after, np.nan, work)
    )
    return np.where(scores.max(axis=0) > CLEAR, np.nan_to_num(growth), 0)

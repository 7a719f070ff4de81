"""Do tasks slow each other down? Each task is compared with itself, at different concurrencies."""

from dataclasses import dataclass
from math import log

import numpy as np
from numpy.typing import NDArray

from analytics.history.noise import CLEAR
from monitor.analysis.summary import Numbers, Records, column_medians

HISTORY_RUNS = 30
ENOUGH_RUNS = 3  # at each concurrency, so that one slow night is not taken for overload
EXACT_UP_TO, LEVEL_RATIO = 12, 1.2  # higher concurrencies are taken together
SMALLEST_LOSS = log(1.1)
LARGEST_ERROR = 0.15
BEST_WITHIN = 0.03  # of levels that did this nearly as well, the lowest is the best


@dataclass(frozen=True, slots=True)
class Level:
    concurrency: float
    slowdown: float  # how many times as long a task takes as at the lowest level
    throughput: float  # the work done in a minute, as a share of the best level's
    error: float = 0  # of the logarithm of the slowdown


@dataclass(frozen=True, slots=True)
class LoadCurve:
    levels: list[Level]  # none where the history cannot tell
    best: Level | None = None
    overloaded: tuple[Level, ...] = ()  # those above the best at which clearly less got done


def load_curve(timings: Records) -> LoadCurve:
    """Fits log(work) = the task's own + its level's, weighing each task by its usual work."""
    known = timings["succeeded"] & (timings["work"] > 0) & (timings["beside"] > 0)
    usual = column_medians(np.where(known, timings["work"], np.nan))
    run, task = np.nonzero(known)
    beside = timings["beside"][known].astype(float)
    level = _levels_seen_often(beside, run)
    kept = level >= 0
    if level.max(initial=0) == 0:
        return LoadCurve([])
    run, task, level, beside = run[kept], task[kept], level[kept], beside[kept]
    weights = usual[task] / usual[task].mean()
    effects, covariance = _fit(np.log(timings["work"][known][kept].astype(float)), run, task, level, weights)
    concurrency = _totals(level, weights * beside) / _totals(level, weights)
    return _judged(concurrency, effects, covariance, _totals(level, weights))


def slowdowns(curve: LoadCurve, most: int) -> list[float]:
    """By how many run, from 0 to `most`. Empty unless the history clearly shows that load slows tasks."""
    if not any(log(it.slowdown) > max(SMALLEST_LOSS, CLEAR * it.error) for it in curve.levels):
        return []
    x, y = np.log([[it.concurrency, it.slowdown] for it in curve.levels]).T
    # More company never makes a task quicker, so what says so is noise.
    y = (np.maximum.accumulate(y) + np.minimum.accumulate(y[::-1])[::-1]) / 2
    # Beyond what was seen it goes on as over the last doubling.
    halfway = max(x[-1] - log(2), x[0])
    slope = (y[-1] - np.interp(halfway, x, y)) / max(x[-1] - halfway, 1e-9)
    at = np.log(np.maximum(np.arange(most + 1), 1))
    logs = _smooth(np.clip(at, x[0], x[-1]), x, y) + min(slope, 2) * np.maximum(at - x[-1], 0)
    table: list[float] = np.exp(logs - y[0]).tolist()
    return table


def _smooth(at: Numbers, x: Numbers, y: Numbers) -> Numbers:
    """A monotone cubic. Along straight lines, the best limit would always be one that has been tried."""
    widths, slopes = np.diff(x), np.diff(y) / np.diff(x)
    inner = 2 * slopes[:-1] * slopes[1:] / np.maximum(slopes[:-1] + slopes[1:], 1e-12)
    tangents = np.concatenate([slopes[:1], inner, slopes[-1:]])
    left = np.clip(np.searchsorted(x, at) - 1, 0, len(widths) - 1)
    part = (at - x[left]) / widths[left]
    bend = (tangents[left] - slopes[left]) * (1 - part) - (tangents[left + 1] - slopes[left]) * part
    return np.asarray(y[left] + widths[left] * part * (slopes[left] + (1 - part) * bend))


def _levels_seen_often(beside: Numbers, run: NDArray[np.intp]) -> NDArray[np.intp]:
    """Numbers the levels from 0, the lowest first. A level that few runs reached is -1."""
    above = np.log(np.maximum(beside / EXACT_UP_TO, 1)) / log(LEVEL_RATIO)
    raw = np.rint(np.minimum(beside, EXACT_UP_TO) + above).astype(np.intp)
    seen = np.zeros((raw.max(initial=0) + 1, run.max(initial=0) + 1), bool)
    seen[raw, run] = True
    often = seen.sum(axis=1) >= ENOUGH_RUNS
    return np.where(often, np.cumsum(often) - 1, -1)[raw]


def _fit(
    logs: Numbers, run: NDArray[np.intp], task: NDArray[np.intp], level: NDArray[np.intp], weights: Numbers
) -> tuple[Numbers, Numbers]:
    """Each level's effect, and their covariance."""
    tasks, levels, runs = task.max() + 1, level.max() + 1, run.max() + 1

    def sums(
        rows: NDArray[np.intp], count: int, columns: NDArray[np.intp], width: int, of: Numbers
    ) -> Numbers:
        return _totals(rows * width + columns, of, count * width).reshape(count, width)

    exposure = sums(task, tasks, level, levels, weights)
    totals = np.maximum(exposure.sum(axis=1), 1e-300)
    shares = exposure / totals[:, None]
    centred = logs - (_totals(task, weights * logs) / totals)[task]
    # The small ridge leaves levels that no task connects with a huge error, rather than with no answer.
    inverse = np.linalg.inv(np.diag(exposure.sum(axis=0) + 1e-6) - _product(exposure.T, shares))
    effects = inverse @ _totals(level, weights * centred)
    residuals = centred - effects[level] + (shares * effects).sum(axis=1)[task]
    # Tasks are slow together, so the errors are summed by run before they are squared.
    pulls = weights * residuals
    scores = (
        sums(run, runs, level, levels, pulls) - _product(sums(run, runs, task, tasks, pulls), shares)
    ) @ inverse
    independent = inverse * max(np.average(residuals**2, weights=weights), 1e-4)
    return effects, 1.5 * scores.T @ scores + independent


def _judged(concurrency: Numbers, effects: Numbers, covariance: Numbers, weights: Numbers) -> LoadCurve:
    variances = np.diag(covariance)
    errors = np.sqrt(np.maximum(variances[:, None] + variances - 2 * covariance, 0))
    linked = errors <= LARGEST_ERROR
    # Only levels that can be compared with each other make a curve: the set with the most work in it.
    kept = np.flatnonzero(linked[np.argmax((linked @ weights) * (linked.sum(axis=1) > 1))])
    if len(kept) < 2:
        return LoadCurve([])
    output = np.log(concurrency[kept]) - effects[kept]
    best = int(np.argmax(output >= output.max() - BEST_WITHIN))
    levels = [
        Level(
            float(concurrency[at]),
            float(np.exp(effects[at] - effects[kept[0]])),
            float(np.exp(done - output[best])),
            float(errors[kept[0], at]),
        )
        for at, done in zip(kept, output, strict=True)
    ]
    loss = output[best] - output
    clear = (loss >= SMALLEST_LOSS) & (loss > CLEAR * errors[kept[best], kept])
    return LoadCurve(levels, levels[best], tuple(levels[at] for at in np.flatnonzero(clear) if at > best))


def _totals(bins: NDArray[np.intp], values: Numbers, count: int = 0) -> Numbers:
    return np.bincount(bins, values, count).astype(float, copy=False)


def _product(left: Numbers, right: Numbers) -> Numbers:
    # For `@`, BLAS would start a thread for each core of the host, which in a container costs 100 ms.
    return np.asarray(np.einsum("ij,jk", left, right))

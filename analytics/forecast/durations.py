"""How long tasks take: each one's level, a pace that a run's tasks share, and noise. All are logarithms."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analytics.forecast.past import Past
from monitor.analysis.summary import Numbers, column_medians

SHORTEST = 0.001
# What is assumed of a scenario until its history says otherwise.
ASSUMED_NOISE, ASSUMED_PACE_SPREAD, NEW_TASK_NOISE = 0.25, 0.2, 1.0
LEAST_NOISE = 0.002
LASTING = 3  # runs in a row, each clearly off, make a task's change a lasting one
TAIL = 4  # degrees of freedom: one task that is far off says little of the others


@dataclass(frozen=True, slots=True)
class Durations:
    level: Numbers  # of each task
    noise: Numbers  # its standard deviation
    residuals: Numbers  # by reference run and task; NaN where that run says nothing of it
    relevance: Numbers  # a very short task says little of the pace of long ones
    pace: float  # expected of the next run
    pace_spread: float
    pace_wander: float  # how far one half of a run lies from the other


def fit(past: Past) -> Durations:
    logs = np.log(np.maximum(past.work, SHORTEST))
    timed = ~np.isnan(logs)
    relevance = np.minimum(past.typical / max(past.typical.mean(), SHORTEST), 1) * timed.any(axis=0)
    paces = _paces(logs - column_medians(logs), relevance)
    own = _since_lasting_change(logs - paces[:, None])
    level = column_medians(own)
    # The paces were fitted to these very tasks, and so took a share of their noise.
    weighty = max(relevance.sum() ** 2 / max((relevance**2).sum(), 1e-12), 2)
    residuals = (own - level) * np.sqrt(weighty / (weighty - 1))
    noise = np.where(past.known, _noise(residuals, relevance), NEW_TASK_NOISE)
    level = np.where(np.isnan(level), np.log(np.maximum(past.typical, 1e-9)), level)
    pace, spread = _next_pace(paces)
    runs = len(paces)
    wander = np.hypot(_wander(residuals, noise, relevance, past), ASSUMED_PACE_SPREAD / runs**1.5)
    doubt = np.sqrt(1 + 2 / runs)  # spreads that rest on few runs are too small more often than too large
    return Durations(level, noise * doubt, residuals * doubt, relevance, pace, spread * doubt, wander * doubt)


def todays_paces(
    model: Durations, columns: NDArray[np.intp], seconds: Numbers, running: NDArray[np.bool_], shares: Numbers
) -> Numbers:
    """Quantiles of today's pace, given how long some tasks took. A running one takes at least so long."""
    seen = np.log(np.maximum(seconds, SHORTEST)) - model.level[columns]
    spread = np.hypot(model.pace_spread, model.pace_wander)
    around = np.sinh(np.linspace(-7, 7, 81)) / 250
    likely = np.median(seen[~running]) if not running.all() else model.pace
    grid = np.unique(
        np.concatenate([model.pace + around, likely + around, model.pace + spread * np.linspace(-4, 4, 41)])
    )
    off = (seen - grid[:, None]) / model.noise[columns]
    density = (_heavy_tailed(np.where(running, np.maximum(off, 0), off)) * model.relevance[columns]).sum(
        axis=1
    )
    density += _heavy_tailed((grid - model.pace) / spread)
    density = np.exp(density - density.max())
    cumulative = np.concatenate([[0], np.cumsum(np.diff(grid) * (density[1:] + density[:-1]))])
    return np.asarray(np.interp(shares, cumulative / cumulative[-1], grid))


def _heavy_tailed(deviations: Numbers) -> Numbers:
    """The log density of Student's t, scaled to a variance of about 1."""
    return -(TAIL + 1) / 2 * np.log1p(deviations**2 / (TAIL - 1))


def _paces(off: Numbers, relevance: Numbers) -> Numbers:
    """Each run's weighted mean, with its outliers drawn in."""
    weighty = off[:, relevance >= relevance.max(initial=0) / 4]
    middle = np.nan_to_num(column_medians(weighty.T))[:, None]
    reach = 4 * np.nan_to_num(column_medians(np.abs(weighty - middle).T))[:, None]
    weights = relevance * ~np.isnan(off)
    drawn_in = np.nan_to_num(np.clip(off, middle - reach, middle + reach))
    return np.asarray((drawn_in * weights).sum(axis=1) / np.maximum(weights.sum(axis=1), 1e-12))


def _since_lasting_change(own: Numbers) -> Numbers:
    """Of a task that has been clearly slower or faster in all its latest runs, only those count."""
    if len(own) < 3 * LASTING:
        return own
    jumps = column_medians(np.abs(np.diff(own, axis=0)))
    before = column_medians(own[: len(own) // 3])
    off = (own - before) * np.sign(own[-1] - before)
    streak = np.logical_and.accumulate((off > np.maximum(3 * jumps, np.log(1.15)))[::-1], axis=0)[::-1]
    return np.where(streak | (streak.sum(axis=0) < LASTING), own, np.nan)


def _noise(residuals: Numbers, relevance: Numbers) -> Numbers:
    """Each task's own, drawn towards that of all tasks where it has few runs."""
    squares, freedom = np.nansum(residuals**2, axis=0), np.maximum((~np.isnan(residuals)).sum(axis=0) - 1, 0)
    evidence = (relevance * freedom).sum()
    pooled = ((relevance * squares).sum() + ASSUMED_NOISE**2 / (1 + evidence)) / (evidence + 1)
    return np.asarray(np.maximum(np.sqrt((squares + 2 * pooled) / (freedom + 2)), LEAST_NOISE))


def _next_pace(paces: Numbers) -> tuple[float, float]:
    """The mean of all runs, or of the latest, whichever would have told the past ones better."""
    count, best = len(paces), (np.inf, 0.0)
    for memory in (1.0, 0.5) if count >= 2 * LASTING else (1.0,):
        total = weight = errors = 0.0
        for pace in paces:
            errors += (pace - total / weight) ** 2 if weight else 0
            total, weight = memory * total + pace, memory * weight + 1
        best = min(best, (errors * (1 if memory == 1 else 1.1), total / weight))
    return best[1], max(np.sqrt((best[0] + ASSUMED_PACE_SPREAD**2 / count) / count), LEAST_NOISE)


def _wander(residuals: Numbers, noise: Numbers, relevance: Numbers, past: Past) -> float:
    """What the first and the second half of a run differ by, beyond their tasks' own noise."""
    order = np.argsort(past.usual_start, kind="stable")
    first = np.zeros(len(order), bool)
    first[order[np.cumsum(relevance[order]) <= relevance.sum() / 2]] = True
    halves = [relevance * half for half in (first, ~first)]
    if not all(half.sum() for half in halves):
        return 0
    contrast = halves[0] / halves[0].sum() - halves[1] / halves[1].sum()
    differences = np.nansum(residuals * contrast, axis=1)
    return float(np.sqrt(max(np.mean(differences**2) - ((noise * contrast) ** 2).sum(), 0)))

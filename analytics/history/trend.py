"""Is it getting slower? A gradual drift, and steps that last."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import exp, expm1, inf, log, sqrt

import numpy as np
from numpy.typing import NDArray

from analytics.history.noise import CLEAR, WINDOW, noise, ordinary, weekday_offsets
from monitor.analysis.summary import Numbers, PastRun

SHORTEST_STRETCH = WINDOW // 2 + 1
FEWEST_POINTS = 2 * SHORTEST_STRETCH
MOST_POINTS_IN_A_DAY = 200
SMALLEST_EXCESS = log(1.25)
SMALLEST_DRIFT = log(1.05)  # over the whole time
DAYS_FOR_A_DRIFT = 16  # in fewer, a weekly rhythm can pass for one
STEP_PENALTY = DRIFT_PENALTY = 12  # in variances; set so that noise passes about once in a hundred
CLEAR_RANKS = 3.2  # standard errors
NO_OVERLAP = 0.85
ENOUGH_OF_AN_ITERATION = 3
DAY = 86400


@dataclass(frozen=True, slots=True)
class Step:
    position: int  # of the first run after it
    change: float  # 0.38 for 38% slower


@dataclass(frozen=True, slots=True)
class Trend:
    percent_a_week: float  # beside the steps; 0 where it is within the noise
    steps: list[Step]
    weekdays: list[float]  # from Monday: 0.5 where it usually takes 50% longer
    line: list[float]  # the seconds that each run would take with no noise and no rhythm
    lately: int  # how many of the latest runs in a row were clearly slower than that
    at_first: int  # and how many of the earliest were clearly off it, for too short a time to make a step


@dataclass(frozen=True, slots=True)
class _Fit:
    cost: float
    slope: float
    cuts: list[int]
    levels: list[float]


def trend(runs: Sequence[PastRun], seconds: Sequence[float], among: int = 1) -> Trend | None:
    """The runs are in order of time. None where there are too few to tell.

    Where it is one `among` many that are looked at, it takes more evidence.
    """
    days = np.array([run.started_at.timestamp() / DAY for run in runs])
    bounds = _points(days)
    if len(bounds) <= FEWEST_POINTS:
        return None
    logs = np.log(np.maximum(seconds, 0.001))
    logs -= _iteration_offsets(runs, logs)
    weekdays = np.array([run.day.weekday() for run in runs])
    values = np.array([np.median(logs[first:end]) for first, end in pairwise(bounds)])
    rhythm = weekday_offsets(values, weekdays[bounds[:-1]])
    days -= days[0]
    values -= rhythm[weekdays[bounds[:-1]]]
    if len(kept := ordinary(values)) < FEWEST_POINTS - 2:
        kept = np.arange(len(values))
    fit = _best_fit(days[bounds[:-1]], values, kept, among)
    flat = logs - rhythm[weekdays] - fit.slope * days
    firsts = [
        _first_run_after(flat, bounds[kept[cut - 1]], bounds[kept[cut] + 1], before, after)
        for cut, (before, after) in zip(fit.cuts, pairwise(fit.levels), strict=True)
    ]
    # A day with a step in it belongs to neither side, so the levels are taken from the runs again.
    stretches = np.split(flat, firsts)
    levels = [float(np.median(stretch)) for stretch in stretches]
    steps = [
        Step(first, expm1(after - before))
        for first, (before, after) in zip(firsts, pairwise(levels), strict=True)
    ]
    level = np.repeat(levels, list(map(len, stretches)))
    off = (flat - level) / max(CLEAR * noise(flat), SMALLEST_EXCESS)
    lately, at_first = (int(np.logical_and.accumulate(it).sum()) for it in (off[::-1] > 1, np.abs(off) > 1))
    line = np.exp(level + fit.slope * days).tolist()
    return Trend(
        100 * (exp(min(7 * fit.slope, 100)) - 1), steps, np.expm1(rhythm).tolist(), line, lately, at_first
    )


def best_cuts(values: Numbers, penalty: float) -> list[int]:
    """Where to cut into level stretches, so that the squared errors and a penalty for each cut are least."""
    sums, squares = (np.concatenate([[0], np.cumsum(it)]) for it in (values, values**2))
    best, previous = np.full(len(sums), inf), np.zeros(len(sums), int)
    best[0] = -penalty
    for end in range(SHORTEST_STRETCH, len(sums)):
        starts = np.arange(end - SHORTEST_STRETCH + 1)
        errors = squares[end] - squares[starts] - (sums[end] - sums[starts]) ** 2 / (end - starts)
        previous[end] = start = np.argmin(best[starts] + errors)
        best[end] = best[start] + errors[start] + penalty
    cuts = [len(values)]
    while cut := int(previous[cuts[-1]]):
        cuts.append(cut)
    return cuts[:0:-1]


def _points(days: Numbers) -> list[int]:
    """Where each point's runs begin, and the end. A day is one point, so one bad day is one outlier."""
    if not len(days) or days[-1] - days[0] < 1:
        return [*range(0, len(days), len(days) // MOST_POINTS_IN_A_DAY + 1), len(days)]
    # Days are cut in the longest pause, or a run that starts around midnight would count twice or not at all.
    times = np.sort(days % 1)
    pauses = np.diff(times, append=times[0] + 1)
    numbers = np.floor(days - times[pauses.argmax()] - pauses.max() / 2)
    return [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(days)]


def _iteration_offsets(runs: Sequence[PastRun], logs: Numbers) -> Numbers:
    """A full load is not a slow delta: each iteration is set against itself."""
    counts = Counter(run.iteration for run in runs)
    numbers = {it: number for number, it in enumerate(counts, 1) if counts[it] >= ENOUGH_OF_AN_ITERATION}
    kinds = np.array([numbers.get(run.iteration, 0) for run in runs])
    medians = np.zeros(len(counts) + 1)
    for kind in np.unique(kinds):
        medians[kind] = np.median(logs[kinds == kind])
    offsets: Numbers = medians[kinds] - medians[np.bincount(kinds).argmax()]
    return offsets


def _best_fit(all_days: Numbers, points: Numbers, kept: NDArray[np.intp], among: int) -> _Fit:
    """Steps can pass for a drift and a drift for steps, so both readings are tried."""
    days, values, doubt = all_days[kept], points[kept], 2 * log(among)
    variance = noise(values) ** 2 * (1 + 8 / len(values))  # few points may make the noise look small
    penalty = STEP_PENALTY + 2 * log(len(values)) + doubt

    def fitted(slope: float | None, caution: float = 1) -> _Fit:
        cuts = _clear_cuts(points - (slope or 0) * all_days, kept, caution * penalty * variance, among)
        slope = 0 if slope is None else _slope(days, values, cuts)
        parts = np.split(values - slope * days, cuts)
        errors = sum(len(part) * part.var() for part in parts) / variance
        cost = errors + len(cuts) * penalty + bool(slope) * (DRIFT_PENALTY + doubt)
        return _Fit(float(cost), slope, cuts, [float(part.mean()) for part in parts])

    fits = [fitted(None)]
    if days[-1] - days[0] < DAYS_FOR_A_DRIFT:
        return fits[0]
    lag = len(days) // 8 + 1
    local_slope = np.median((values[lag:] - values[:-lag]) / (days[lag:] - days[:-lag]))
    for slope in local_slope, _slope(days, values, []):
        for caution in 4, 2, 1:  # the slope and the cuts each depend on the other
            slope = (fit := fitted(slope, caution)).slope
        if abs(fit.slope) * days[-1] >= SMALLEST_DRIFT:
            fits.append(fit)
    return min(fits, key=lambda fit: fit.cost)


def _clear_cuts(points: Numbers, kept: NDArray[np.intp], penalty: float, among: int) -> list[int]:
    """Real durations have long tails, so the medians have to differ clearly too, and so do the ranks."""
    cuts = best_cuts(points[kept], penalty)
    while cuts:
        parts = np.split(points[kept], cuts)
        sizes = np.array(list(map(len, parts)))
        gains = np.diff(list(map(np.median, parts))) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1])
        gains *= [_are_apart(*pair, among) for pair in pairwise(np.split(points, kept[cuts]))]
        if gains.min() >= penalty:
            break
        del cuts[gains.argmin()]
    return cuts


def _are_apart(before: Numbers, after: Numbers, among: int) -> bool:
    """By Mann and Whitney's test, outliers included. Too few points for that must hardly overlap."""
    pairs = len(before) * len(after)
    lead = abs(float(np.sign(after[:, None] - before).sum()))
    return lead >= CLEAR_RANKS * sqrt(pairs * (len(before) + len(after) + 1) / 3) or (
        lead >= NO_OVERLAP * pairs and among == 1
    )


def _slope(days: Numbers, values: Numbers, cuts: list[int]) -> float:
    """The one slope that fits all stretches best, each at a level of its own."""
    centred = np.concatenate([part - part.mean() for part in np.split(days, cuts)])
    return float(centred @ values / (centred @ centred))


def _first_run_after(logs: Numbers, first: int, end: int, before: float, after: float) -> int:
    """Among the runs of the two days around a step, the one with which it came."""
    nearer_after = np.abs(logs[first:end] - before) - np.abs(logs[first:end] - after)
    return first + 1 + int(np.cumsum(nearer_after)[:-1].argmin())

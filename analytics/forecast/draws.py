"""Draws the lengths and delays of the tasks that are left, for each simulated run."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from analytics.forecast.durations import Durations, fit, todays_paces
from analytics.forecast.past import Past
from analytics.forecast.plan import Setup
from monitor.analysis.snapshot import Snapshot, Task
from monitor.analysis.summary import Numbers, column_medians
from monitor.documents.states import SUCCESSES

CANDIDATES = 24  # draws for a running task, of which the first that is long enough counts
MOST_TIMES_LONGER = 30  # than a task has ever taken
LEAST_OVERRUN = 0.05  # of the time that a task has run
NORMAL = np.array([NormalDist().inv_cdf((at + 0.5) / 12) for at in range(12)])  # evenly spread


@dataclass(frozen=True, slots=True)
class Draws:
    """A row for each simulated run, and a last one with typical values."""

    lengths: Numbers
    delays: Numbers
    pace: float  # 1.2 where today's tasks take 20% longer than typical


def draw(run: Snapshot, setup: Setup, past: Past, simulations: int) -> Draws:
    """The same state gives the same draws."""
    model, chance = fit(past), np.random.default_rng(0)
    columns = np.array([past.column[task.name] for task in setup.tasks], np.intp)
    paces = _paces(run, past, model, simulations, chance)
    # Drawn for every task, so that a task keeps its luck while others end, and the estimate moves smoothly.
    shape = simulations, len(past.names)
    picks, jitter = chance.random(shape)[:, columns], chance.standard_normal(shape)[:, columns]
    lengths, delays = _from_history(past, model, columns, paces[:, None], picks, jitter)
    typical_pace = float(np.median(paces))
    typical = np.exp(model.level[columns] + typical_pace)
    for at in setup.plan.running:
        ran = _time_so_far(setup.tasks[at])
        lengths[:, at] = _time_left(past, model, columns[at], paces, ran, typical[at])
        typical[at] = np.median(lengths[:, at])
    delays = np.vstack([delays, np.nan_to_num(column_medians(past.timings["delay"][:, columns]))])
    return Draws(np.vstack([lengths, typical]), _as_they_stand(setup, delays), float(np.exp(typical_pace)))


def replays(setup: Setup, past: Past, count: int) -> tuple[Numbers, Numbers]:
    """The lengths and delays of the latest runs as they were, with no model of pace or noise."""
    columns = np.array([past.column[task.name] for task in setup.tasks], np.intp)
    lengths = (past.work + past.retries)[-count:, columns]
    lengths = np.where(np.isnan(lengths), past.typical[columns], lengths)
    shares = (np.arange(len(lengths)) + 0.5) / len(lengths)
    for at in setup.plan.running:
        ran, column = _time_so_far(setup.tasks[at]), int(columns[at])
        others = _outlasting(
            past, column, ran, past.typical[column], np.random.default_rng(column).permutation(shares)
        )
        lengths[:, at] = np.where(lengths[:, at] > ran, lengths[:, at], others) - ran
    return lengths, _as_they_stand(
        setup, np.nan_to_num(past.timings["delay"][-count:, columns]).astype(float)
    )


def _as_they_stand(setup: Setup, delays: Numbers) -> Numbers:
    if setup.fixed_delays is not None:
        delays[:] = [setup.fixed_delays[task.name] for task in setup.tasks]
    delays[:, [bool(task.attempts) for task in setup.tasks]] = 0
    return delays


def _paces(run: Snapshot, past: Past, model: Durations, count: int, chance: np.random.Generator) -> Numbers:
    """Evenly spread quantiles, so that few simulated runs cover slow days and fast ones."""
    seen = [
        (past.column[name], last.seconds, last.running)
        for name, task in run.tasks.items()
        for last in task.attempts[-1:]
        if (last.running or last.outcome in SUCCESSES) and last.seconds is not None
    ]
    columns, seconds, running = np.array(seen, float).reshape(-1, 3).T
    paces = todays_paces(
        model, columns.astype(np.intp), seconds, running.astype(bool), (np.arange(count) + 0.5) / count
    )
    wander = chance.standard_normal(count)
    return np.asarray(paces + (model.pace_wander * (wander - wander.mean()) if not running.all() else 0))


def _from_history(
    past: Past, model: Durations, columns: NDArray[np.intp], paces: Numbers, picks: Numbers, jitter: Numbers
) -> tuple[Numbers, Numbers]:
    """Each draw is one of the task's past runs, with its retries and its delay, at today's pace."""
    usable = ~np.isnan(model.residuals[:, columns])
    counts = usable.sum(axis=0)
    rows = np.argsort(~usable, axis=0, kind="stable")[
        (picks * counts).astype(np.intp), np.arange(len(columns))
    ]
    # A few runs do not show all that a task can do, so each is blurred, and the fewer, the more.
    blur = jitter * model.noise[columns] * np.sqrt(2 / np.maximum(counts, 2))
    work = np.exp(model.level[columns] + paces + np.nan_to_num(model.residuals[rows, columns]) + blur)
    # A history of instants and minutes has a spread that would give years.
    work = np.minimum(
        work, MOST_TIMES_LONGER * np.fmax.reduce(past.work[:, columns], initial=1).clip(past.typical[columns])
    )
    return work + past.retries[rows, columns], np.nan_to_num(past.timings["delay"][rows, columns]).astype(
        float
    )


def _time_so_far(task: Task) -> float:
    return (task.attempts[-1].seconds or 0) if task.attempts else 0


def _time_left(
    past: Past, model: Durations, column: int, paces: Numbers, ran: float, typical: float
) -> Numbers:
    chance, count = np.random.default_rng(column), len(paces)
    shape = count * CANDIDATES, 1
    repeated = np.repeat(paces, CANDIDATES)[:, None]
    picks = chance.random(shape)
    jitter = chance.standard_normal(shape)
    drawn, _ = _from_history(past, model, np.array([column]), repeated, picks, jitter)
    left = drawn.reshape(count, CANDIDATES) - ran
    overdue = _outlasting(past, column, ran, typical, chance.random(count)) - ran
    first = left[np.arange(count), (left > 0).argmax(axis=1)]
    return np.where(first > 0, first, overdue)


def _outlasting(past: Past, column: int, ran: float, typical: float, shares: Numbers) -> Numbers:
    """Quantiles of the length of a task that has run so long: one of those that it has had before.

    As likely as two of them, it goes on for about as long as it is overdue.
    """
    work = past.work[:, column]
    before = past.longer.get(column) or work[work > ran]
    overdue = ran + max(ran - typical, LEAST_OVERRUN * ran) * np.exp(NORMAL)
    lengths = np.concatenate([np.repeat(before, len(NORMAL) // 2), overdue])
    return np.asarray(np.quantile(lengths, shares, method="inverted_cdf"))

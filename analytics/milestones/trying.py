"""A whole backtest of a scenario, as `tasker backtest` prints it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from django.conf import settings

from analytics.forecast.calibration import REMEMBERED_RUNS
from analytics.forecast.unqueued import simulate_each
from analytics.history.reference import REFERENCE_RUNS
from analytics.milestones.backtest import POINTS, Score, TrackRecord, Trial, runs_to_try, trials_at
from analytics.milestones.warnings import Warnings, nights_of, warnings_of
from monitor.analysis.summary import PastRun
from monitor.store.read import load_run

USUAL_DEADLINE = 0.9  # the share of the tried runs that make it

Tracker = Callable[[list[PastRun], str], Iterable[PastRun]]


@dataclass(frozen=True, slots=True)
class Backtest:
    scores: list[Score]
    deadlines: dict[str, float]  # by milestone, in seconds since a run's start
    warnings: list[Warnings]


def backtest(
    scenario_id: int, most: int, deadline: float | None = None, track: Tracker = lambda runs, _: runs
) -> Backtest:
    """The forecast learns from the runs before those, as it would have."""
    runs = runs_to_try(scenario_id, most + REMEMBERED_RUNS)
    trials = {run.id: _trials(run) for run in track(runs, "Forecasting")}
    finishes = defaultdict(list)
    for trial in (it for run in runs[-most:] for it in trials[run.id] if it.at_percent == 0):
        finishes[trial.milestone].append(trial.real)
    deadlines = {name: deadline or float(np.quantile(its, USUAL_DEADLINE)) for name, its in finishes.items()}
    record, nights = TrackRecord(), []
    for run in runs[:-most]:
        record.add(trials[run.id])
    for run in track(runs[-most:], "Warning"):
        usual, risk = _usual_finishes(record), settings.TASKER_ALERT_RISK
        nights += nights_of(load_run(run.id), trials[run.id], deadlines, record, usual, risk, simulate_each)
        record.add(trials[run.id])
    return Backtest(record.scores(most), deadlines, warnings_of(nights))


def _usual_finishes(record: TrackRecord) -> dict[str, float]:
    """As someone without a forecast would have them: the median of the last runs, of whatever kind."""
    finishes = defaultdict[str, list[float]](list)
    for trial, _ in (pair for judged in record.runs[-REFERENCE_RUNS:] for pair in judged):
        finishes[trial.milestone] += [trial.real] * (trial.at_percent == 0)
    return {name: float(np.median(its)) for name, its in finishes.items() if its}


def _trials(run: PastRun) -> list[Trial]:
    stored = load_run(run.id)
    return [trial for percent in POINTS for trial in trials_at(stored, percent, simulate_each)]

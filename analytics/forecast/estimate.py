"""Simulates the rest of a run many times."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from analytics.forecast.draws import draw, replays
from analytics.forecast.outside import Outside, start_when_ready, waiting_for, without_waiters
from analytics.forecast.past import Past
from analytics.forecast.plan import set_up
from analytics.forecast.simulator import Plan
from analytics.forecast.stretch import stretch
from analytics.forecast.unqueued import simulate_each
from monitor.analysis.prediction import Prediction
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.summary import Numbers
from monitor.analysis.traits import Order

FEWEST_SIMULATIONS, MOST_SIMULATIONS = 24, 200
BUDGET = 100_000  # simulated tasks, which take under half a second

Simulator = Callable[[Plan, Numbers, Numbers], tuple[Numbers, Numbers]]


@dataclass(frozen=True, slots=True)
class Estimate:
    """Seconds since the run's start."""

    finishes: Numbers  # of each simulated run, in order

    @property
    def median(self) -> float:
        return float(np.median(self.finishes))

    @property
    def band(self) -> tuple[float, float]:
        earliest, latest = np.quantile(self.finishes, [0.1, 0.9], method="weibull")
        return float(earliest), float(latest)

    def chance_after(self, deadline: float) -> float:
        shares = (np.arange(len(self.finishes)) + 0.5) / len(self.finishes)
        return 1 - float(np.interp(deadline, self.finishes, shares, left=0, right=1))


@dataclass(frozen=True, slots=True)
class Forecast:
    number: dict[str, int]  # of the tasks that have yet to end and can
    ends: Numbers  # by simulated run and number
    begins: float  # now, or when a run that has yet to start is taken to
    pace: float
    prediction: Prediction
    replayed: Numbers | None = None  # as `ends`, for the latest runs; None where it waits for other runs

    def of(self, names: Iterable[str]) -> Estimate:
        """When the last of these tasks ends."""
        return Estimate(np.sort(self.ends[:, [self.number[name] for name in names]].max(axis=1)))


def forecast(
    scheduling: Scheduling,
    past: Past,
    order: Order,
    simulator: Simulator = simulate_each,
    outside: Outside | None = None,
) -> Forecast | None:
    """None where there is nothing to simulate, or the history lacks most of it."""
    if not len(past.timings):
        return None
    setup, run = set_up(scheduling, past, order), scheduling.run
    plan, names = setup.plan, [task.name for task in setup.tasks]
    if 2 * sum(past.known[past.column[name]] for name in names) < max(len(names), 1):
        return None
    cost = len(names) * (0.75 + len(plan.needs) / 4) + sum(plan.open_parents) / 40
    outside = outside or Outside()
    simulations = int(np.clip(BUDGET / cost, FEWEST_SIMULATIONS, MOST_SIMULATIONS))
    draws = draw(run, setup, without_waiters(past, outside.waiters), simulations)
    waits = outside.holds_anything
    given = waiting_for(outside, setup, draws) if waits else (plan, draws.lengths, draws.delays)
    starts, ends = (times[:, : len(names)] for times in simulator(*given))
    start_when_ready(outside, setup, starts, ends)
    # The error need not be spread evenly over the run, so each simulated run takes more or less of it.
    shares = np.append(np.random.default_rng(1).uniform(0.25, 1.75, len(ends) - 1), 1)[:, None]
    factor = np.clip(1 if waits else stretch(run, past, order), 0.5, 2)
    factors, replayed = factor**shares, None
    if not waits:
        replayed = (
            plan.now + (simulator(plan, *replays(setup, past, simulations // 3))[1] - plan.now) * factor
        )
    starts, ends = (plan.now + (times - plan.now) * factors for times in (starts, ends))

    def spans(starts: Numbers, ends: Numbers) -> dict[str, tuple[float, float]]:
        return dict(
            zip(names, zip(starts.round(6).tolist(), ends.round(6).tolist(), strict=True), strict=True)
        )

    medians = spans(np.median(starts[:-1], axis=0), np.median(ends[:-1], axis=0))
    prediction = Prediction(run.origin, spans(starts[-1], ends[-1]), medians)
    begins = plan.now if outside.begins is None else max(float(np.median(outside.begins)), plan.now)
    number = {name: at for at, name in enumerate(names)}
    return Forecast(number, ends[:-1], begins, draws.pace, prediction, replayed)

"""The guesses at a milestone's finish, from which its estimate is made. Nothing here imports Django."""

import numpy as np

from analytics.forecast.calibration import Calibration, Guesses, Opinion
from analytics.forecast.estimate import Estimate, Forecast
from analytics.milestones.situation import Situation


def opinion_of(it: Situation, forecast: Forecast, targets: list[str]) -> Opinion:
    """`targets` are the milestone's. Those that have yet to end must be in the forecast."""
    ahead = [name for name in targets if name in forecast.number]
    simulated, now = forecast.of(ahead), it.run.duration if it.started else forecast.begins
    usual = it.past.usual_finish([it.past.column[name] for name in targets])
    replayed = (forecast.ends if forecast.replayed is None else forecast.replayed)[
        :, [forecast.number[name] for name in ahead]
    ]
    guesses = Guesses(
        simulated.median,
        max(forecast.prediction.typical[name][1] for name in ahead),
        float(np.median(replayed.max(axis=1))),
        simulated.median if usual is None else max(usual, now) if it.started else now + usual,
        max(it.longest_chains[name] for name in ahead) + now - it.run.duration,
    )
    return Opinion(now, guesses, *simulated.band)


def estimate_of(it: Situation, forecast: Forecast, targets: list[str], calibration: Calibration) -> Estimate:
    """While it waits for other runs, its own past says nothing of when it ends."""
    simulated = forecast.of(name for name in targets if name in forecast.number)
    return (
        simulated
        if forecast.replayed is None
        else calibration.estimate(opinion_of(it, forecast, targets), simulated)
    )

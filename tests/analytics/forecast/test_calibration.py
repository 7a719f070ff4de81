from random import Random
from statistics import fmean

import pytest

from analytics.forecast.calibration import Calibration, Guesses, Opinion


def judged(real, simulated, usual=lambda dice: 1000, half_band=100):
    """The last 300 of 340 runs, each with what was said of it."""
    dice, calibration, found = Random(1), Calibration(), []
    for _ in range(340):
        truth = real(dice)
        middle = simulated(dice, truth)
        guesses = Guesses(middle, middle, middle, usual(dice), middle)
        (verdict,) = calibration.learn(
            [(Opinion(500, guesses, middle - half_band, middle + half_band), truth)]
        )
        found.append((truth, verdict))
    return found[40:]


@pytest.mark.parametrize("half_band", [5, 100, 400])
@pytest.mark.parametrize(
    "noise", [lambda dice: dice.gauss(0, 60), lambda dice: dice.expovariate(1 / 80) - 55]
)
def test_the_band_holds_in_four_runs_of_five_whatever_the_simulator_believes(half_band, noise):
    found = judged(lambda dice: 1000 + noise(dice), lambda *_: 1000, half_band=half_band)
    assert 0.75 <= fmean(it.earliest <= real <= it.latest for real, it in found) <= 0.85


def test_it_leans_on_the_usual_finish_where_that_has_done_better_and_not_elsewhere():
    steady = judged(lambda dice: dice.gauss(1000, 10), lambda dice, _: dice.gauss(1000, 80))
    assert fmean(abs(it.finish - real) for real, it in steady) < 20
    seen_coming = judged(lambda dice: dice.uniform(700, 1500), lambda dice, real: dice.gauss(real, 10))
    assert fmean(abs(it.finish - real) for real, it in seen_coming) < 9

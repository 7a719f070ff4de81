"""Weighs several estimates of a finish, and sizes its band, by how each has done on this scenario before."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from analytics.forecast.draws import NORMAL
from analytics.forecast.estimate import Estimate
from monitor.analysis.summary import Numbers

REMEMBERED_RUNS = 40
TRUST = np.array([1, 1, 1, 0.3, 0.1])  # in each of the guesses, before any evidence
SAME_STAGE = 0.12  # of a run's length: a past trial counts for less the further it was from this point
HOLDS = 0.8
ASSUMED_TRIALS = 4  # that the simulator's own band counts for
CORRECTION = 2  # the band aims this many times as far from 80% as it has lately been, the other way
NARROWEST = 0.001  # of the finish
LEAST_SIDE = 0.02  # of the band, as a share of the simulator's
BAND_OF_NORMAL = 1.2816


class Guesses(NamedTuple):
    """Seconds since the run's start."""

    simulated: float  # the median of the simulated runs
    typical: float  # one run on typical durations at today's pace
    replayed: float  # the median of the latest runs' own durations, from here on
    usual_finish: float
    longest_chain: float


@dataclass(frozen=True, slots=True)
class Opinion:
    """All that is known at one point of a run."""

    now: float
    guesses: Guesses
    earliest: float  # of the simulator's band
    latest: float


@dataclass(frozen=True, slots=True)
class Verdict:
    finish: float
    earliest: float
    latest: float


class Calibration:
    """Learns from a scenario's runs one by one, the oldest first."""

    def __init__(self) -> None:
        self._runs: list[Numbers] = []  # a row for each trial: its opinion, the real finish, and if it held
        self._table = np.empty((0, 10))

    def learn(self, trials: Sequence[tuple[Opinion, float]]) -> list[Verdict]:
        """Takes one run's opinions with its real finish. Gives what would have been said without that."""
        verdicts = [self.verdict(opinion) for opinion, _ in trials]
        rows = [
            [*_row(opinion), real, it.earliest <= real <= it.latest]
            for (opinion, real), it in zip(trials, verdicts, strict=True)
        ]
        self._runs = [*self._runs, np.reshape(rows, (-1, 10))][-REMEMBERED_RUNS:]
        self._table = np.concatenate(self._runs)
        return verdicts

    def verdict(self, opinion: Opinion) -> Verdict:
        table = np.vstack([self._table[:, :8], _row(opinion)])  # today is the last row
        now, guesses, below, above = table[:, 0], table[:, 1:6], table[:, 6], table[:, 7]
        real, held = self._table[:, 8], self._table[:, 9]
        length = np.maximum(np.median(guesses[:, :3], axis=1), 1e-9)
        weights = np.exp(-(((now[:-1] / length[:-1] - now[-1] / length[-1]) / SAME_STAGE) ** 2) / 2) + 1e-9

        def in_half_bands(finishes: Numbers) -> Numbers:
            errors = real - finishes[:-1]
            return errors / np.where(errors > 0, above[:-1], below[:-1])

        # A simple guess knows nothing of today, so it may only pull as far as the simulator is known to err.
        misses = np.append(np.abs(in_half_bands(guesses[:, 0])), 1)
        reach = max(_quantiles(misses, np.append(weights, 1), [HOLDS])[0], 1)
        guesses = np.clip(
            guesses, (guesses[:, 0] - reach * below)[:, None], (guesses[:, 0] + reach * above)[:, None]
        )
        finishes = guesses @ _trust(np.abs(guesses[:-1] - real[:, None]) / length[:-1, None], weights)
        lack = weights @ (HOLDS - held) / (weights.sum() + ASSUMED_TRIALS)
        tail = np.clip((1 - HOLDS - CORRECTION * lack) / 2, 0.02, 0.35)
        early, late = _quantiles(
            np.append(in_half_bands(finishes), NORMAL / BAND_OF_NORMAL),
            np.append(weights, np.full(len(NORMAL), ASSUMED_TRIALS / len(NORMAL))),
            [tail, 1 - tail],
        )
        finish = max(float(finishes[-1]), opinion.now)
        # The pull of a simple guess takes the band no further down than the simulator is known to err.
        lowest = (guesses[-1, 0] - max(reach, -early) * below[-1] - finish) / below[-1]
        earliest = finish + min(max(early, lowest), -LEAST_SIDE) * below[-1]
        if earliest < (edge := min(opinion.earliest, finish)) and (left := edge - opinion.now) > 0:
            # Below the simulator's own band, the time that is left shrinks by a factor, and never to nothing.
            earliest = opinion.now + left * np.exp((earliest - edge) / left)
        latest = finish + max(late, LEAST_SIDE) * above[-1]
        return Verdict(finish, max(float(earliest), opinion.now), float(latest))

    def estimate(self, opinion: Opinion, simulated: Estimate) -> Estimate:
        """The simulated runs, moved and stretched to the verdict. They still give the shape of the tails."""
        verdict, off = self.verdict(opinion), simulated.finishes - opinion.guesses.simulated
        below = opinion.guesses.simulated - opinion.earliest
        above = opinion.latest - opinion.guesses.simulated
        if min(below, above) <= 0:
            off, below, above = NORMAL, *[Estimate(NORMAL).band[1]] * 2
        scale = np.where(
            off > 0, (verdict.latest - verdict.finish) / above, (verdict.finish - verdict.earliest) / below
        )
        return Estimate(np.maximum(verdict.finish + off * scale, opinion.now))


def _row(it: Opinion) -> list[float]:
    middle = it.guesses.simulated
    least = max(NARROWEST * (middle - it.now), 1e-6)
    return [it.now, *it.guesses, max(middle - it.earliest, least), max(it.latest - middle, least)]


def _trust(errors: Numbers, weights: Numbers) -> Numbers:
    """A guess gains by each standard error by which it has beaten the middle one."""
    regrets = errors - np.median(errors, axis=1, keepdims=True)
    standard_error = np.median(np.sqrt(weights @ regrets**2)) + 1e-9
    logs = np.log(TRUST) - weights @ regrets / standard_error
    trust = np.exp(logs - logs.max())
    return np.asarray(trust / trust.sum())


def _quantiles(values: Numbers, weights: Numbers, shares: Sequence[float]) -> Numbers:
    """Such that the next value falls below each with that chance, however few there are."""
    order = np.argsort(values, kind="stable")
    reached, one = np.cumsum(weights[order]), weights @ weights / weights.sum()
    places = (reached - weights[order] / 2 + one / 2) / (reached[-1] + one)
    return np.asarray(np.interp(shares, places, values[order]))

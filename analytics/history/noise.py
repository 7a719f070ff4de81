"""Tells noise, outliers and a weekly rhythm from what lasts. Values are logarithms, so sizes are ratios."""

from math import log, sqrt

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from monitor.analysis.summary import Numbers

WINDOW = 7  # so up to three odd values in a row are outliers, and four are a change
OUTLIER = 3.5  # standard deviations
CLEAR = 3  # standard errors
LEAST_NOISE = 0.01
LEAST_RHYTHM = log(1.1)
ENOUGH_WEEKS = 3


def running_median(values: Numbers) -> Numbers:
    if len(values) <= WINDOW:
        return np.full(len(values), np.median(values))
    return np.pad(np.median(sliding_window_view(values, WINDOW), axis=1), WINDOW // 2, mode="edge")


def noise(values: Numbers) -> float:
    """The standard deviation, from the jumps between neighbours, which a step or a trend hardly moves."""
    jumps = np.abs(np.diff(values))
    small = jumps[jumps <= 5 * np.median(jumps)]
    return max(sqrt(np.mean(small**2) / 2), LEAST_NOISE)


def ordinary(values: Numbers) -> NDArray[np.intp]:
    """The positions of the values that are no outliers."""
    return np.flatnonzero(np.abs(values - running_median(values)) <= OUTLIER * noise(values))


def weekday_offsets(values: Numbers, weekdays: NDArray[np.int64]) -> Numbers:
    """For each weekday from Monday, how far it lies from the usual; 0 unless it clearly does."""
    offsets, counts = np.zeros(7), np.bincount(weekdays, minlength=7)
    if counts.max(initial=0) < ENOUGH_WEEKS:
        return offsets
    residuals = values - running_median(values)
    for weekday in np.flatnonzero(counts >= ENOUGH_WEEKS):
        own = np.sort(residuals[weekdays == weekday])
        # Of two middle values the smaller, or two odd days among four would make a rhythm.
        offsets[weekday] = min(own[(len(own) - 1) // 2], own[len(own) // 2], key=abs)
    error = 1.25 * noise(values - offsets[weekdays]) / np.sqrt(np.maximum(counts, 1))
    return np.where(np.abs(offsets) > np.maximum(LEAST_RHYTHM, CLEAR * error), offsets, 0)

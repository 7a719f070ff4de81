"""Whether one scenario keeps starting just after another ends, more often than the clock explains."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import ceil, comb
from statistics import median
from typing import NamedTuple

LONGEST_LAG, SKEW, NARROWEST = 300, 2, 5  # seconds
FEWEST_RUNS, LEAST_SHARE = 8, 0.85
# Thousands of pairs may be tried, so a coincidence has to be this unlikely.
SIGNIFICANCE = 1e-6
PERIODS = (300, 900, 3600, 86_400)  # seconds; cron schedules repeat by these
NEIGHBOURS = 7  # a week of daily runs


class Following(NamedTuple):
    hits: int
    runs: int
    within: float  # seconds


def following(ends: Sequence[float], starts: Sequence[float]) -> Following | None:
    """Of the upstream's ends and the downstream's starts, in seconds and in order."""
    if len(starts) < FEWEST_RUNS:
        return None
    # Each end accounts for one start at most.
    first_after = {bisect_right(ends, it + SKEW): it for it in reversed(starts)}
    lags = sorted(lag for it in first_after.values() if (lag := _lag(ends, it)) <= LONGEST_LAG)
    if len(lags) < (needed := ceil(LEAST_SHARE * len(starts))):
        return None
    hits = [it for it in lags if it <= max(2 * lags[needed - 1], NARROWEST)]
    window = max(hits[-1], NARROWEST)
    chance = max(_hit_rate(ends, it, window) for it in _starts_by_the_clock(starts, window))
    if _at_least(len(hits), len(starts), chance) > SIGNIFICANCE:
        return None
    return Following(len(hits), len(starts), max(ceil(hits[-1]), 1))


def _lag(ends: Sequence[float], start: float) -> float:
    before = bisect_right(ends, start + SKEW)
    return start - ends[before - 1] if before else float("inf")


def _starts_by_the_clock(starts: Sequence[float], window: float) -> Iterator[list[float]]:
    """Where each run would have started if it kept to the clock as an earlier one did.

    With fixed schedules, or an upstream that is always ending, these follow an end as the real ones do.
    """
    usual_gap = max(median(b - a for a, b in pairwise(starts)), 1)
    for period in (usual_gap, *(it for it in PERIODS if it >= 4 * window)):
        for back in range(1, min(NEIGHBOURS, len(starts) // 2) + 1):
            pairs = zip(starts, starts[back:], strict=False)
            moved = [a + turns * period for a, b in pairs if (turns := round((b - a) / period))]
            if len(moved) >= len(starts) // 2:
                yield moved
    yield [it + usual_gap / 2 for it in starts]


def _hit_rate(ends: Sequence[float], starts: Sequence[float], window: float) -> float:
    """Never nought, since a few tries cannot show that."""
    return (sum(_lag(ends, it) <= window for it in starts) + 1) / (len(starts) + 2)


def _at_least(hits: int, tries: int, chance: float) -> float:
    return sum(comb(tries, it) * chance**it * (1 - chance) ** (tries - it) for it in range(hits, tries + 1))

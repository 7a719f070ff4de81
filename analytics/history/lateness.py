"""Slower, or started late? A task's finish against the reference, split into causes that add up."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan
from statistics import median
from typing import Any, Literal, NamedTuple

import numpy as np

from analytics.history.reference import ENOUGH_RUNS
from monitor.analysis.summary import Numbers, Records, column_medians
from monitor.lib.wording import duration

Cause = Literal["run_started_later", "ready_later", "waited_longer", "retried", "worked_longer"]
Verdict = Literal["slower", "started_late", "retried", "as_usual", "early"]

LEAST_SECONDS = 1
LEAST_SHARE_OF_WORK, LEAST_SHARE_OF_FINISH = 0.1, 0.03
SPREADS = 2.5
DEVIATION = 1.48  # a standard one, in median absolute ones

CAUSES: dict[Cause, tuple[Verdict, str]] = {
    "run_started_later": ("started_late", "its run started {} later"),
    "ready_later": ("started_late", "it became ready {} later"),
    "waited_longer": ("started_late", "once it was ready, it waited {} longer"),
    "retried": ("retried", "it lost {} more to earlier attempts"),
    "worked_longer": ("slower", "it worked {} longer"),
}


class Parts(NamedTuple):
    """The way from a run's planned start to one task's finish."""

    run_start: float
    ready: float
    wait: float
    retry: float
    work: float


@dataclass(frozen=True, slots=True)
class Lateness:
    verdict: Verdict
    seconds: float
    causes: dict[Cause, float]
    text: str  # the largest cause, if it was slower or late


def parts_of(timing: np.void, run_start: float) -> Parts | None:
    """None for a task that has no times. With unknown dependencies, it counts as ready when it started."""
    ready, start, end, work = (round(float(timing[name]), 3) for name in ("ready", "start", "end", "work"))
    if isnan(start):
        return None
    ready, work = start if isnan(ready) else ready, 0 if isnan(work) else work
    retry = end - start - work
    # What is left of a single attempt is the rounding of the stored times.
    return Parts(run_start, ready, start - ready, retry if retry > 0.002 + end * 1e-6 else 0, work)


def lateness(this: Parts, reference: Sequence[Parts], running: bool) -> Lateness:
    columns = list(zip(*reference, strict=True))
    usual = Parts(*map(median, columns))
    more = [mine - theirs for mine, theirs in zip(this, usual, strict=True)]
    if running:
        more[-1] = max(more[-1], 0)  # it has yet to show that it is quicker
    causes = dict(zip(CAUSES, more, strict=True))
    late, finishes = sum(more), [sum(parts) for parts in reference]
    noise = max(SPREADS * _spread(finishes), LEAST_SHARE_OF_FINISH * sum(usual[1:]), LEAST_SECONDS)
    slow = causes["worked_longer"] > work_noise(usual.work, _spread(columns[-1]))
    if late > noise or slow:
        largest = max(causes, key=causes.__getitem__) if late > noise else "worked_longer"
        verdict, cause = CAUSES[largest]
        text = f"{cause.format(duration(causes[largest]))} than usual"
    elif late < -noise and not running:
        verdict, text = "early", ""
    else:
        verdict, text = "as_usual", ""
    return Lateness(verdict, late, causes, text)


def work_noise(usual: Any, spread: Any) -> Any:
    """How much longer than usual a task may take and not be called slower. Of one task, or of arrays."""
    return np.maximum(np.maximum(SPREADS * spread, LEAST_SHARE_OF_WORK * usual), LEAST_SECONDS)


def usual_lengths(timings: Records) -> tuple[Numbers, Numbers]:
    """Of each task of aligned timings: its usual time with retries, and its noise. NaN with too few runs."""
    lengths = np.where(timings["succeeded"], timings["end"] - timings["start"], np.nan)
    usual = np.where((~np.isnan(lengths)).sum(axis=0) >= ENOUGH_RUNS, column_medians(lengths), np.nan)
    return usual, work_noise(usual, DEVIATION * column_medians(np.abs(lengths - usual)))


def _spread(values: Sequence[float]) -> float:
    middle = median(values)
    return DEVIATION * median(abs(value - middle) for value in values)

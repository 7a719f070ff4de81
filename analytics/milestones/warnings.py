"""What on-call asks of a forecast: how many misses it warned of, how early, and how often for nothing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import inf
from statistics import median
from typing import NamedTuple

from analytics.forecast.estimate import Simulator
from analytics.milestones.backtest import TrackRecord, Trial, lying_ahead
from analytics.milestones.loading import load_situation
from analytics.milestones.opinions import estimate_of
from analytics.milestones.upstream import forecast_of
from monitor.store.read import StoredRun

# Shares of the time to the deadline. A live card is worked out far more often, so it warns a little sooner.
CHECKS = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.98)
FORECAST, LATE, PLAIN = "forecast: at risk", "forecast: late", "longer than usual"


class Night(NamedTuple):
    milestone: str
    missed: bool
    notice: dict[str, float]  # the seconds before the deadline at which each rule first warned


@dataclass(frozen=True, slots=True)
class Warnings:
    milestone: str
    rule: str
    runs: int
    misses: int
    warned: int  # of the misses
    notice: float  # the median over all misses, of which one without a warning had none
    false: int


def nights_of(
    stored: StoredRun,
    trials: Iterable[Trial],
    deadlines: Mapping[str, float],
    record: TrackRecord,
    usual_finishes: Mapping[str, float],
    risk: float,
    simulator: Simulator,
) -> list[Night]:
    """`deadlines` are seconds since the run's start. `record` must not hold this run yet."""
    whole, nights = stored.snapshot(), []
    for first in (it for it in trials if it.at_percent == 0 and it.milestone in deadlines):
        deadline, usual = deadlines[first.milestone], usual_finishes.get(first.milestone, inf)
        notice = {PLAIN: deadline - usual} if usual < min(first.real, deadline) else {}
        for moment in (share * deadline for share in CHECKS if share * deadline < first.real):
            it = load_situation(stored, whole.moment(moment))
            found = forecast_of(it, simulator)[0]
            targets = {name: targets for name, targets, _ in (lying_ahead(it, found, whole) if found else ())}
            if found and first.milestone in targets:
                estimate = estimate_of(
                    it, found, targets[first.milestone], record.calibration(first.milestone)
                )
                if estimate.chance_after(deadline) >= risk:
                    notice.setdefault(FORECAST, deadline - moment)
                if estimate.median > deadline:
                    notice[LATE] = deadline - moment
                    break
        nights.append(Night(first.milestone, first.real > deadline, notice))
    return nights


def warnings_of(nights: Iterable[Night]) -> list[Warnings]:
    groups = defaultdict(list)
    for night in nights:
        groups[night.milestone].append(night)
    return [
        Warnings(
            milestone,
            rule,
            runs=len(its),
            misses=len(missed),
            warned=sum(rule in it.notice for it in missed),
            notice=median([it.notice.get(rule, 0) for it in missed] or [0]),
            false=sum(rule in it.notice for it in its if not it.missed),
        )
        for milestone, its in sorted(groups.items())
        for missed in [[it for it in its if it.missed]]
        for rule in (FORECAST, LATE, PLAIN)
    ]

"""How many tasks ran and waited, of one run or of many, as it is drawn."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from analytics.explaining.findings import BLIP_SHARE
from monitor.analysis.limits import WHOLE, Part, running_curve
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import Span
from monitor.analysis.spans import Curve, joined
from monitor.analysis.summary import SPAN, Summary

CURVE_POINTS = 2000
UNLIMITED = 1e12  # more than any sum of limits, so that one run without a limit shows in the sum


@dataclass(frozen=True, slots=True)
class Points:
    """Each value holds from its time until the next."""

    x: list[float]
    y: Sequence[float | None]


@dataclass(frozen=True, slots=True)
class LimitLine:
    lever: str
    value: float
    inferred: bool
    used: Points | None  # of a load


@dataclass(frozen=True, slots=True)
class Curves:
    running: Points
    waiting: Points
    limits: list[LimitLine] = field(default_factory=list)
    capacity: Points | None = None  # the sum of the limits of the runs that were running


@dataclass(frozen=True, slots=True)
class Band:
    title: str
    span: Span


class PlacedRun(NamedTuple):
    start: float
    end: float
    summary: Summary


def title_of(part: Part) -> str:
    return "Whole run" if part == WHOLE else f"{part[0].capitalize()} {part[1]}"


def curves_of_run(scheduling: Scheduling, part: Part, window: Span) -> Curves:
    return Curves(
        _points(scheduling.running if part == WHOLE else running_curve(scheduling.members[part]), window),
        _points(scheduling.waiting(part), window),
        [
            LimitLine(
                it.lever, it.value, it.inferred, _points(it.in_use, window) if it.lever == "load" else None
            )
            for it in scheduling.limits
            if it.part == part
        ],
    )


def curves_across(runs: list[PlacedRun], part: Part, window: Span) -> Curves:
    column = 0 if part[0] == "group" else 1
    chosen = [[part == WHOLE or place[column] == part[1] for place in run.summary.places] for run in runs]
    counts = [len(run.summary.spans) for run in runs]
    spans = np.frombuffer(b"".join(run.summary.spans.data for run in runs), SPAN)
    first_place = np.repeat(np.cumsum([0, *map(len, chosen)])[:-1], counts)
    in_part = np.array([it for places in chosen for it in places], bool)[first_place + spans["place"]]
    origins = np.repeat([run.start for run in runs], counts)

    def curve(waiting: bool) -> Points:
        kept = in_part & (spans["waiting"] == waiting)
        starts, ends = (origins[kept] + spans[name][kept] for name in ("start", "end"))
        return _points(Curve.of_arrays(starts, ends), window)

    limits = [
        (run.start, run.end, _limit(run.summary, part))
        for run, its in zip(runs, chosen, strict=True)
        if any(its)
    ]
    summed = _points(Curve.of(limits), window)
    capacity = [value if value and value < UNLIMITED else None for value in summed.y]
    return Curves(curve(False), curve(True), capacity=Points(summed.x, capacity) if any(capacity) else None)


def parts_of(summaries: Iterable[Summary]) -> list[Part]:
    places = {(group, connection) for summary in summaries for group, connection in summary.places}
    groups: set[Part] = {("group", group) for group, _ in places if group}
    return sorted(groups | {("connection", connection) for _, connection in places if connection})


def bands(named: Iterable[tuple[str, list[Span]]], length: float, shift: float = 0) -> list[Band]:
    """The stretches that are shaded on the curve. Of each finding's, the widest carries its name."""
    found = []
    for title, exact in named:
        spans = joined(exact, gap=BLIP_SHARE * length)
        widest = max(spans, key=lambda span: span[1] - span[0])
        found += [Band(title if it == widest else "", (it[0] + shift, it[1] + shift)) for it in spans]
    return found


def _limit(summary: Summary, part: Part) -> float:
    return next((value for scope, name, value in summary.limits if (scope, name) == part), UNLIMITED)


def _points(curve: Curve, window: Span) -> Points:
    thinned = curve.within(*window).thinned(CURVE_POINTS)
    return Points(np.round(thinned.times, 4).tolist(), thinned.values)

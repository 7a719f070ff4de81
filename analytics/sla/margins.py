"""One milestone's finish times against its deadline, and whether its margin is shrinking."""

from dataclasses import dataclass
from datetime import date
from math import sqrt

import numpy as np
from django.db.models import QuerySet

from analytics.models import Delivery
from analytics.sla.period import Period
from monitor.lib.wording import duration

FEWEST_DAYS, MOST_DAYS = 8, 400  # for a trend
CLEAR = 2  # standard deviations of Kendall's sum
STEPS = (1, 5, 15, 60, 300, 900, 1800, 3600, 7200, 4 * 3600, 12 * 3600, 86400, 7 * 86400, 365 * 86400)
OUTLIER = 4  # times the usual spread; a point further out is drawn at the edge


@dataclass(frozen=True, slots=True)
class Point:
    """Positions are in percent, from the top left."""

    delivery: Delivery
    x: float
    y: float
    is_off_the_scale: bool


@dataclass(frozen=True, slots=True)
class Margins:
    points: list[Point]  # the worst delivery of each day
    deadline_y: float
    rows: list[tuple[float, str]]
    columns: list[tuple[float, date]]
    trend: tuple[float, float, float, float] | None
    text: str
    has_several_a_day: bool

    @property
    def has_unreached(self) -> bool:
        return any(it.delivery.reached_at is None for it in self.points)

    @property
    def has_outliers(self) -> bool:
        return any(it.is_off_the_scale and it.delivery.reached_at for it in self.points)


def margins(deliveries: QuerySet[Delivery], period: Period) -> Margins | None:
    ended = deliveries.exclude(ended_at=None)
    worst: dict[date, tuple[float, int]] = {}
    rows = list(ended.values_list("date", "deadline", "reached_at", "id"))
    for day, deadline, reached_at, id in rows:
        margin = (deadline - reached_at).total_seconds() if reached_at else -np.inf
        worst[day] = min(worst.get(day, (np.inf, 0)), (margin, id))
    if not worst:
        return None
    timed = np.array(
        [((day - period.first).days, it) for day, (it, _) in sorted(worst.items()) if it > -np.inf]
    ).reshape(-1, 2)
    low, high = _scale(timed[:, 1])

    def x(day: float) -> float:
        return round(100 * (day + 0.5) / period.days, 2)

    def y(margin: float) -> float:
        return round(100 * float(np.clip((margin - low) / (high - low), 0, 1)), 2)

    step = next(it for it in STEPS if (high - low) / it <= 6)
    marks = range(int(np.ceil(low / step)) * step, int(high) + 1, step)
    shown = ended.in_bulk([id for _, id in worst.values()])
    line = _trend(timed[-MOST_DAYS:])
    ends = timed[-MOST_DAYS:][[0, -1], 0].tolist() if line else []
    return Margins(
        [
            Point(shown[id], x((day - period.first).days), y(it), not low <= it <= high)
            for day, (it, id) in sorted(worst.items())
            if id in shown
        ],
        y(0),
        [
            (y(it), f"{duration(abs(it))} {'early' if it > 0 else 'late'}" if it else "Deadline")
            for it in marks
        ],
        [
            (x(it), date.fromordinal(period.first.toordinal() + it))
            for it in range(0, period.days, -(-period.days // 6))
        ],
        line and (x(ends[0]), y(line[0] * ends[0] + line[1]), x(ends[1]), y(line[0] * ends[1] + line[1])),
        _text(timed, line),
        len(rows) > len(worst),
    )


def _scale(values: np.ndarray) -> tuple[float, float]:
    """It holds the deadline, and all but the days that would flatten the rest."""
    first, third = np.percentile([*values, 0], [25, 75])
    reach = OUTLIER * max(third - first, abs(first), abs(third) / 4, 1)
    low, high = max(values.min(initial=0), first - reach), min(values.max(initial=0), third + reach)
    room = 0.15 * max(high - low, 4)
    return float(min(low, 0) - room), float(max(high, 0) + room / 2)


def _trend(timed: np.ndarray) -> tuple[float, float] | None:
    """Theil and Sen's line, in seconds a day, if the margin moves more steadily than chance would have it."""
    if (n := len(timed)) < FEWEST_DAYS:
        return None
    earlier, later = np.triu_indices(n, 1)
    days, change = (timed[later] - timed[earlier]).T
    if abs(np.sign(change).sum()) < CLEAR * sqrt(n * (n - 1) * (2 * n + 5) / 18):
        return None
    slope = float(np.median(change / days))
    return (slope, float(np.median(timed[:, 1] - slope * timed[:, 0]))) if slope else None


def _text(timed: np.ndarray, line: tuple[float, float] | None) -> str:
    if not len(timed):
        return "It was never reached in this period."
    usual = float(np.median(timed[:, 1]))
    text = f"It is usually reached {duration(abs(usual))} {'after' if usual < 0 else 'before'} its deadline."
    if line:
        way = "growing" if line[0] > 0 else "shrinking"
        return f"{text} The margin is {way} by {duration(abs(7 * line[0]))} a week."
    return f"{text} The margin shows no clear trend." if len(timed) >= FEWEST_DAYS else text

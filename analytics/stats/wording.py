"""How a trend reads."""

import datetime as dt
from calendar import day_name, month_name
from collections.abc import Sequence
from statistics import median

from analytics.history.trend import FEWEST_POINTS, Step, Trend
from monitor.analysis.summary import PastRun
from monitor.wording import count, duration, listing, plain

NOTABLE = 0.1


def day(date: dt.date) -> str:
    year = "" if abs(date - dt.datetime.now(dt.UTC).date()).days < 300 else f" {date.year}"
    return f"{date.day} {month_name[date.month]}{year}"


def signed(percent: float) -> str:
    return f"{percent:+.{0 if abs(percent) >= 9.95 else 1}f}%".replace("-", "−")


def new_version(runs: Sequence[PastRun], position: int) -> str | None:
    return runs[position].version if runs[position].version != runs[position - 1].version else None


def step_text(runs: Sequence[PastRun], step: Step) -> str:
    version = new_version(runs, step.position)
    return f"{signed(100 * step.change)} since {day(runs[step.position].day)}" + (
        f", with version {version}" if version else ""
    )


def drift_text(found: Trend) -> str:
    return f"{signed(found.percent_a_week)} a week"


def verdict_text(runs: Sequence[PastRun], found: Trend | None, seconds: Sequence[float]) -> str:
    if found is None:
        return (
            f"There is too little history to tell a change from noise: {count(len(runs), 'finished run')}."
            f" It takes {FEWEST_POINTS} within a day, or on {FEWEST_POINTS} different days."
        )
    if not found.steps and not found.percent_a_week:
        return f"Steady: it usually takes {duration(median(seconds))}, with no change beyond the noise."
    clauses = [step_text(runs, step) for step in found.steps[-1:]]
    if found.percent_a_week:
        clauses.append(drift_text(found) + (" besides" if clauses else ""))
    overall = found.line[-1] / found.line[0] - 1
    if abs(overall) < NOTABLE and len(found.steps) > 1:
        opening = "Back where it was"
    elif found.steps:
        opening = "Slower" if found.steps[-1].change > 0 else "Faster"
    else:
        opening = "Getting slower" if overall > 0 else "Getting faster"
    return f"{opening}: {', and '.join(clauses)}. It now takes about {duration(found.line[-1])}."


def rhythm_text(found: Trend | None) -> str | None:
    odd = [
        f"{day_name[at]}s ({signed(100 * it)})" for at, it in enumerate(found.weekdays if found else ()) if it
    ]
    return (
        f"It has a weekly rhythm, which is not counted as a change: {plain(listing(odd, 7))}."
        if odd
        else None
    )

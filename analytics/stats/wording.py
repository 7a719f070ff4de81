"""How a trend reads."""

import datetime as dt
from calendar import day_name, month_name
from collections.abc import Collection, Sequence
from itertools import takewhile
from statistics import median
from typing import NamedTuple

from analytics.history.reference import ENOUGH_RUNS
from analytics.history.trend import FEWEST_POINTS, Step, Trend
from monitor.analysis.summary import PastRun
from monitor.lib.wording import count, duration, listing, plain

NOTABLE, MOST_TIMES = 0.1, 100


class ShortTrend(NamedTuple):
    usual_seconds: float | None
    trend: str
    change: float | None


def day(date: dt.date) -> str:
    year = "" if abs(date - dt.datetime.now(dt.UTC).date()).days < 300 else f" {date.year}"
    return f"{date.day} {month_name[date.month]}{year}"


def signed_percent(percent: float) -> str:
    if percent > 100 * MOST_TIMES:  # from next to nothing
        return f"over {MOST_TIMES} times as long"
    return f"{percent:+.{0 if abs(percent) >= 9.95 else 1}f}%".replace("-", "−")


def new_version(runs: Sequence[PastRun], position: int) -> str | None:
    return runs[position].version if runs[position].version != runs[position - 1].version else None


def step_text(runs: Sequence[PastRun], step: Step) -> str:
    version = new_version(runs, step.position)
    return f"{signed_percent(100 * step.change)} since {day(runs[step.position].day)}" + (
        f", with version {version}" if version else ""
    )


def drift_text(found: Trend) -> str:
    return f"{signed_percent(found.percent_a_week)} a week"


def short_trend(runs: Sequence[PastRun], found: Trend | None, seconds: Sequence[float]) -> ShortTrend:
    """The gist of `verdict_text`."""
    if found is None:
        return ShortTrend(median(seconds) if len(runs) >= ENOUGH_RUNS else None, "", None)
    usual = found.line[-1]
    if found.lately:
        change = median(seconds[-found.lately :]) / usual - 1
        return ShortTrend(usual, f"{signed_percent(100 * change)} lately", change)
    if found.steps:
        since = runs[(step := found.steps[-1]).position].day
        if _is_back(found):
            return ShortTrend(usual, "Back where it was", 0)
        return ShortTrend(
            usual, f"{signed_percent(100 * step.change)} since {since.day} {since:%b}", step.change
        )
    if found.percent_a_week:
        return ShortTrend(usual, drift_text(found), usual / found.line[0] - 1)
    if FEWEST_POINTS <= found.at_first < len(runs):
        return ShortTrend(median(seconds[found.at_first :]), "", None)
    return ShortTrend(median(seconds), "Steady", 0)


def _is_back(found: Trend) -> bool:
    return abs(found.line[-1] / found.line[0] - 1) < min(NOTABLE, -found.steps[-1].change / 3)


def verdict_text(runs: Sequence[PastRun], found: Trend | None, seconds: Sequence[float]) -> str:
    if found is None:
        return (
            f"There is too little history to tell a change from noise: {count(len(runs), 'finished run')}"
            f" on {count(len({it.started_at.date() for it in runs}), 'day')}."
            f" It takes runs on {FEWEST_POINTS} different days, or {FEWEST_POINTS} all within one."
        )
    clauses = [step_text(runs, step) for step in found.steps[-1:]]
    if found.percent_a_week:
        clauses.append(drift_text(found) + (" besides" if clauses else ""))
    if found.lately:
        which = "the latest run took" if found.lately == 1 else f"the last {found.lately:,} runs took about"
        took, usual = duration(median(seconds[-found.lately :])), duration(found.line[-1])
        lately = f"{which} {took}, against a usual {usual}"
        earlier = f" Before that: {', and '.join(clauses)}." if clauses else ""
        return f"Slower lately: {lately}. It is too soon to call that a lasting change.{earlier}"
    if not clauses and FEWEST_POINTS <= found.at_first < len(runs):
        first, now = duration(median(seconds[: found.at_first])), duration(median(seconds[found.at_first :]))
        return (
            f"It has taken about {now} since {day(runs[found.at_first].day)}. The {found.at_first:,} runs"
            f" before that took {first}, but over too few days to be sure of a step."
        )
    if not clauses:
        return f"Steady: it usually takes {duration(median(seconds))}, with no change beyond the noise."
    if not found.steps:
        opening = "Getting slower" if found.percent_a_week > 0 else "Getting faster"
    elif found.steps[-1].change > 0:
        opening = "Slower"
    else:
        opening = "Back where it was" if _is_back(found) else "Faster"
    return f"{opening}: {', and '.join(clauses)}. It now takes about {duration(found.line[-1])}."


def other_job_text(runs: Collection[PastRun]) -> str:
    if not runs:
        return ""
    took = duration(median(it.duration for it in runs))
    return f" That leaves out {count(len(runs), 'run')} that had mostly other tasks, and took about {took}."


def backfills_text(runs: Sequence[PastRun]) -> str:
    number = sum(it.run_type == "backfill" for it in runs)
    return f" It does not count {count(number, 'backfill run')}." if number else ""


def slower_task_text(name: str, percent: str, since: dt.date, more: int) -> str:
    others = f", and so {'has' if more == 1 else 'have'} {count(more, 'other')}" if more else ""
    return f" Within it, the task {name} has become slower ({percent} since {day(since)}){others}."


def failures_text(runs: Sequence[PastRun]) -> str:
    """What the trend of the finished runs would hide."""
    streak = len(list(takewhile(lambda run: run.state == "error", reversed(runs))))
    return f"The {'latest run' if streak == 1 else f'last {streak:,} runs'} failed. " if streak else ""


def rhythm_text(found: Trend | None) -> str | None:
    odd = [
        f"{day_name[at]}s ({signed_percent(100 * it)})"
        for at, it in enumerate(found.weekdays if found else ())
        if it
    ]
    return (
        f"It has a weekly rhythm, which is not counted as a change: {plain(listing(odd, 7))}."
        if odd
        else None
    )

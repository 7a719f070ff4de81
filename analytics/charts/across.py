"""Loads what ran in a stretch of time, in any of a team's scenarios."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate
from typing import NamedTuple

from django.db.models import Q
from django.utils import timezone

from analytics.charts.curves import PlacedRun
from analytics.explaining.explanation import Explanation
from monitor.analysis.summary import Summary
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.lib.cache import cached
from monitor.lib.postgres import fetch_rows
from monitor.models import Run
from monitor.store.history import activity_of, summary_so_far
from monitor.store.read import load_runs
from monitor.store.teams import Team

LONGEST_STRETCH = timedelta(days=31)
MOST_RUNS, MOST_ATTEMPTS = 5000, 300_000
LONG_RUN = timedelta(days=2)


class Listed(NamedTuple):
    id: int
    scenario: str
    key: str
    state: str
    started_at: datetime
    finished_at: datetime | None
    heard_at: datetime
    stale_at: datetime | None
    try_count: int

    @property
    def until(self) -> datetime:
        now = timezone.now()
        return self.finished_at or (self.heard_at if self.stale_at and self.stale_at <= now else now)


@dataclass(frozen=True, slots=True)
class Across:
    runs: list[Listed]
    placed: list[PlacedRun]  # in seconds since the stretch's start
    complete: bool  # if not, the earliest runs are left out


def load_across(start: datetime, end: datetime, explained: list[Explanation], team: Team) -> Across:
    """`explained` are runs that have been loaded already."""
    found = _overlapping(start, end, team)
    attempts = accumulate((run.try_count for run in found), initial=0)
    runs = [run for run, before in zip(found[:MOST_RUNS], attempts, strict=False) if before < MOST_ATTEMPTS]
    summaries = activity_of([run.id for run in runs if run.finished_at])
    summaries |= {it.stored.row.id: it.summary for it in explained if it.run.active}
    summaries |= _summaries_so_far([run for run in runs if not run.finished_at and run.id not in summaries])
    complete, runs = len(runs) == len(found), [run for run in reversed(runs) if run.id in summaries]
    placed = [
        PlacedRun(
            (run.started_at - start).total_seconds(), (run.until - start).total_seconds(), summaries[run.id]
        )
        for run in runs
    ]
    return Across(runs, placed, complete)


def _overlapping(start: datetime, end: datetime, team: Team) -> list[Listed]:
    """Three ways to overlap, each with an index of its own, so that neither past nor future is read."""
    ended = Q(finished_at__range=(start, end + LONG_RUN))
    long = Q(duration__gt=LONG_RUN.total_seconds(), finished_at__gte=start)
    going = Q(state__in=ACTIVE_RUN_STATES) & (Q(heard_at__gte=start) | ~Q(stale_at__lte=timezone.now()))
    runs = Run.objects.filter(ended | long | going, team.having(), started_at__lte=end).order_by(
        "-started_at", "-id"
    )
    columns = ["scenario__name" if name == "scenario" else name for name in Listed._fields]
    return fetch_rows(Listed, runs.values_list(*columns)[: MOST_RUNS + 1])


def _summaries_so_far(runs: list[Listed]) -> dict[int, Summary]:
    """The chart ends a little before the present, so these need not be of the last moment."""
    ids = [run.id for run in runs]
    return cached(
        ("summaries so far", *ids),
        lambda: {it.row.id: summary_so_far(it) for it in load_runs(ids)},
        seconds=1,
        size=len,
    )

"""Is a scenario getting slower, and why?"""

import datetime as dt
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import copysign
from statistics import median
from typing import Literal

import numpy as np

from analytics.history.reference import ENOUGH_RUNS
from analytics.history.slowdown import account_for
from analytics.history.trend import FEWEST_POINTS, Trend, trend
from analytics.stats.window import runs_of
from analytics.stats.wording import (
    drift_text,
    failures_text,
    new_version,
    rhythm_text,
    step_text,
    verdict_text,
)
from monitor.analysis.summary import PastRun, aligned
from monitor.models import Scenario, Task
from monitor.store.history import timings_of

Remark = Literal["repeated_work", "waited"]

EXTRA_TRIES_SHARE, FEWEST_EXTRA_TRIES = 0.15, 2
IDLE_SHARE = 0.25
RUNS_COMPARED = 10
MOST_ACCOUNTED = 3
MOST_KINDS, NO_ITERATION = 6, "(none)"


@dataclass(frozen=True, slots=True)
class RunFigures:
    id: int
    key: str
    date: dt.date | None
    iteration: str | None
    version: str | None
    state: str
    started_at: dt.datetime
    task_count: int
    try_count: int
    processing_time: float
    busy_time: float
    duration: float
    remarks: list[Remark]

    @property
    def idle_percent(self) -> float:
        return 100 * (1 - self.busy_time / self.duration) if self.duration else 0


@dataclass(frozen=True, slots=True)
class ChangedTask:
    id: int  # in a run on one side of the change
    name: str
    short_name: str
    before: float | None
    after: float | None
    critical_percent: float


@dataclass(frozen=True, slots=True)
class Change:
    kind: Literal["step", "drift"]
    percent: float  # of a drift, in a week
    run_id: int  # the first run after a step, or of a drift
    since: dt.date
    version: str | None  # if it came with a new one
    before: float
    after: float
    text: str
    tasks: list[ChangedTask] = field(default_factory=list)
    more_tasks: int = 0
    more_waiting: float = 0  # seconds on the critical path
    all_tasks_percent: float = 0


@dataclass(frozen=True, slots=True)
class ScenarioStats:
    namespace: str
    scenario: str
    days: int
    verdict: str
    rhythm: str | None
    percent_a_week: float | None  # null where there are too few runs to tell
    changes: list[Change]  # the latest first
    runs: list[RunFigures]  # the oldest first
    trend_line: dict[int, float]  # by run id
    other_iterations: dict[str, str]  # their verdicts, where the rest is of the one that takes the most time


def scenario_stats(scenario: Scenario, days: int, iteration: str = "") -> ScenarioStats:
    runs = runs_of(scenario, days, iteration)
    (name, finished), *others = _kinds([run for run in runs if run.state == "finished"])
    verdict, found = _judged(finished)
    if failures := failures_text(runs):
        which = f", in iteration {name}" if others else ""
        verdict = f"{failures}Of those that finished{which}: {_continued(verdict)}"
    elif others:
        verdict = f"Iteration {name}: {_continued(verdict)}"
    return ScenarioStats(
        namespace=scenario.namespace,
        scenario=scenario.name,
        days=days,
        verdict=verdict,
        rhythm=rhythm_text(found),
        percent_a_week=round(found.percent_a_week, 2) if found else None,
        changes=_changes(finished, found) if found else [],
        runs=list(map(_figures, runs)),
        trend_line={run.id: seconds for run, seconds in zip(finished, found.line, strict=True)}
        if found
        else {},
        other_iterations={name: _judged(its)[0] for name, its in others},
    )


def _kinds(runs: list[PastRun]) -> list[tuple[str, list[PastRun]]]:
    """A few iterations are kinds of run, each with a trend of its own. Many are times of day, or numbers."""
    kinds = defaultdict(list)
    for run in runs:
        kinds[run.iteration or NO_ITERATION].append(run)
    regular = [kind for kind in kinds.items() if len(kind[1]) >= FEWEST_POINTS]
    if not 1 < len(regular) <= MOST_KINDS:
        return [("", runs)]
    return sorted(regular, key=lambda kind: -sum(run.duration for run in kind[1]))


def _judged(runs: list[PastRun]) -> tuple[str, Trend | None]:
    seconds = [run.duration for run in runs]
    found = trend(runs, seconds)
    return verdict_text(runs, found, seconds), found


def _continued(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:].replace(":", ",", 1)


def _figures(run: PastRun) -> RunFigures:
    remarks: list[Remark] = []
    if run.try_count - run.task_count >= max(FEWEST_EXTRA_TRIES, EXTRA_TRIES_SHARE * run.task_count):
        remarks.append("repeated_work")
    if 0 < run.busy_time <= (1 - IDLE_SHARE) * run.duration:
        remarks.append("waited")
    return RunFigures(
        *(run.id, run.key, run.date, run.iteration, run.version, run.state, run.started_at, run.task_count),
        *(run.try_count, run.processing_time, run.busy_time, run.duration, remarks),
    )


def _changes(runs: list[PastRun], found: Trend) -> list[Change]:
    bounds = [0, *(step.position for step in found.steps), len(runs)]
    stretches = [runs[first:end] for first, end in pairwise(bounds)]
    changes: list[Change] = []
    for step, (before, after) in reversed(list(zip(found.steps, pairwise(stretches), strict=True))):
        new = found.line[step.position]
        change = Change(
            "step",
            round(100 * step.change, 2),
            after[0].id,
            after[0].day,
            new_version(runs, step.position),
            new / (1 + step.change),
            new,
            step_text(runs, step),
        )
        changes.append(_accounted(change, before, after) if len(changes) < MOST_ACCOUNTED else change)
    if found.percent_a_week:
        longest = max(stretches, key=len)
        third = max(min(len(longest) // 3, 3 * RUNS_COMPARED), 1)
        weeks = (runs[-1].started_at - runs[0].started_at) / dt.timedelta(weeks=1)
        old, new = found.line[0], found.line[0] * (1 + found.percent_a_week / 100) ** weeks
        drift = Change(
            "drift",
            round(found.percent_a_week, 2),
            runs[0].id,
            runs[0].day,
            None,
            old,
            new,
            drift_text(found),
        )
        changes.append(_accounted(drift, longest[:third], longest[-third:]))
    return changes


def _accounted(change: Change, before: list[PastRun], after: list[PastRun]) -> Change:
    before, after = _like_with_like(before, after)
    timings = timings_of([run.id for run in (*before, *after)])
    named_ids = np.union1d(timings[len(before) - 1]["task"], timings[-1]["task"])
    table = aligned(timings, named_ids)
    old, new = (median(run.duration for run in part) for part in (before, after))
    account = account_for(
        table[: len(before)], table[len(before) :], named_ids.tolist(), copysign(new - old, change.percent)
    )
    rows = Task.objects.filter(
        run_id__in=[before[-1].id, after[-1].id], named_task_id__in=[it.named_id for it in account.tasks]
    )
    named = {
        task.named_task_id: task for task in rows.select_related("named_task").order_by("run__listed_at")
    }
    tasks = [
        ChangedTask(task.id, task.named_task.name, str(task), it.before, it.after, 100 * it.critical_share)
        for it in account.tasks
        if (task := named.get(it.named_id))
    ]
    return replace(
        change,
        tasks=tasks,
        more_tasks=account.more_tasks,
        more_waiting=account.waiting,
        all_tasks_percent=100 * account.all_tasks,
    )


def _like_with_like(before: list[PastRun], after: list[PastRun]) -> tuple[list[PastRun], list[PastRun]]:
    """The runs nearest to the change, of the iteration that both sides have most of."""
    common = Counter(run.iteration for run in before) & Counter(run.iteration for run in after)
    for iteration, number in common.most_common(1):
        if number >= ENOUGH_RUNS:
            before, after = ([run for run in runs if run.iteration == iteration] for runs in (before, after))
    return before[-RUNS_COMPARED:], after[:RUNS_COMPARED]

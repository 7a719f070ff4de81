"""Is a scenario getting slower, and why?"""

import datetime as dt
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from itertools import compress, pairwise
from math import copysign
from statistics import median
from typing import Literal

import numpy as np

from analytics.history.reference import ENOUGH_RUNS
from analytics.history.slowdown import account_for
from analytics.history.task_trends import LATEST_RUNS, of_the_same_job, slower_tasks
from analytics.history.trend import FEWEST_POINTS, Trend, trend
from analytics.stats.window import DEFAULT_DAYS, runs_of
from analytics.stats.wording import (
    ShortTrend,
    backfills_text,
    day,
    drift_text,
    failures_text,
    new_version,
    other_job_text,
    rhythm_text,
    short_trend,
    signed_percent,
    slower_task_text,
    step_text,
    verdict_text,
)
from monitor.analysis.summary import PastRun, Records, aligned
from monitor.models import Scenario, Task
from monitor.store.history import timings_of

Remark = Literal["repeated_work", "waited"]
Sample = list[tuple[PastRun, Records]]

EXTRA_TRIES_SHARE, FEWEST_EXTRA_TRIES = 0.15, 2
IDLE_SHARE = 0.25
RUNS_COMPARED = 10
MOST_ACCOUNTED = 3
MOST_READ, MOST_TIMINGS = 400, 300_000  # runs in the trend of a task; tasks of all runs that are read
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
class TaskChange:
    id: int  # in the latest run that has it
    name: str
    short_name: str
    kind: Literal["step", "drift"]
    since: dt.date
    before: float
    after: float
    critical_percent: float  # of the runs since

    @property
    def since_day(self) -> str:
        return day(self.since)

    @property
    def percent(self) -> str:
        return signed_percent(100 * (self.after / self.before - 1))


@dataclass(frozen=True, slots=True)
class ScenarioStats:
    namespace: str
    scenario: str
    days: int
    verdict: str
    rhythm: str | None
    percent_a_week: float | None  # null where there are too few runs to tell
    changes: list[Change]  # the latest first
    slower_tasks: list[TaskChange]  # beside those that account for a change
    unexamined_tasks: int  # which may have become slower too, by less
    runs: list[RunFigures]  # the oldest first
    run_count: int  # more than those, where the earliest are a sample
    trend_line: dict[int, float]  # by run id
    other_iterations: dict[str, str]  # their verdicts, where the rest is of the one that takes the most time


def scenario_stats(scenario: Scenario, days: int, iteration: str = "") -> ScenarioStats:
    runs, run_count = runs_of(scenario, days, iteration)
    (name, every), *others = _kinds(runs)
    finished, sample = _of_one_job(every)
    verdict, found = _judged(finished)
    changes = _changes(finished, found) if found else []
    slower, unexamined = _slower_tasks(sample, {task.name for it in changes for task in it.tasks})
    verdict += other_job_text(set(every) - set(finished)) + backfills_text(runs)
    if slower:
        first = slower[0]
        verdict += slower_task_text(first.short_name, first.percent, first.since, len(slower) - 1)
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
        changes=changes,
        slower_tasks=slower,
        unexamined_tasks=unexamined,
        runs=list(map(_figures, runs)),
        run_count=run_count,
        trend_line={run.id: seconds for run, seconds in zip(finished, found.line, strict=True)}
        if found
        else {},
        other_iterations={name: _judged(its)[0] for name, its in others},
    )


def trend_in_short(scenario: Scenario) -> ShortTrend:
    """As `scenario_stats` judges it by default, without looking for the tasks behind it."""
    runs, _ = runs_of(scenario, DEFAULT_DAYS)
    finished, _ = _of_one_job(_kinds(runs)[0][1])
    seconds = [run.duration for run in finished]
    return short_trend(finished, trend(finished, seconds), seconds)


def _kinds(runs: list[PastRun]) -> list[tuple[str, list[PastRun]]]:
    """A few iterations are kinds of run, each with a trend of its own. Many are times of day, or numbers."""
    runs = [run for run in runs if run.state == "finished" and run.run_type != "backfill"]
    kinds = defaultdict(list)
    for run in runs:
        kinds[run.iteration or NO_ITERATION].append(run)
    regular = [kind for kind in kinds.items() if len(kind[1]) >= FEWEST_POINTS]
    if not 1 < len(regular) <= MOST_KINDS:
        return [("", runs)]
    return sorted(regular, key=lambda kind: -sum(run.duration for run in kind[1]))


def _of_one_job(runs: list[PastRun]) -> tuple[list[PastRun], Sample]:
    """Without those that did other work; and an even sample of the rest, with their timings."""
    most = max(MOST_TIMINGS // max(runs[-1].task_count, 1), 2 * FEWEST_POINTS) if runs else 1
    stride = max(-(-len(runs) // most), 1)
    read = runs[::-stride][::-1]
    timings = timings_of([it.id for it in read])
    alike = of_the_same_job(timings)
    # One that was not read is left out only between two that are.
    backwards = [*alike[::-1], *alike[:1]]
    kept = [
        run
        for at, run in enumerate(reversed(runs))
        if backwards[at // stride] or (at % stride and backwards[at // stride + 1])
    ]
    sample = list(compress(zip(read, timings, strict=True), alike))
    return kept[::-1], sample[:: -max(-(-len(sample) // MOST_READ), 1)][::-1]


def _slower_tasks(sample: Sample, told_of: set[str]) -> tuple[list[TaskChange], int]:
    if not sample:
        return [], 0
    runs, latest = [run for run, _ in sample], sample[-LATEST_RUNS:]
    named_ids = np.unique(np.concatenate([timings["task"] for _, timings in latest]))
    table = aligned([timings for _, timings in sample], named_ids)
    found, unexamined = slower_tasks(runs, table)
    named = _tasks_by_named_id([run.id for run, _ in latest], [named_ids[it.column] for it in found])
    return [
        TaskChange(
            *(task.id, task.named_task.name, str(task), "step" if it.is_a_step else "drift", it.since.day),
            *(round(it.before, 3), round(it.after, 3)),
            critical_percent=100 * float(table["critical"][runs.index(it.since) :, it.column].mean()),
        )
        for it in found
        if (task := named.get(named_ids[it.column])) and task.named_task.name not in told_of
    ], unexamined


def _tasks_by_named_id(run_ids: list[int], named_ids: list[int]) -> dict[int, Task]:
    """Each of the latest of those runs that has it."""
    rows = Task.objects.filter(run_id__in=run_ids, named_task_id__in=named_ids)
    return {task.named_task_id: task for task in rows.select_related("named_task").order_by("run__listed_at")}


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
        first = runs.index(longest[0])  # a step is no part of it
        old, new = found.line[first], found.line[first + len(longest) - 1]
        drift = Change(
            "drift",
            round(found.percent_a_week, 2),
            longest[0].id,
            longest[0].day,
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
    named = _tasks_by_named_id([before[-1].id, after[-1].id], [it.named_id for it in account.tasks])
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

"""One task's history, and whether it was slower or started late."""

import datetime as dt
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

import numpy as np

from analytics.history.lateness import Lateness, Parts, lateness, parts_of
from analytics.history.reference import ENOUGH_RUNS
from analytics.history.trend import Trend, trend
from analytics.runs.reference import load_reference, stored_day_of
from analytics.stats.window import runs_of
from analytics.stats.wording import day, verdict_text
from monitor.analysis.summary import PastRun
from monitor.documents.states import ACTIVE_RUN_STATES, SUCCESSES
from monitor.lib.wording import INSTANT, count, duration
from monitor.models import Task
from monitor.store.history import summary_so_far, timings_of_one_task
from monitor.store.read import cached_run

OPENINGS = {"slower": "Slower", "started_late": "Started late", "retried": "Retried"}


class Earlier(NamedTuple):
    """A task's usual work before a step."""

    until: dt.date
    work: float


@dataclass(frozen=True, slots=True)
class TaskInRun:
    task_id: int
    run_id: int
    key: str
    date: dt.date | None
    iteration: str | None
    state: str
    try_count: int
    run_started_at: dt.datetime
    started_at: dt.datetime | None
    start: float | None  # seconds after its run's
    wait: float | None  # null where dependencies are unknown
    retry: float | None
    work: float | None
    critical: bool | None


@dataclass(frozen=True, slots=True)
class TaskStats:
    name: str
    days: int
    verdict: str
    lateness: Lateness | None  # of the run asked about
    reference_runs: int
    trend: str  # of its work
    critical_runs: int
    runs_with_a_path: int
    runs: list[TaskInRun]  # the oldest first


def task_stats(task: Task, days: int) -> TaskStats:
    runs, _ = runs_of(task.run.scenario, days, holding=task.run.listed_at)
    run_ids = [run.id for run in runs]
    timings = timings_of_one_task(task.named_task_id, [*run_ids, task.run_id])
    rows = Task.objects.filter(named_task_id=task.named_task_id, run_id__in=run_ids).values_list(
        "run_id", "id", "state", "try_count", "run__dependencies_known"
    )
    facts = {row[0]: row[1:] for row in rows}
    runs = [run for run in runs if run.id in facts and run.id in timings]
    history = [_in_run(run, timings[run.id], *facts[run.id]) for run in runs]
    worked = [run for run in runs if timings[run.id]["succeeded"] and run.run_type != "backfill"]
    work = [float(timings[run.id]["work"]) for run in worked]
    found = trend(worked, work)
    verdict, late, reference_runs = _verdict(
        task, timings.get(task.run_id), _before_a_step(task, worked, found)
    )
    return TaskStats(
        name=task.named_task.name,
        days=days,
        verdict=verdict,
        lateness=late,
        reference_runs=reference_runs,
        trend=verdict_text(worked, found, work),
        critical_runs=sum(bool(it.critical) for it in history),
        runs_with_a_path=sum(it.critical is not None for it in history),
        runs=history,
    )


def _in_run(
    run: PastRun, timing: np.void, task_id: int, state: str, tries: int, has_graph: bool
) -> TaskInRun:
    parts = parts_of(timing, 0)
    start = round(parts.ready + parts.wait, 3) if parts else None
    return TaskInRun(
        *(task_id, run.id, run.key, run.date, run.iteration, state, tries, run.started_at),
        started_at=None if start is None else run.started_at + dt.timedelta(seconds=start),
        start=start,
        wait=round(parts.wait, 3) if parts and has_graph else None,
        retry=round(parts.retry, 3) if parts else None,
        work=parts.work if parts and timing["succeeded"] else None,
        critical=bool(timing["critical"]) if has_graph else None,
    )


def _before_a_step(task: Task, runs: list[PastRun], found: Trend | None) -> Earlier | None:
    """Once a task has been slow for ten runs, its reference is slow too, and would hide that."""
    steps = [
        it for it in (found.steps if found else ()) if runs[it.position].started_at <= task.run.listed_at
    ]
    if not (found and steps and (step := steps[-1]).change > 0):
        return None
    before = found.line[step.position] / (1 + step.change)
    is_a_return = found.line[step.position] - found.line[0] < (found.line[step.position] - before) / 2
    return None if is_a_return else Earlier(runs[step.position].day, before)


def _verdict(task: Task, timing: np.void | None, earlier: Earlier | None) -> tuple[str, Lateness | None, int]:
    run = task.run
    if run.state in ACTIVE_RUN_STATES:
        timing = summary_so_far(cached_run(run)).timings[task.position]
    today = stored_day_of(run)
    reference, column = load_reference(run, today), today.ids.tolist().index(task.named_task_id)
    usual: list[Parts] = [
        parts
        for past, its in zip(reference.runs, reference.timings[:, column], strict=True)
        if its["succeeded"] and (parts := parts_of(its, reference.start_delay(past)))
    ]
    this = None if timing is None else parts_of(timing, reference.start_delay(run))
    if this is None:
        lacks = "no known times" if task.try_count or task.state in SUCCESSES else "not run"
        return f"It has {lacks} in this run, so there is no verdict.", None, 0
    if len(usual) < ENOUGH_RUNS:
        runs = count(len(usual), "comparable earlier run")
        return (
            f"There is no verdict: it succeeded in {runs}, and that takes {ENOUGH_RUNS}.",
            None,
            len(usual),
        )
    late = lateness(this, usual, running=task.state == "running")
    if earlier and late.verdict in ("as_usual", "early") and timing is not None and timing["succeeded"]:
        middle = median(it.work for it in usual)
        if this.work - earlier.work > abs(middle - earlier.work) / 2:
            more = this.work - earlier.work
            text = f"it worked {duration(more)} longer than it did before {day(earlier.until)}"
            seconds = late.seconds + middle - earlier.work
            late = Lateness("slower", seconds, late.causes | {"worked_longer": more}, text)
            return f"Slower: {text}. It is no later than in the runs since then.", late, len(usual)
    return _said(task, late), late, len(usual)


def _said(task: Task, late: Lateness) -> str:
    by = f"{duration(abs(late.seconds))} {'later' if late.seconds > 0 else 'earlier'} than usual"
    by = by if abs(late.seconds) >= INSTANT else "when it usually does"
    if task.state == "running":
        outcome = f"If its work goes as usual from here, it ends {by}"
    elif task.state in ("finished", "warning", "resolved"):
        outcome = f"It ended {by}"
    else:
        return "It has not succeeded in this run. Its start is set against the usual below."
    if late.verdict in OPENINGS:
        return f"{OPENINGS[late.verdict]}: {late.text}. {outcome}."
    return f"Neither slower nor late. {outcome}{', within its spread' if late.verdict == 'as_usual' else ''}."

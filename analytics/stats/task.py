"""One task's history, and whether it was slower or started late."""

import datetime as dt
from dataclasses import dataclass

import numpy as np

from analytics.history.lateness import Lateness, Parts, lateness, parts_of
from analytics.history.reference import ENOUGH_RUNS
from analytics.history.trend import trend
from analytics.runs.reference import load_reference
from analytics.stats.window import runs_of
from analytics.stats.wording import verdict_text
from monitor.analysis.summary import PastRun
from monitor.documents.states import ACTIVE_RUN_STATES, SUCCESSES
from monitor.lib.wording import INSTANT, count, duration
from monitor.models import Task
from monitor.store.history import summary_so_far, timings_of_one_task
from monitor.store.read import cached_run

OPENINGS = {"slower": "Slower", "started_late": "Started late", "retried": "Retried"}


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
    runs = runs_of(task.run.scenario, days, holding=task.run.listed_at)
    run_ids = [run.id for run in runs]
    timings = timings_of_one_task(task.named_task_id, [*run_ids, task.run_id])
    rows = Task.objects.filter(named_task_id=task.named_task_id, run_id__in=run_ids).values_list(
        "run_id", "id", "state", "try_count", "run__dependencies_known"
    )
    facts = {row[0]: row[1:] for row in rows}
    runs = [run for run in runs if run.id in facts and run.id in timings]
    history = [_in_run(run, timings[run.id], *facts[run.id]) for run in runs]
    worked = [run for run in runs if timings[run.id]["succeeded"]]
    work = [float(timings[run.id]["work"]) for run in worked]
    verdict, late, reference_runs = _verdict(task, timings.get(task.run_id))
    return TaskStats(
        name=task.named_task.name,
        days=days,
        verdict=verdict,
        lateness=late,
        reference_runs=reference_runs,
        trend=verdict_text(worked, trend(worked, work), work),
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


def _verdict(task: Task, timing: np.void | None) -> tuple[str, Lateness | None, int]:
    run = task.run
    if run.state in ACTIVE_RUN_STATES:
        timing = summary_so_far(cached_run(run)).timings[task.position]
    named_ids = list(run.tasks.values_list("named_task_id", flat=True))
    reference, column = load_reference(run, named_ids), named_ids.index(task.named_task_id)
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
        earlier = count(len(usual), "comparable earlier run")
        return (
            f"There is no verdict: it succeeded in {earlier}, and that takes {ENOUGH_RUNS}.",
            None,
            len(usual),
        )
    late = lateness(this, usual, running=task.state == "running")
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

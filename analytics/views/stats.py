"""Stats of a scenario, and Task statistics."""

from collections import Counter
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, render
from django.utils import timezone
from django.views.decorators.http import require_safe

from analytics.history.reference import ENOUGH_RUNS
from analytics.stats.scenario import RunFigures, ScenarioStats, scenario_stats
from analytics.stats.task import TaskInRun, TaskStats, task_stats
from analytics.stats.window import DEFAULT_DAYS, MOST_DAYS
from analytics.views.csv_export import as_csv
from monitor.filters import one_scenario
from monitor.lib.urls import ids
from monitor.models import Run, Scenario, Task
from monitor.models.runs import NEWEST_FIRST
from monitor.store.teams import Team
from monitor.views.teams import team_page

DAYS = (7, 14, 30, 60, 90, 180, 365, 3650)
ROWS_PER_PAGE = 60
MOST_BARS = 400
CAUSE_NAMES = {
    "run_started_later": "Its run's start",
    "ready_later": "Becoming ready",
    "waited_longer": "Wait",
    "retried": "Retries",
    "worked_longer": "Work",
}


@require_safe
@team_page
def stats_page(request: HttpRequest) -> HttpResponse:
    query = request.GET
    scenario = _chosen_scenario(query)
    context = {"has_runs": bool(scenario) or Run.objects.exists(), "scenario": scenario, **_days(query)}
    if scenario is None:
        return render(request, "analytics/stats.html", context, status=404 if query.get("scenario") else 200)
    iteration = query.get("iteration", "").replace("\0", "")
    stats = scenario_stats(scenario, context["days"], iteration)
    if query.get("format") == "csv":
        return as_csv(f"{scenario.name}-stats", RunFigures, stats.runs)
    context |= _scenario_context(stats, query, iteration)
    return render(request, "analytics/stats.html", context)


@require_safe
def task_stats_page(request: HttpRequest, task_id: int) -> HttpResponse:
    task = get_object_or_404(Task.objects.select_related("named_task", "run__scenario"), id=task_id)
    context = _days(request.GET)
    stats = task_stats(task, context["days"])
    if request.GET.get("format") == "csv":
        return as_csv(f"{task}-stats", TaskInRun, stats.runs)
    context |= {
        "task": task,
        "stats": stats,
        "causes": _causes(stats),
        "page": Paginator(stats.runs[::-1], ROWS_PER_PAGE).get_page(request.GET.get("page")),
        "chart": {
            "zone": timezone.get_current_timezone_name(),
            "task": task.id,
            "runs": stats.runs[-MOST_BARS:],
        },
    }
    return render(request, "analytics/task_stats.html", context)


def _chosen_scenario(query: QueryDict) -> Scenario | None:
    if query.get("scenario"):
        return one_scenario(query)
    latest = Run.objects.filter(Team.of(query).having()).select_related("scenario").order_by(*NEWEST_FIRST)
    run = latest.filter(state="finished").first() or latest.first()
    return run.scenario if run else None


def _days(query: QueryDict) -> dict[str, Any]:
    days = min(max(ids(query, "days"), default=DEFAULT_DAYS), MOST_DAYS)
    return {"days": days, "day_choices": sorted({*DAYS, days})}


def _scenario_context(stats: ScenarioStats, query: QueryDict, iteration: str) -> dict[str, Any]:
    remarked = {
        kind: [run for run in stats.runs if kind in run.remarks] for kind in ("repeated_work", "waited")
    }
    iterations = Counter(run.iteration for run in stats.runs if run.iteration)
    listed = remarked.get(query.get("only", ""), stats.runs)
    return {
        "stats": stats,
        "remarked": remarked,
        "most_repeated": max(
            remarked["repeated_work"], key=lambda run: run.try_count / run.task_count, default=None
        ),
        "most_idle": max(remarked["waited"], key=lambda run: run.duration - run.busy_time, default=None),
        "iterations": sorted({it for it in iterations if iterations[it] >= ENOUGH_RUNS} | {iteration} - {""}),
        "steps": {change.run_id: change for change in stats.changes if change.kind == "step"},
        "page": Paginator(listed[::-1], ROWS_PER_PAGE).get_page(query.get("page")),
        "chart": {
            "zone": timezone.get_current_timezone_name(),
            "runs": [
                [
                    it.id,
                    it.key,
                    it.state,
                    it.started_at.timestamp(),
                    it.duration,
                    it.busy_time,
                    it.processing_time,
                    it.remarks,
                ]
                for it in stats.runs
            ],
            "line": stats.trend_line,
            "several_kinds": bool(stats.other_iterations),
            "steps": [[it.run_id, it.percent] for it in stats.changes if it.kind == "step"],
        },
    }


def _causes(stats: TaskStats) -> list[dict[str, Any]]:
    causes = stats.lateness.causes if stats.lateness else {}
    largest = max(map(abs, causes.values()), default=0) or 1
    return [
        {"name": CAUSE_NAMES[cause], "seconds": seconds, "width": f"{50 * abs(seconds) / largest:.1f}"}
        for cause, seconds in causes.items()
    ]

"""The Bottlenecks screen."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nlargest
from typing import Any
from urllib.parse import urlencode

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_safe

from analytics.api.parameters import ScopeParameters, scope_of
from analytics.explaining.tuning import gains_of
from analytics.functions.bottlenecks import (
    ScenarioBottleneck,
    TaskBottleneck,
    scenario_bottlenecks,
    task_bottlenecks,
    try_counts,
)
from analytics.functions.metrics import performance, trends
from analytics.functions.scope import Scope
from analytics.functions.slowest import SlowRun, slowest_runs
from analytics.links.bottlenecks import TaskKey, across_runs, spent_elsewhere
from monitor.filters import NO_VERSION
from monitor.lib.cache import cached
from monitor.lib.wording import INSTANT, count
from monitor.models import NamedTask, Run, Scenario
from monitor.models.runs import NEWEST_FIRST

PERIODS = (1, 4, 24, 7 * 24, 30 * 24, 90 * 24, 365 * 24, 3650 * 24)
MOST_SCENARIOS, MOST_TASKS, MOST_RUNS = 10, 20, 5
HOW_OFTEN = {1: "once", 2: "twice", 3: "three times", 4: "four times or more"}

Tries = defaultdict[tuple[str | None, ...], Counter[int]]


@dataclass(frozen=True, slots=True)
class Line:
    row: ScenarioBottleneck | TaskBottleneck
    label: str
    runs_address: str
    tries: list[tuple[int, str, int]]  # a number of tries, in words too, and how many took that many
    elsewhere: str = ""  # where the time of a task really goes


@require_safe
def bottlenecks_page(request: HttpRequest) -> HttpResponse:
    parameters = ScopeParameters(data=request.GET)
    scope = scope_of(parameters.validated_data) if parameters.is_valid() else Scope()
    scenarios = list(Scenario.objects.order_by("name"))
    by_score = request.GET.get("sort") == "score"
    longest = slowest_runs(scope, MOST_RUNS)
    context = {
        **_tables(scope, by_score),
        **_across(
            [it for it in scenarios if it.name == scope.name and scope.namespace in (None, it.namespace)],
            scope,
        ),
        "by_score": by_score,
        "problems": parameters.errors,
        "kept_for": settings.TASKER_BOTTLENECKS_CACHE_SECONDS,
        "scope": scope,
        "period": _period_name(scope.hours),
        "periods": [(hours, _period_name(hours)) for hours in sorted({*PERIODS, scope.hours})],
        "namespaces": sorted({*(it.namespace for it in scenarios), scope.namespace or ""} - {""}),
        "names": sorted(
            {it.name for it in scenarios if scope.namespace in (None, it.namespace)}
            | {scope.name or ""} - {""}
        ),
        "trends": trends(scope),
        "now": performance().run_statistics,
        "longest_runs": _with_keys(longest),
        "lists_are_behind": any(run.finished_at and run.started_at < timezone.now() for run in longest),
        "latest_run": Run.objects.exclude(started_at=None).order_by(*NEWEST_FIRST).first(),
    }
    return render(request, "analytics/bottlenecks.html", context, status=400 if parameters.errors else 200)


def _across(chosen: list[Scenario], scope: Scope) -> dict[str, Any]:
    shares, runs = across_runs(chosen[0], scope.since) if len(chosen) == 1 else ([], 0)
    return {"across": shares, "across_runs": runs}


def _tables(scope: Scope, by_score: bool) -> dict[str, Any]:
    """All rows are fetched, since the highest score need not be among the longest averages."""
    scenarios, tasks = scenario_bottlenecks(scope, None), task_bottlenecks(scope, None)
    best_scenarios = sorted(scenarios.value, key=lambda row: -row.bottleneck_score)
    best_tasks = sorted(tasks.value, key=lambda row: -(row.optimization_score or 0))
    likely = [*best_tasks[: 5 * MOST_TASKS], *tasks.value[:MOST_TASKS]]
    elsewhere = spent_elsewhere(list(map(_key, likely)))
    best_tasks.sort(key=lambda row: _key(row) in elsewhere)
    tries: Tries = defaultdict(Counter)
    for it in try_counts(scope).value:
        for key in ("version", it.version), ("task", it.task):
            tries[it.namespace, it.scenario, *key][min(it.tries, max(HOW_OFTEN))] += it.tasks
    shown = (best_tasks if by_score else tasks.value)[:MOST_TASKS]
    tunable = [it for it in best_tasks if it.optimization_score and _key(it) not in elsewhere]
    seconds = settings.TASKER_BOTTLENECKS_CACHE_SECONDS
    gains = cached(("gains", scope, tasks.calculated_at), lambda: gains_of(tunable, scope), seconds)
    gaining = (it for it in tunable if gains.get(_key(it), 0) > INSTANT)
    best = nlargest(1, gaining, key=lambda it: gains[_key(it)] * it.execution_count)
    task_lines = _task_lines(scope, [*best, *shown], tries, elsewhere)
    return {
        "scenario_lines": _scenario_lines(scope, best_scenarios if by_score else scenarios.value, tries),
        "task_lines": task_lines[len(best) :],
        "best": task_lines[0] if best else None,
        "gain": gains[_key(best[0])] if best else None,
        "scenario_total": len(best_scenarios),
        "task_total": len(best_tasks),
        "calculated_at": min(scenarios.calculated_at, tasks.calculated_at),
    }


def _scenario_lines(scope: Scope, rows: Sequence[ScenarioBottleneck], tries: Tries) -> list[Line]:
    versioned = {(row.namespace, row.scenario) for row in rows if row.version}
    lines = []
    for row in rows[:MOST_SCENARIOS]:
        version = row.version or (NO_VERSION if (row.namespace, row.scenario) in versioned else None)
        address = _runs_address(scope, row, version=version, run_sort="-duration")
        lines.append(
            Line(
                row,
                row.scenario,
                address,
                _spread(tries[row.namespace, row.scenario, "version", row.version]),
            )
        )
    return lines


def _task_lines(
    scope: Scope, rows: list[TaskBottleneck], tries: Tries, elsewhere: dict[TaskKey, str]
) -> list[Line]:
    named = NamedTask.objects.filter(name__in=[row.name for row in rows]).exclude(label=None)
    labels = {
        it[:3]: it[3] for it in named.values_list("scenario__namespace", "scenario__name", "name", "label")
    }
    return [
        Line(
            row,
            labels.get(_key(row)) or row.name,
            _runs_address(scope, row, version=scope.version, run="all", name=row.name, sort="-duration"),
            _spread(tries[row.namespace, row.scenario, "task", row.name]),
            elsewhere.get(_key(row), ""),
        )
        for row in rows
    ]


def _key(row: TaskBottleneck) -> TaskKey:
    return row.namespace, row.scenario, row.name


def _with_keys(runs: list[SlowRun]) -> list[tuple[SlowRun, str | None]]:
    keys = dict(Run.objects.filter(id__in=[run.run_id for run in runs]).values_list("id", "key"))
    return [(run, keys.get(run.run_id)) for run in runs]


def _runs_address(scope: Scope, row: ScenarioBottleneck | TaskBottleneck, **more: str | None) -> str:
    since = timezone.localtime(scope.since).isoformat(timespec="minutes")
    query = {"scenario": f"{row.namespace}:{row.scenario}", "since": since, **more}
    return f"{reverse('monitor')}?{urlencode({name: value for name, value in query.items() if value})}"


def _spread(tries: Counter[int]) -> list[tuple[int, str, int]]:
    return [(number, HOW_OFTEN[number], tries[number]) for number in sorted(tries)]


def _period_name(hours: int) -> str:
    if hours % (365 * 24) == 0:
        return count(hours // (365 * 24), "year").removeprefix("1 ")
    return (
        count(hours // 24, "day")
        if hours > 24 and hours % 24 == 0
        else count(hours, "hour").removeprefix("1 ")
    )

"""The Bottlenecks screen."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_safe

from analytics.functions.bottlenecks import (
    ScenarioBottleneck,
    TaskBottleneck,
    scenario_bottlenecks,
    task_bottlenecks,
    try_counts,
)
from analytics.functions.metrics import performance, trends
from analytics.functions.scope import Scope
from analytics.functions.slowest import slowest_runs
from analytics.parameters import ScopeParameters, scope_of
from monitor.models import NamedTask, Run, Scenario
from monitor.store.lookup import NEWEST_FIRST
from monitor.wording import count

PERIODS = (1, 4, 24, 7 * 24, 30 * 24, 90 * 24, 365 * 24, 3650 * 24)
MOST_SCENARIOS, MOST_TASKS, MOST_RUNS = 10, 20, 5
HOW_OFTEN = {1: "once", 2: "twice", 3: "three times", 4: "more often"}


@dataclass(frozen=True, slots=True)
class Line:
    row: ScenarioBottleneck | TaskBottleneck
    label: str
    runs_address: str
    tries: list[tuple[int, str, int]]  # a number of tries, in words too, and how many took that many


@require_safe
def bottlenecks_page(request: HttpRequest) -> HttpResponse:
    parameters = ScopeParameters(data=request.GET)
    scope = scope_of(parameters.validated_data) if parameters.is_valid() else Scope()
    scenarios = list(Scenario.objects.order_by("name"))
    context = {
        **_tables(scope),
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
        "longest_runs": slowest_runs(scope, MOST_RUNS),
        "latest_run": Run.objects.exclude(started_at=None).order_by(*NEWEST_FIRST).first(),
    }
    return render(request, "analytics/bottlenecks.html", context, status=400 if parameters.errors else 200)


def _tables(scope: Scope) -> dict[str, Any]:
    scenarios, tasks = scenario_bottlenecks(scope, MOST_SCENARIOS), task_bottlenecks(scope, MOST_TASKS)
    tries: defaultdict[tuple[str | None, ...], Counter[int]] = defaultdict(Counter)
    for it in try_counts(scope).value:
        for key in ("version", it.version), ("task", it.task):
            tries[it.namespace, it.scenario, *key][min(it.tries, max(HOW_OFTEN))] += it.tasks
    named = NamedTask.objects.filter(name__in=[row.name for row in tasks.value]).exclude(label=None)
    labels = dict(named.values_list("name", "label"))

    task_lines = [
        Line(
            row,
            labels.get(row.name) or row.name,
            _runs_address(scope, row, version=scope.version, run="all", name=row.name, sort="-duration"),
            _spread(tries[row.namespace, row.scenario, "task", row.name]),
        )
        for row in tasks.value
    ]
    scenario_lines = [
        Line(
            row,
            row.scenario,
            _runs_address(scope, row, version=row.version, run_sort="-duration"),
            _spread(tries[row.namespace, row.scenario, "version", row.version]),
        )
        for row in scenarios.value
    ]
    scores = [row.optimization_score for row in tasks.value]
    return {
        "scenario_lines": scenario_lines,
        "task_lines": task_lines,
        "best": task_lines[scores.index(max(scores))] if any(scores) else None,
        "calculated_at": min(scenarios.calculated_at, tasks.calculated_at),
    }


def _runs_address(scope: Scope, row: ScenarioBottleneck | TaskBottleneck, **more: str | None) -> str:
    since = timezone.localtime(timezone.now() - timedelta(hours=scope.hours)).isoformat(timespec="minutes")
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

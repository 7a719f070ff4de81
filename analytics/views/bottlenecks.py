"""The Bottlenecks screen."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from typing import Any
from urllib.parse import urlencode

from django.conf import settings
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_safe

from analytics.api.parameters import ScopeParameters, scope_of
from analytics.explaining.ranking import Ranking, key_of, ranking
from analytics.functions.bottlenecks import (
    ScenarioBottleneck,
    TaskBottleneck,
)
from analytics.functions.metrics import performance, trends
from analytics.functions.scope import Scope
from analytics.functions.slowest import SlowRun, slowest_runs
from analytics.links.bottlenecks import across_runs
from monitor.filters import NO_VERSION, one_scenario
from monitor.functions.context import active_run_ids, execution_contexts
from monitor.lib.urls import page_number
from monitor.lib.wording import count
from monitor.models import NamedTask, Run, Scenario
from monitor.models.runs import NEWEST_FIRST
from monitor.store.teams import Team
from monitor.views.teams import team_page

PERIODS = (1, 4, 24, 7 * 24, 30 * 24, 90 * 24, 365 * 24, 3650 * 24)
MOST_SCENARIOS, MOST_TASKS, MOST_RUNS = 10, 20, 5
HOW_OFTEN = {1: "once", 2: "twice", 3: "three times", 4: "four times or more"}


@dataclass(frozen=True, slots=True)
class Line:
    row: ScenarioBottleneck | TaskBottleneck
    label: str
    runs_url: str
    tries: list[tuple[int, str, int]]  # a number of tries, in words too, and how many took that many
    elsewhere: str = ""  # where the time of a task really goes


@require_safe
@team_page
def bottlenecks_page(request: HttpRequest) -> HttpResponse:
    parameters, team = ScopeParameters(data=request.GET), Team.of(request.GET)
    scope = scope_of(parameters.validated_data) if parameters.is_valid() else Scope()
    if name := request.GET.get("scenario", "").replace("\x00", "␀"):
        scenario = one_scenario(request.GET)
        scope = (
            replace(scope, namespace=scenario.namespace, name=scenario.name)
            if scenario
            else replace(scope, name=name)
        )
    by_score = request.GET.get("sort") == "score"
    longest = slowest_runs(scope, MOST_RUNS)
    pages = page_number(request.GET, "scenarios"), page_number(request.GET, "tasks")
    named = team.scenarios.filter(
        name=scope.name, **({"namespace": scope.namespace} if scope.namespace else {})
    )
    context = {
        **_tables(scope, by_score, *pages),
        **_across(list(named) if scope.name else [], scope),
        "chosen": name or scope.name,
        "by_score": by_score,
        "problems": parameters.errors,
        "kept_for": settings.TASKER_BOTTLENECKS_CACHE_SECONDS,
        "scope": scope,
        "period": _period_name(scope.hours),
        "periods": [(hours, _period_name(hours)) for hours in sorted({*PERIODS, scope.hours})],
        "trends": trends(scope),
        "now": _active(team),
        "longest_runs": _with_keys(longest),
        "lists_are_behind": any(run.finished_at and run.started_at < timezone.now() for run in longest),
        "latest_run": Run.objects.filter(team.having())
        .exclude(started_at=None)
        .order_by(*NEWEST_FIRST)
        .first(),
    }
    return render(request, "analytics/bottlenecks.html", context, status=400 if parameters.errors else 200)


def _across(chosen: list[Scenario], scope: Scope) -> dict[str, Any]:
    shares, runs = across_runs(chosen[0], scope.since) if len(chosen) == 1 else ([], 0)
    return {"across": shares, "across_runs": runs}


def _active(team: Team) -> dict[str, int]:
    if not team:
        return asdict(performance().run_statistics)
    active = Run.objects.filter(team.having(), id__in=active_run_ids()).values_list("id", flat=True)
    contexts = execution_contexts(active)
    return {"active": len(contexts), "blocked": sum(it.health_status == "blocked" for it in contexts)}


def _tables(scope: Scope, by_score: bool, scenario_page: int, task_page: int) -> dict[str, Any]:
    it = ranking(scope)
    scenarios = Paginator(it.scenarios_by_score if by_score else it.scenarios, MOST_SCENARIOS).get_page(
        scenario_page
    )
    tasks = Paginator(it.tasks_by_score if by_score else it.tasks, MOST_TASKS).get_page(task_page)
    task_lines = _task_lines(scope, [*it.best, *tasks], it)
    return {
        "scenario_page": scenarios,
        "scenario_lines": _scenario_lines(scope, list(scenarios), it),
        "task_page": tasks,
        "task_lines": task_lines[len(it.best) :],
        "best": task_lines[0] if it.best else None,
        "gain": it.gain,
        "calculated_at": it.calculated_at,
    }


def _scenario_lines(scope: Scope, rows: list[ScenarioBottleneck], ranked: Ranking) -> list[Line]:
    lines = []
    for row in rows:
        version = row.version or (NO_VERSION if (row.namespace, row.scenario) in ranked.versioned else None)
        address = _runs_url(scope, row, version=version, run_sort="-duration")
        lines.append(
            Line(
                row,
                row.scenario,
                address,
                _spread(ranked.tries[row.namespace, row.scenario, "version", row.version]),
            )
        )
    return lines


def _task_lines(scope: Scope, rows: list[TaskBottleneck], ranked: Ranking) -> list[Line]:
    named = NamedTask.objects.filter(
        name__in=[it.name for it in rows], scenario__name__in=[it.scenario for it in rows]
    ).exclude(label=None)
    labels = {
        it[:3]: it[3] for it in named.values_list("scenario__namespace", "scenario__name", "name", "label")
    }
    return [
        Line(
            row,
            labels.get(key_of(row)) or row.name,
            _runs_url(scope, row, version=scope.version, name=row.name, sort="-duration"),
            _spread(ranked.tries[row.namespace, row.scenario, "task", row.name]),
            ranked.elsewhere.get(key_of(row), ""),
        )
        for row in rows
    ]


def _with_keys(runs: list[SlowRun]) -> list[tuple[SlowRun, str | None]]:
    keys = dict(Run.objects.filter(id__in=[run.run_id for run in runs]).values_list("id", "key"))
    return [(run, keys.get(run.run_id)) for run in runs]


def _runs_url(scope: Scope, row: ScenarioBottleneck | TaskBottleneck, **more: str | None) -> str:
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

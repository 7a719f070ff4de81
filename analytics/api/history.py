"""Figures over many runs."""

from dataclasses import dataclass
from datetime import datetime

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from analytics.api.parameters import (
    ScopeParameters,
    SinceParameters,
    SlowestParameters,
    WindowParameters,
    scope_of,
)
from analytics.functions import bottlenecks, metrics, slowest
from monitor.api.rows import Page, as_json, page
from monitor.api.schemas import reply_of


@dataclass(frozen=True, slots=True)
class Freshness:
    calculated_at: datetime
    hit: bool


@dataclass(frozen=True, slots=True)
class Bottlenecks:
    period_hours: int
    scenarios: tuple[bottlenecks.ScenarioBottleneck, ...]
    tasks: tuple[bottlenecks.TaskBottleneck, ...]
    cache_metadata: Freshness


@extend_schema(parameters=[WindowParameters], responses=reply_of(metrics.Performance, "The figures."))
@api_view()
def performance(request: Request) -> Response:
    """Health, trends and processing times of a period, and what is in use now. Cached."""
    parameters = WindowParameters.of(request)
    return Response(as_json(metrics.performance(parameters.get("start"), parameters["period"])))


@extend_schema(parameters=[SinceParameters], responses=reply_of(metrics.SystemMetrics, "The figures."))
@api_view()
def system_metrics(request: Request) -> Response:
    """Counts, rates and averages of the runs that started since a moment. Not cached."""
    return Response(as_json(metrics.system_metrics(SinceParameters.of(request).get("since"))))


@extend_schema(parameters=[ScopeParameters], responses=reply_of(Bottlenecks, "The longest on average first."))
@api_view()
def slowest_overall(request: Request) -> Response:
    """The slowest scenarios and tasks, over the runs that started in the period and have ended. Cached."""
    parameters = ScopeParameters.of(request)
    scope = scope_of(parameters)
    scenarios = bottlenecks.scenario_bottlenecks(scope, parameters["limit"])
    tasks = bottlenecks.task_bottlenecks(scope, parameters["limit"])
    freshness = Freshness(min(scenarios.calculated_at, tasks.calculated_at), scenarios.hit and tasks.hit)
    return Response(as_json(Bottlenecks(scope.hours, scenarios.value, tasks.value, freshness)))


@extend_schema(
    parameters=[SlowestParameters], responses=reply_of(Page[slowest.SlowRun], "The longest first.")
)
@api_view()
def slowest_runs(request: Request) -> Response:
    """The longest single runs that started in the period. One that is still running is measured up to now."""
    parameters = SlowestParameters.of(request)
    rows = slowest.slowest_runs(scope_of(parameters), parameters["limit"])
    return page(request, parameters, rows, lambda row: (-row.duration_seconds, row.run_id))


@extend_schema(
    parameters=[SlowestParameters], responses=reply_of(Page[slowest.SlowTask], "The longest first.")
)
@api_view()
def slowest_tasks(request: Request) -> Response:
    """The longest single completed tasks that started in the period, by their last attempt."""
    parameters = SlowestParameters.of(request)
    rows = slowest.slowest_tasks(scope_of(parameters), parameters["limit"])
    return page(request, parameters, rows, lambda row: (-row.duration_seconds, row.task_id))

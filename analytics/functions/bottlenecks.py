"""The slowest scenarios and tasks, over many runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from django.conf import settings

from analytics.functions.caching import Cached, cached_call
from analytics.functions.scope import LIMIT, Scope, call_among

Row = TypeVar("Row")


@dataclass(frozen=True, slots=True)
class ScenarioBottleneck:
    scenario: str
    namespace: str
    version: str | None
    avg_duration_ms: float
    execution_count: int
    failure_rate: float
    retry_rate: float
    p95_duration_ms: float
    bottleneck_score: float


@dataclass(frozen=True, slots=True)
class TaskBottleneck:
    name: str
    scenario: str
    namespace: str
    avg_duration_ms: float | None
    execution_count: int
    retry_rate: float
    timeout_rate: float
    p95_duration_ms: float | None
    dependency_impact: float | None  # None where the dependencies are unknown
    optimization_score: float | None


@dataclass(frozen=True, slots=True)
class TryCount:
    namespace: str
    scenario: str
    version: str | None
    task: str
    tries: int
    tasks: int


def scenario_bottlenecks(scope: Scope, limit: int | None = 10) -> Cached[tuple[ScenarioBottleneck, ...]]:
    return _kept(
        ScenarioBottleneck,
        "function_based_slowest_tasks",
        (*scope.filters, scope.hours, LIMIT),
        scope.among,
        limit,
    )


def task_bottlenecks(scope: Scope, limit: int | None = 10) -> Cached[tuple[TaskBottleneck, ...]]:
    filters = scope.name, scope.namespace, scope.version  # this function takes the name first
    return _kept(
        TaskBottleneck, "function_based_slowest_steps", (*filters, scope.hours, LIMIT), scope.among, limit
    )


def try_counts(scope: Scope) -> Cached[tuple[TryCount, ...]]:
    return _kept(TryCount, "tasker_try_counts", (*scope.filters, scope.hours), None, None)


def _kept(row: Callable[..., Row], function: str, *given: Any) -> Cached[tuple[Row, ...]]:
    seconds = settings.TASKER_BOTTLENECKS_CACHE_SECONDS
    return cached_call((function, given), lambda: tuple(call_among(row, function, *given)), seconds)

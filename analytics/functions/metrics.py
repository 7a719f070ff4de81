"""Health, trends and times of all runs."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from django.conf import settings
from django.utils import timezone
from pydantic import TypeAdapter

from analytics.functions.caching import cached_call
from analytics.functions.scope import Scope
from monitor.documents.states import RunState
from monitor.functions.calling import call
from monitor.lib.postgres import as_tuple


@dataclass(frozen=True, slots=True)
class SystemMetrics:
    running_count: int
    namespace_count: int
    scenario_name_count: int
    system_health_score: float  # 0 to 1
    run_throughput: int
    completion_count: int
    error_count: int
    completion_rate: float
    error_rate: float
    avg_run_duration: float | None
    avg_task_duration: float | None
    task_throughput: int
    analysis_period_start: str | None
    calculated_at: str


@dataclass(frozen=True, slots=True)
class Trend:
    throughput: int
    completion_rate: float
    error_rate: float
    avg_duration_ms: float | None


@dataclass(frozen=True, slots=True)
class Trends:
    system_health_score: float  # 0 to 100
    performance_trends: dict[Literal["1h", "4h", "24h"], Trend]


@dataclass(frozen=True, slots=True)
class RunStatistics:
    total: int
    by_state: dict[RunState, int]
    active: int
    blocked: int
    blocked_rate: float


@dataclass(frozen=True, slots=True)
class Spread:
    mean_ms: float | None
    p50_ms: float | None
    p95_ms: float | None
    p99_ms: float | None
    max_ms: float | None


@dataclass(frozen=True, slots=True)
class ProcessingTimes:
    runs: Spread
    tasks: Spread


@dataclass(frozen=True, slots=True)
class LimitInUse:
    namespace: str
    scenario: str
    scope: Literal["run", "group", "connection"]
    name: str | None
    lever: Literal["limit", "load"]
    runs: int
    used: float
    capacity: float


@dataclass(frozen=True, slots=True)
class DatabaseConnections:
    used: int
    maximum: int


@dataclass(frozen=True, slots=True)
class Resources:
    limits: tuple[LimitInUse, ...]
    database_connections: DatabaseConnections


@dataclass(frozen=True, slots=True)
class CacheMetadata:
    calculated_at: datetime
    activity_version: int
    ttl_seconds: float
    hit: bool = False


@dataclass(frozen=True, slots=True)
class Performance(Trends):
    run_statistics: RunStatistics
    processing_times: ProcessingTimes
    resource_utilization: Resources
    cache_metadata: CacheMetadata


PERFORMANCE, TRENDS = TypeAdapter(Performance), TypeAdapter(Trends)


def system_metrics(since: datetime | None = None) -> SystemMetrics:
    """By default, of the last hour."""
    return call(SystemMetrics, "get_analytics_metrics_v01", *([since] if since else []))[0]


def performance(start: datetime | None = None, hours: int = 24) -> Performance:
    """Of the window that begins at `start`, or else ends now."""

    def compute() -> Performance:
        (columns,) = call(as_tuple, "function_based_analytics_metrics", start, hours)
        return PERFORMANCE.validate_python(dict(zip(Performance.__match_args__, columns, strict=True)))

    seconds = settings.TASKER_METRICS_CACHE_SECONDS
    entry = cached_call(
        ("performance", start and start.timestamp(), hours), compute, seconds, until_activity=True
    )
    metadata = replace(entry.value.cache_metadata, ttl_seconds=seconds, hit=entry.hit)
    return replace(entry.value, cache_metadata=metadata)


def trends(scope: Scope) -> Trends:
    """The first two figures of `performance`, for some scenarios only."""

    def compute() -> Trends:
        (columns,) = call(as_tuple, "tasker_trends", *scope.filters, scope.since, timezone.now(), scope.among)
        return TRENDS.validate_python(dict(zip(Trends.__match_args__, columns, strict=True)))

    return cached_call(
        ("trends", scope), compute, settings.TASKER_METRICS_CACHE_SECONDS, until_activity=True
    ).value

"""The longest single runs and tasks."""

from dataclasses import dataclass
from datetime import datetime

from analytics.functions.scope import LIMIT, Scope, call_among
from monitor.functions.readiness import Status


@dataclass(frozen=True, slots=True)
class SlowRun:
    run_id: int
    scenario: str
    namespace: str
    version: str | None
    duration_seconds: float
    task_count: int
    completed_tasks: int
    error_tasks: int
    started_at: datetime
    finished_at: datetime | None
    initiator: str | None
    source_system: str | None


@dataclass(frozen=True, slots=True)
class SlowTask:
    task_id: int
    run_id: int
    name: str
    scenario: str
    namespace: str
    version: str | None
    duration_seconds: float
    attempts: int
    started_at: datetime
    finished_at: datetime | None
    retryable: bool
    status: Status


def slowest_runs(scope: Scope, limit: int = 10) -> list[SlowRun]:
    return call_among(
        SlowRun, "get_slowest_tasks_v01", (scope.since, LIMIT, *scope.filters), scope.among, limit
    )


def slowest_tasks(scope: Scope, limit: int = 10) -> list[SlowTask]:
    return call_among(
        SlowTask, "get_slowest_steps_v01", (scope.since, LIMIT, *scope.filters), scope.among, limit
    )

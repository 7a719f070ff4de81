"""A run's rows as the write path compares and writes them."""

import datetime as dt
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple


class RunRow(NamedTuple):
    id: int
    scenario_id: int
    key: str
    date: dt.date | None
    date_given: bool
    iteration: str | None
    version: str | None
    state: str
    run_type: str | None
    scheduled_for: dt.datetime | None
    logical_date: dt.datetime | None
    end_inferred: bool
    planned_at: dt.datetime | None
    started_at: dt.datetime | None
    finished_at: dt.datetime | None
    observed_at: dt.datetime | None
    heard_at: dt.datetime
    stale_at: dt.datetime | None
    revision: int
    dispatched: bool
    initiator: str | None
    source_id: int | None
    source_system: str | None
    timezone: str | None
    dependencies_known: bool
    details: Any
    task_count: int
    try_count: int
    task_states: dict[str, int]
    completed_count: int
    success_count: int
    success_seconds: float
    retried: bool
    duration: float | None
    processing_time: float | None
    busy_time: float | None
    edge_count: int | None


class TaskRow(NamedTuple):
    id: int
    run_id: int
    named_task_id: int
    position: int
    state: str
    observed_at: dt.datetime | None
    parents: list[int]
    group: str | None
    connection: str | None
    weight: float
    priority: int
    retry_limit: int
    retryable: bool
    backoff_seconds: int | None
    details: Any
    level: int
    total_parents: int
    completed_parents: int
    blocked: bool
    try_count: int
    failed: bool
    timed_out: bool
    started_at: dt.datetime | None
    finished_at: dt.datetime | None
    last_attempted_at: dt.datetime | None
    last_failure_at: dt.datetime | None
    last_duration: float | None
    critical_seconds: float | None
    children: list[int] | None


class AttemptRow(NamedTuple):
    task_id: int
    number: int
    queued_at: dt.datetime | None
    started_at: dt.datetime | None
    finished_at: dt.datetime | None
    release_seconds: float | None
    outcome: str | None
    source_id: str | None
    message: str | None
    waits: Any


class LinkRow(NamedTuple):
    run_id: int
    field: str
    own_task: str
    at: dt.datetime
    namespace: str
    scenario: str
    key: str
    date: str
    task: str
    attempt: int | None


class SummaryRow(NamedTuple):
    run_id: int
    timings: bytes
    spans: bytes
    layout: Any
    handover: float


@dataclass(slots=True)
class Identity:
    """The ids that a run and its tasks have, or are about to get."""

    run: int
    revision: int
    dispatched: bool
    scenario: int
    tasks: Mapping[str, int]
    named_tasks: Mapping[str, int]
    source: int | None = None
    end_inferred: bool = False


class Rows(NamedTuple):
    run: RunRow
    tasks: list[TaskRow]
    attempts: list[AttemptRow]
    links: list[LinkRow]
    summary: Callable[[], SummaryRow] | None  # costly, and of no use for rows that are only compared

    def tells(self) -> object:
        """All but when it was last heard of."""
        return self.run._replace(heard_at=dt.datetime.min, stale_at=None), self.tasks, self.attempts  # noqa: DTZ901


class Written(NamedTuple):
    run_id: int
    created: bool
    changed: bool

    @classmethod
    def of(cls, before: Rows | None, after: Rows) -> "Written":
        return cls(after.run.id, before is None, before is None or before.tells() != after.tells())

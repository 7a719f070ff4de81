"""Whether each task may start."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import computed_field

from monitor.functions.calling import call
from monitor.lib.postgres import fetch

Status = Literal["pending", "in_progress", "complete", "resolved_manually", "error", "cancelled"]
BlockingReason = Literal["dependencies_not_satisfied", "retry_not_eligible", "invalid_state"]


@dataclass(frozen=True, slots=True)
class Readiness:
    task_id: int
    run_id: int
    named_task_id: int
    name: str
    current_state: Status
    dependencies_satisfied: bool
    retry_eligible: bool
    ready_for_execution: bool
    last_failure_at: datetime | None
    next_retry_at: datetime | None
    total_parents: int
    completed_parents: int
    attempts: int
    retry_limit: int
    backoff_request_seconds: int | None
    last_attempted_at: datetime | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def blocking_reason(self) -> BlockingReason | None:
        if self.ready_for_execution:
            return None
        if not self.dependencies_satisfied:
            return "dependencies_not_satisfied"
        return "invalid_state" if self.retry_eligible else "retry_not_eligible"


def readiness(run_id: int, task_ids: Iterable[int] | None = None) -> list[Readiness]:
    return call(Readiness, "get_step_readiness_status", run_id, None if task_ids is None else list(task_ids))


def readiness_batch(run_ids: Iterable[int]) -> list[Readiness]:
    return call(Readiness, "get_step_readiness_status_batch", list(run_ids))


def only_ready(tasks: Iterable[Readiness]) -> list[Readiness]:
    return [task for task in tasks if task.ready_for_execution]


def stuck_task_ids(run_ids: Iterable[int]) -> set[int]:
    """The tasks that are cancelled, or in error with no try left."""
    if not (ids := list(run_ids)):
        return set()
    # OFFSET keeps the planner from starting at the index of all failed tasks, whatever their run.
    tasks = "SELECT workflow_step_id, stuck FROM tasker_readiness WHERE task_id = ANY (%s) OFFSET 0"
    return set(fetch(int, f"SELECT workflow_step_id FROM ({tasks}) tasks WHERE stuck", ids))

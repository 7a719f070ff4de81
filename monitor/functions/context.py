"""How each run stands, and what should happen next."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from monitor.functions.calling import call
from monitor.functions.readiness import Status
from monitor.lib.postgres import fetch

ExecutionStatus = Literal[
    "has_ready_steps", "processing", "blocked_by_failures", "all_complete", "waiting_for_dependencies"
]
Health = Literal["healthy", "recovering", "blocked"]
Action = Literal[
    "execute_ready_steps", "wait_for_completion", "handle_failures", "finalize_task", "wait_for_dependencies"
]


@dataclass(frozen=True, slots=True)
class ExecutionContext:
    run_id: int
    scenario_id: int
    status: Status
    total_tasks: int
    pending_tasks: int
    in_progress_tasks: int
    completed_tasks: int
    failed_tasks: int
    ready_tasks: int
    execution_status: ExecutionStatus
    recommended_action: Action
    completion_percentage: float
    health_status: Health

    @property
    def has_work(self) -> bool:
        """A task is ready or running."""
        return self.execution_status in ("has_ready_steps", "processing")

    @property
    def is_blocked(self) -> bool:
        return self.execution_status == "blocked_by_failures"


def execution_context(run_id: int) -> ExecutionContext | None:
    return next(iter(call(ExecutionContext, "get_task_execution_context", run_id)), None)


def execution_contexts(run_ids: Iterable[int]) -> list[ExecutionContext]:
    return call(ExecutionContext, "get_task_execution_contexts_batch", list(run_ids))


def active_run_ids() -> list[int]:
    return fetch(int, "SELECT id FROM tasker_active_runs")

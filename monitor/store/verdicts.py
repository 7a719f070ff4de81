"""Asks the SQL functions what a failure means for a run that was just written."""

from dataclasses import dataclass

from monitor.documents.states import BLOCKING_STATES
from monitor.functions.readiness import Readiness, readiness_batch, stuck_task_ids
from monitor.store.rows import RunRow


@dataclass(frozen=True, slots=True)
class Verdict:
    stuck: set[int]
    blocked_for_good: bool  # it is running, but nothing in it can go on without a person


def judge(runs: list[RunRow]) -> dict[int, Verdict]:
    """By run id, for the runs in which a task has failed or was cancelled."""
    troubled = {run.id: run for run in runs if run.task_states.keys() & BLOCKING_STATES}
    if not troubled:
        return {}
    stuck = stuck_task_ids(troubled)
    idle = [
        run.id
        for run in troubled.values()
        if run.state == "running" and not run.task_states.keys() & {"running", "held"}
    ]
    tasks = readiness_batch(idle)
    blocked = {task.run_id for task in tasks if task.task_id in stuck}
    blocked -= {task.run_id for task in tasks if _will_start(task, troubled[task.run_id])}
    return {run_id: Verdict(stuck, run_id in blocked) for run_id in troubled}


def _will_start(task: Readiness, run: RunRow) -> bool:
    # Unknown dependencies are not absent ones: a waiting task only looks ready.
    ready = task.ready_for_execution and (run.dependencies_known or task.current_state == "error")
    return ready or task.next_retry_at is not None

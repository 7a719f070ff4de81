"""One step's state and attempts, over a run and its re-executions."""

from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote

from monitor.documents.schema import WaitDocument
from monitor.documents.states import COMPLETED, STATE_AFTER
from monitor.documents.values import given
from monitor.sources.dagster.execution import Execution, Try
from monitor.sources.dagster.replies import Run
from monitor.sources.dagster.steps import UNRESOLVED, op_of

Json = dict[str, Any]
WaitOf = Callable[[Run, str, Try], WaitDocument | None]


def progress_of(step: str, family: Sequence[Execution], link: str, wait_of: WaitOf) -> Json:
    """The fields of its task that its events can change."""
    attempts, cleared, latest, where = list[Json](), list[str](), None, family[0].run
    for execution in family:
        for number, it in enumerate(execution.tries.get(step, ()), 1):
            if attempts and latest and latest.outcome == "error" and latest.retry_after is None:
                cleared.append(attempts[-1]["id"])
            latest, where = it, execution.run
            attempts += [_attempt(it, number, step, execution, wait_of)] if it.started_at else []
    is_to_come = any(not it.run.ended_at and _will_run(step, it) for it in family[1:])
    will_retry = bool(
        latest and (latest.retry_after is not None or not latest.started_at) and not where.ended_at
    )
    state = STATE_AFTER[attempts[-1].get("outcome")] if attempts else "waiting"
    if (not attempts and any(step in it.skipped for it in family)) or (
        state not in COMPLETED
        and any(_did_without(step, it) for it in family if it.run.creationTime > where.creationTime)
    ):
        state = "skipped"
    if is_to_come or (latest and not latest.started_at and state != "error" and not where.ended_at):
        state = "waiting"
    is_blocked = latest and latest.blocked_at and not latest.launched_at and not where.ended_at
    backoffs = [it.retry_after for one in family for it in one.tries.get(step, ()) if it.retry_after]
    return {
        "state": state,
        "source_state": "scheduled" if is_blocked else None,
        "retry_limit": len(attempts) + (state == "waiting" or will_retry or state == "running"),
        "backoff_seconds": round(backoffs[-1]) if backoffs else None,
        "url": f"{link}/runs/{quote(where.id)}?logs={quote(f'step:{step}')}",
        "attempts": attempts,
        "cleared_after": cleared or None,
    }


def _did_without(step: str, again: Execution) -> bool:
    """A later execution has skipped it, or its dynamic output no longer had that key."""
    was_planned = step in again.planned or op_of(step) + UNRESOLVED in again.planned
    return step in again.skipped or (was_planned and again.run.status == "SUCCESS")


def _will_run(step: str, again: Execution) -> bool:
    is_settled = step in again.tries or step in again.skipped
    return not is_settled and step in again.planned


def _attempt(it: Try, number: int, step: str, execution: Execution, wait_of: WaitOf) -> Json:
    run, wait = execution.run, wait_of(execution.run, step, it)
    attempt = {
        "id": f"{run.id}/{number}",
        "queued_at": it.launched_at
        if it.launched_at and it.started_at and it.launched_at <= it.started_at
        else None,
        "started_at": it.started_at,
        "finished_at": it.finished_at,
        "outcome": it.outcome,
        "message": it.message,
        "waits": [wait] if wait else None,
    }
    if run.ended_at and it.started_at and (not it.outcome or _was_terminated(it, run)):
        is_cancelled = run.status == "CANCELED"
        attempt["finished_at"] = it.finished_at or max(run.ended_at, it.started_at)
        attempt |= {
            "outcome": "cancelled" if is_cancelled else "lost",
            "message": None if is_cancelled else execution.trouble,
        }
    return given(attempt)


def _was_terminated(it: Try, run: Run) -> bool:
    return run.status == "CANCELED" and "DagsterExecutionInterruptedError" in (it.message or "")

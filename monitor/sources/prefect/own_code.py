"""The task that holds what is no task's: the flow's failures and retries, and its work at the end."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from monitor.documents.states import STATE_AFTER
from monitor.sources.prefect.replies import FlowRun, State
from monitor.sources.prefect.traits import ITSELF
from monitor.sources.prefect.tries import Json, attempts_in

NOTABLE = timedelta(seconds=2)
BECAUSE_OF_A_TASK = "UnfinishedRun", "states failed"


def own_code(run: FlowRun, states: Sequence[State], tasks: list[Json]) -> Json | None:
    """None where it would tell nothing. While the flow runs and no task does, it keeps the run open."""
    attempts = attempts_in(run.id, states, [])
    if not attempts and run.state_type in ("FAILED", "CRASHED") and run.state:  # before it could start
        attempts = attempts_in(run.id, [State(type="RUNNING", timestamp=run.state.timestamp), run.state], [])
    is_busy = any(it["state"] in ("running", "waiting") for it in reversed(tasks))
    if len(attempts) == 1 and "outcome" not in attempts[0] and (is_busy or not tasks):
        return None
    tried = [it for task in tasks for it in task["attempts"]]
    for attempt in attempts:
        ends = (it["finished_at"] for it in tried if "finished_at" in it)
        until: datetime | None = attempt.get("finished_at")
        attempt["started_at"] = max([attempt["started_at"], *(it for it in ends if not until or it <= until)])
    if not attempts or not (attempts[1:] or _tells(attempts[-1], tasks)):
        return None
    done = [it for it in tasks if it["attempts"] and "outcome" in it["attempts"][-1]]
    state = STATE_AFTER[attempts[-1].get("outcome")]
    if state == "running" and any(it["state"] == "running" for it in tasks):  # in a retry of the flow
        state, attempts, done = "waiting", attempts[:-1], tasks
    return {
        "name": ITSELF,
        "state": state,
        "after": sorted({it["name"] for it in done} - {parent for it in done for parent in it["after"]}),
        "runs_after_failure": True,
        "retry_limit": len(attempts) + (not run.ended_at),
        "attempts": attempts,
    }


def _tells(attempt: Json, tasks: list[Json]) -> bool:
    if "outcome" not in attempt:
        return True
    if attempt["outcome"] in ("finished", "cancelled"):
        return not tasks or (
            attempt["outcome"] == "finished" and attempt["finished_at"] - attempt["started_at"] > NOTABLE
        )
    said = attempt.get("message", "")
    errors = [it["attempts"][-1].get("message", "") for it in tasks if it["state"] == "error"]
    return not any((it and it in said) or any(sign in said for sign in BECAUSE_OF_A_TASK) for it in errors)

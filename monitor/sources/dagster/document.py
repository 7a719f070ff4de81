"""A Dagster run, with its re-executions, as a run document."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any
from urllib.parse import quote

from monitor.documents.schema import AttemptDocument, RunDocument, WaitDocument
from monitor.documents.states import COMPLETED, STATE_AFTER
from monitor.documents.values import given, labels
from monitor.lib.wording import duration
from monitor.sources.dagster.catalogue import Catalogue
from monitor.sources.dagster.causes import Cause
from monitor.sources.dagster.execution import Execution, Try
from monitor.sources.dagster.replies import Run
from monitor.sources.dagster.steps import UNRESOLVED, graph_of, op_of

Json = dict[str, Any]
STATES = {"SUCCESS": "finished", "FAILURE": "error", "CANCELED": "cancelled"}
NOT_STARTED = ("QUEUED", "NOT_STARTED", "STARTING", "MANAGED")
NOTABLE_QUEUE = 60  # seconds
FIRST_IS_GONE = "Dagster no longer has the first run, so a wait may only be the time until a re-execution."
ITSELF = "(run)"  # the task that holds a failure which is no step's


@dataclass(frozen=True, slots=True)
class Surroundings:
    scenario: str
    link: str
    catalogue: Catalogue
    cause: Cause
    usual_steps: Collection[str]
    wait_of: Callable[[Run, str, Try], WaitDocument | None]


def run_document(family: Sequence[Execution], around: Surroundings) -> Json:
    """`family` has the first run, and then its re-executions."""
    family = [family[0], *(it for it in family[1:] if it.tries or it.run.status != "CANCELED")]
    first, last, catalogue = family[0].run, family[-1].run, around.catalogue
    graph = graph_of(family, () if last.ended_at else around.usual_steps)
    pools = catalogue.pools_of(first.pipelineSnapshotId if first.allPools else None)
    groups = catalogue.groups_of(first)
    priorities = _priorities(family[0])
    tasks = [
        given(
            {
                "name": step,
                "after": parents,
                "group": groups.get(step) or op_of(step).rpartition(".")[0] or None,
                "connection": pools.get(op_of(step)),
                "priority": priorities.get(op_of(step)),
                **_tries(step, family, around),
            }
        )
        for step, parents in graph.items()
    ]
    state, gone = _state(family, tasks), FIRST_IS_GONE * bool(first.rootRunId)
    tasks += _failures_of_the_run(family)
    is_backfill, tags = "dagster/backfill" in first.tag, first.tag
    return {
        "scenario": around.scenario,
        "key": first.key,
        "state": state,
        "run_type": "backfill" if is_backfill else "scheduled" if around.cause.due_at else "triggered",
        "date": _date_of(tags.get("dagster/partition") or tags.get("dagster/asset_partition_range_end", "")),
        "planned_at": around.cause.due_at or first.creationTime,
        "started_at": first.startTime,
        "finished_at": max(it.run.ended_at or it.run.creationTime for it in family)
        if state in STATES.values()
        else None,
        "triggered_by": around.cause.runs or None,
        "initiator": (
            tags.get("dagster/schedule_name") or tags.get("dagster/sensor_name") or tags.get("user", "")
        )[:250],
        "url": f"{around.link}/runs/{quote(last.id)}",
        "dependencies_known": family[0].plan.executionPlan is not None,
        "caveat": " ".join(filter(None, [around.cause.doubt, gone, *(_queue_note(it.run) for it in family)])),
        "limit": _most_at_once(family[0]),
        "connections": {
            it: {"limit": size} for it in set(pools.values()) if (size := catalogue.limit_of(it))
        },
        **labels(catalogue.owners_of(first, graph), tags_of(first)),
        "tasks": tasks,
    }


def tags_of(run: Run) -> list[str]:
    return [f"{key}={it}" if it else key for key, it in run.tag.items() if not key.startswith("dagster")]


def _tries(step: str, family: Sequence[Execution], around: Surroundings) -> Json:
    attempts, cleared, latest, where = list[Json](), list[str](), None, family[0].run
    for execution in family:
        for number, it in enumerate(execution.tries.get(step, ()), 1):
            if attempts and latest and latest.outcome == "error" and latest.retry_after is None:
                cleared.append(attempts[-1]["id"])
            latest, where = it, execution.run
            attempts += [_attempt(it, number, step, execution, around)] if it.started_at else []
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
        "url": f"{around.link}/runs/{quote(where.id)}?logs={quote(f'step:{step}')}",
        "attempts": attempts,
        "cleared_after": cleared or None,
    }


def _did_without(step: str, again: Execution) -> bool:
    """A later execution has skipped it, or its dynamic output no longer had that key."""
    was_planned = any(it.key in (step, op_of(step) + UNRESOLVED) for it in again.plan.steps)
    return step in again.skipped or (was_planned and again.run.status == "SUCCESS")


def _will_run(step: str, again: Execution) -> bool:
    is_settled = step in again.tries or step in again.skipped
    return not is_settled and any(it.key == step for it in again.plan.steps)


def _attempt(it: Try, number: int, step: str, execution: Execution, around: Surroundings) -> Json:
    run, wait = execution.run, around.wait_of(execution.run, step, it)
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


def _state(family: Sequence[Execution], tasks: list[Json]) -> str:
    """A re-execution of some steps may succeed, and leave others failed."""
    if any(not it.run.ended_at for it in family):
        return "waiting" if len(family) == 1 and family[0].run.status in NOT_STARTED else "running"
    state = STATES[family[-1].run.status]
    is_incomplete = len(family) > 1 and any(it["state"] in ("error", "waiting", "cancelled") for it in tasks)
    return STATES[family[0].run.status] if state == "finished" and is_incomplete else state


def _failures_of_the_run(family: Sequence[Execution]) -> list[Json]:
    """Those that are no step's, such as a failed launch, with the start that got past them."""
    attempts: list[Json] = []
    for it in family:
        tries = (its[-1] for its in it.tries.values())
        has_a_cause = any(one.started_at and one.outcome in (None, "error") for one in tries)
        if it.run.status == "FAILURE" and not has_a_cause:
            at, result = it.run.ended_at, {"outcome": "error", "message": it.trouble}
        elif attempts and attempts[-1]["outcome"] == "error" and it.run.startTime:
            at, result = it.run.startTime, {"outcome": "finished"}
        else:
            continue
        attempts.append({"id": f"{it.run.id}/1", "started_at": at, "finished_at": at, **result})
    if not attempts:
        return []
    state = attempts[-1]["outcome"]
    return [{"name": ITSELF, "state": state, "after": [], "retry_limit": len(attempts), "attempts": attempts}]


def _priorities(it: Execution) -> dict[str, int]:
    found: dict[str, int] = {}
    for step in it.plan.steps:
        with suppress(ValueError):
            found |= {
                op_of(step.key): int(one.value) for one in step.metadata if one.key == "dagster/priority"
            }
    return {op: priority for op, priority in found.items() if abs(priority) < 2**31}


def _most_at_once(it: Execution) -> int | None:
    """Dagster does not tell of one that is set on the job itself."""
    with suppress(LookupError, TypeError, AttributeError):
        config = (it.plan.runConfig or {})["execution"]["config"]
        if isinstance(most := config.get("multiprocess", config)["max_concurrent"], int) and most > 0:
            return most
    return 1 if it.is_in_one_process else None


def _queue_note(run: Run) -> str:
    waited = (run.startTime - run.creationTime).total_seconds() if run.startTime else 0
    who = "A re-execution" if run.rootRunId else "It"
    return f"{who} waited {duration(waited)} to be launched, as in Dagster's run queue." * (
        waited > NOTABLE_QUEUE
    )


def _date_of(partition: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(found[0]) if (found := re.search(r"\d{4}-\d\d-\d\d", partition)) else None
    return None


def keep_what_was_deleted(stored: RunDocument, incoming: RunDocument) -> None:
    """The tries of an execution that Dagster no longer has."""
    tasks = {it["name"]: it for it in incoming["tasks"]}
    present = {run_of(it) for task in tasks.values() for it in task["attempts"]}
    for before in stored["tasks"]:
        if gone := [it for it in before["attempts"] if run_of(it) not in present]:
            task = tasks.setdefault(before["name"], before | {"attempts": []})
            task["state"] = task["state"] if task["attempts"] else before["state"]
            task["after"] = sorted({*task["after"], *before["after"]})
            task["attempts"], task["retry_limit"] = gone + task["attempts"], task["retry_limit"] + len(gone)
            incoming["planned_at"] = stored["planned_at"]
    for task in tasks.values():
        task["after"] = [it for it in task["after"] if it in tasks]
    incoming["tasks"] = list(tasks.values())


def run_of(attempt: AttemptDocument) -> str:
    return attempt.get("id", "").partition("/")[0]

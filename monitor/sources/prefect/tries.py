"""A task run's tries. Its row has only the start of the first, and the end of the last."""

import re
from collections.abc import Iterable
from typing import Any

from monitor.documents.states import Outcome
from monitor.documents.values import given
from monitor.sources.prefect.client import Client, any_of
from monitor.sources.prefect.replies import LogLine, State, TaskRun

OUTCOMES: dict[str, Outcome] = {
    "COMPLETED": "finished",
    "FAILED": "error",
    "CRASHED": "lost",
    "CANCELLED": "cancelled",
}
WRAPPED = re.compile(r"^(Task|Flow) run encountered an exception:? ")
RETRIED = re.compile(r"Task run failed with exception: (.*) - Retry \d+/\d+ will start", re.DOTALL)
CALL = re.compile(r"(\w+)\((['\"])(.*)\2\)", re.DOTALL)

Json = dict[str, Any]


def tries_of(task: TaskRun, client: Client) -> list[Json]:
    if not task.state or not (task.start_time or task.ended_at):
        return []
    if task.run_count <= 1 and task.state.type != "SCHEDULED":
        began = State(type="RUNNING", timestamp=task.start_time or task.state.timestamp)
        return attempts_in(task.id, [began, *([task.state] if task.ended_at else [])], [])
    states = client.listed(State, "/task_run_states/", task_run_id=task.id)
    lines = client.each(
        LogLine,
        "logs",
        logs={"task_run_id": any_of([task.id]), "text": {"query": "Retry"}},
        sort="TIMESTAMP_ASC",
    )
    errors = [found[1] for it in lines if (found := RETRIED.match(it.message))]
    return attempts_in(task.id, sorted(states, key=lambda it: it.timestamp), errors)


def message_of(state: State) -> str | None:
    return WRAPPED.sub("", state.message or "") or None


def outcome_of(state: State) -> Outcome:
    return "timeout" if state.name == "TimedOut" else OUTCOMES.get(state.type, "error")


def attempts_in(run_id: str, states: Iterable[State], errors: list[str]) -> list[Json]:
    """The exception of a task's try that is repeated is only in the log, from which `errors` are."""
    found: list[Json] = []
    for state in states:
        is_open = found and "outcome" not in found[-1]
        if state.type == "RUNNING" and is_open and state.name == "Retrying":  # at once, with no pause
            found[-1] |= {
                "finished_at": state.timestamp,
                "outcome": "error",
                "message": _error(errors, len(found)) or message_of(state),
            }
            is_open = False
        if state.type == "RUNNING" and not is_open:
            found.append({"id": f"{run_id}/{len(found) + 1}", "started_at": state.timestamp})
        elif is_open and state.type in (*OUTCOMES, "SCHEDULED"):
            message = (state.type == "SCHEDULED" and _error(errors, len(found))) or message_of(state)
            found[-1] |= {
                "finished_at": max(state.timestamp, found[-1]["started_at"]),
                "outcome": outcome_of(state),
            }
            found[-1]["message"] = None if state.type == "COMPLETED" else message
    return list(map(given, found))


def _error(errors: list[str], number: int) -> str | None:
    text = errors[number - 1] if number <= len(errors) else None
    return f"{call[1]}: {call[3]}" if text and (call := CALL.fullmatch(text)) else text

"""Works out what a document leaves unsaid: outcomes, states, the run's span and its date."""

import datetime as dt
from collections import Counter
from typing import Final
from zoneinfo import ZoneInfo

from monitor.documents.levels import levels
from monitor.documents.schema import AttemptDocument, RunDocument, TaskDocument
from monitor.documents.states import (
    ACTIVE_RUN_STATES,
    COMPLETED,
    DEFAULT_RETRY_LIMIT,
    STATE_AFTER,
    RunState,
    TaskState,
)
from monitor.lib.refusals import Refusal, check_size, quote

BEFORE_ALL = dt.datetime.min.replace(tzinfo=dt.UTC)
STATES_OF_A_LAST_ATTEMPT: Final = "error", "warning", "cancelled"  # they are outcomes too


def spell_out(document: RunDocument) -> None:
    """Write on each task what the document says of all, so that tasks can be merged one by one."""
    observed_at = document.get("observed_at")
    for task in document["tasks"]:
        if observed_at:
            task.setdefault("observed_at", observed_at)
        if len(task.get("attempts", ())) > 1:
            task["attempts"] = in_order(_without_repeats(task["attempts"]))


def use_up_tries(run: RunDocument, spelt_out: set[str]) -> None:
    """A source that reports a run as failed will not try its failed tasks again, unless it says so."""
    for at, task in enumerate(run["tasks"]):
        if task["state"] == "error" and task["name"] not in spelt_out:
            limit = min(task.get("retry_limit", DEFAULT_RETRY_LIMIT), len(task["attempts"]))
            run["tasks"][at] = {**task, "retry_limit": limit}


def settle(document: RunDocument) -> dict[str, int]:
    """Complete the document in place and check its graph. Returns each task's level."""
    tasks = document["tasks"]
    for task in tasks:
        _settle_task(task)
    check_size(len(tasks), sum(len(task["after"]) for task in tasks))
    task_levels = levels({task["name"]: task["after"] for task in tasks})
    names = Counter(milestone["name"] for milestone in document.get("milestones", ()))
    for milestone in document.get("milestones", ()):
        if names[milestone["name"]] > 1:
            raise Refusal(f"the milestone name {quote(milestone['name'])} is used twice")
        for name in milestone["tasks"]:
            if name not in task_levels:
                raise Refusal(f"milestone {quote(milestone['name'])}: unknown task {quote(name)}")
    document.setdefault("dependencies_known", True)
    if document.get("caveat") == "":
        del document["caveat"]
    if "state" not in document:
        document["state"] = _run_state(document)
    _settle_span(document)
    return task_levels


def default_date(document: RunDocument) -> dt.date | None:
    start = document.get("started_at") or document.get("planned_at")
    return start.astimezone(ZoneInfo(document.get("timezone", "UTC"))).date() if start else None


def end_blocked(document: RunDocument) -> None:
    """For a settled run in which nothing can go on."""
    document["state"] = _ended_state({task["state"] for task in document["tasks"]})
    _settle_span(document)


def _settle_task(task: TaskDocument) -> None:
    after = task.setdefault("after", [])
    if len(after) > 1 and len(set(after)) < len(after):
        task["after"] = list(dict.fromkeys(after))
    attempts = task.setdefault("attempts", [])
    if len(attempts) > 1:
        attempts = task["attempts"] = in_order(attempts)
    settle_outcomes(attempts, task.get("state"))
    if "state" not in task:
        task["state"] = task_state(task)


def settle_outcomes(attempts: list[AttemptDocument], state: TaskState | None) -> None:
    if attempts and "outcome" not in attempts[-1] and "finished_at" in attempts[-1]:
        # A task said to have failed did not succeed at its last attempt.
        attempts[-1]["outcome"] = state if state in STATES_OF_A_LAST_ATTEMPT else "finished"
    for attempt in attempts[:-1]:
        if "finished_at" in attempt:
            attempt.setdefault("outcome", "finished")


def task_state(task: TaskDocument) -> TaskState:
    last: AttemptDocument = task["attempts"][-1] if task["attempts"] else {}
    if "resolved_at" in task and task["resolved_at"] >= last.get("started_at", BEFORE_ALL):
        return "resolved"
    state = STATE_AFTER[last.get("outcome")] if task["attempts"] else "waiting"
    if state == "waiting" and any("finished_at" not in hold for hold in task.get("holds", ())):
        return "held"
    return state


def _without_repeats(attempts: list[AttemptDocument]) -> list[AttemptDocument]:
    """Exports that overlap list an attempt twice, perhaps once as running and once as ended."""
    ended = {a.get("started_at") for a in attempts if "finished_at" in a or "outcome" in a}
    kept: dict[object, AttemptDocument] = {}
    for position, attempt in enumerate(attempts):
        if "id" in attempt or "started_at" not in attempt:
            kept[position] = attempt
        elif "finished_at" in attempt or "outcome" in attempt or attempt["started_at"] not in ended:
            kept[attempt["started_at"], attempt.get("finished_at")] = attempt
    return list(kept.values())


def in_order(attempts: list[AttemptDocument]) -> list[AttemptDocument]:
    """By time. An attempt with no times stays behind the one that it was listed after."""
    keyed = []
    key = (BEFORE_ALL, BEFORE_ALL)
    for position, attempt in enumerate(attempts):
        if moment := attempt.get("started_at") or attempt.get("finished_at"):
            key = (moment, attempt.get("finished_at", moment))
        keyed.append((key, position))
    return [attempts[position] for _, position in sorted(keyed)]


def _run_state(document: RunDocument) -> RunState:
    tasks = document["tasks"]
    states = {task["state"] for task in tasks}
    if states and states <= COMPLETED:
        return "finished"
    if "running" in states:
        return "running"
    if "finished_at" in document:
        return _ended_state(states)
    untouched = states <= {"waiting", "held"} and not any(task["attempts"] for task in tasks)
    # Whether a failure has ended it is for the readiness function to say: see `monitor.store.verdicts`.
    return "waiting" if untouched and "started_at" not in document else "running"


def _ended_state(states: set[TaskState]) -> RunState:
    return "error" if "error" in states else "cancelled" if "cancelled" in states else "finished"


def _settle_span(document: RunDocument) -> None:
    """A run's span covers all its attempts, whatever its source says."""
    moments = [task["resolved_at"] for task in document["tasks"] if "resolved_at" in task]
    for task in document["tasks"]:
        for attempt in task["attempts"]:
            if "started_at" in attempt:
                moments.append(attempt["started_at"])
            if "finished_at" in attempt:
                moments.append(attempt["finished_at"])
    if "started_at" in document:
        moments.append(document["started_at"])
    own_end = document.pop("finished_at", None)
    if own_end is None and any(task["state"] == "running" for task in document["tasks"]):
        own_end = document.get("observed_at")  # it was stopped in mid-task, by then at the latest
    if moments:
        document["started_at"] = min(moments)
    if document["state"] not in ACTIVE_RUN_STATES and (moments or own_end):
        document["finished_at"] = max([*moments, own_end] if own_end else moments)

"""A settled document as it stood at an earlier moment."""

from collections.abc import Collection
from datetime import datetime

from monitor.documents.defaults import task_state
from monitor.documents.levels import levels
from monitor.documents.limits import set_limits
from monitor.documents.schema import AttemptDocument, HoldDocument, RunDocument, TaskDocument
from monitor.documents.states import COMPLETED


def rewound(document: RunDocument, moment: datetime) -> RunDocument:
    if "finished_at" in document and document["finished_at"] <= moment:
        return document
    run = document.copy()
    run.pop("finished_at", None)
    _restore_limits(run, moment)
    started = "started_at" in run and run["started_at"] <= moment
    run["state"] = "running" if started else "waiting"
    if not started:
        run.pop("started_at", None)

    originals = {task["name"]: task for task in document["tasks"]}
    tasks: dict[str, TaskDocument] = {}
    for name in levels({name: task["after"] for name, task in originals.items()}):
        task = tasks[name] = _task_at(originals[name], moment)
        # A skip, or a task that does nothing, has no time of its own: it is known once the parents are done.
        final, attempts = originals[name]["state"], originals[name]["attempts"]
        due = attempts or all(tasks[parent]["state"] in COMPLETED for parent in task["after"])
        if started and due and final in ("skipped", "finished") and task["attempts"] == attempts:
            task["state"] = final
    run["tasks"] = [tasks[name] for name in originals]
    return run


def stuck_by_then(document: RunDocument, then: RunDocument, stuck: Collection[str]) -> set[str]:
    """The tasks that have been stuck ever since, and those that stayed so until someone cleared them."""
    return {
        now["name"]
        for now, before in zip(document["tasks"], then["tasks"], strict=True)
        if (now["name"] in stuck and (now["state"], now["attempts"]) == (before["state"], before["attempts"]))
        or (before["state"] == "error" and before["attempts"][-1].get("id") in now.get("cleared_after", ()))
    }


def _restore_limits(run: RunDocument, moment: datetime) -> None:
    if later := [change for change in run.get("limit_changes", ()) if change["at"] > moment]:
        set_limits(run, min(later, key=lambda change: change["at"])["before"])
        run["limit_changes"] = [change for change in run["limit_changes"] if change["at"] <= moment]


def _task_at(original: TaskDocument, moment: datetime) -> TaskDocument:
    task = original.copy()
    task["attempts"] = []
    task.pop("source_state", None)
    for attempt in original["attempts"]:
        if "finished_at" in attempt and attempt["finished_at"] <= moment:
            task["attempts"].append(attempt)
        elif "started_at" in attempt and attempt["started_at"] <= moment:
            task["attempts"].append(_reopened(attempt))
    if "holds" in task:
        task["holds"] = [_hold_at(hold, moment) for hold in task["holds"] if hold["started_at"] <= moment]
    if "resolved_at" in task and task["resolved_at"] > moment:
        del task["resolved_at"]
    task["state"] = task_state(task)
    return task


def _reopened(attempt: AttemptDocument) -> AttemptDocument:
    reopened = attempt.copy()
    reopened.pop("finished_at", None)
    reopened.pop("outcome", None)
    reopened.pop("message", None)
    reopened.pop("release_seconds", None)
    return reopened


def _hold_at(hold: HoldDocument, moment: datetime) -> HoldDocument:
    released = "finished_at" in hold and hold["finished_at"] <= moment
    return hold if released else {"started_at": hold["started_at"]}

"""What a task's detail panel shows."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from django.http import QueryDict

from monitor.analysis import snapshot
from monitor.analysis.blockers import blocked_tasks, shown_state
from monitor.analysis.critical import critical_path
from monitor.analysis.path import path_end
from monitor.analysis.precedence import Precedence
from monitor.analysis.prediction import Prediction, continued, is_predicted, predicted_path
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.waiting import waiting_for
from monitor.documents.states import COMPLETED, FAILURES, URGENCY
from monitor.functions.readiness import readiness
from monitor.lib.urls import ids
from monitor.lib.wording import duration
from monitor.models import Run, Task
from monitor.sources.registry import logs_of
from monitor.sources.traits import traits_of
from monitor.store.read import StoredRun, cached_run
from monitor.views.operating import operating

MOST_RELATIVES = 12
MOST_ATTEMPTS = 200

Predictor = Callable[[Run], Prediction | None]  # the forecast is a layer above, so the caller brings it
Links = Callable[[Task], dict[str, Any]]  # likewise


def task_panel(row: Task, query: QueryDict, predict: Predictor, links: Links) -> dict[str, Any]:
    stored = cached_run(row.run)
    graph = Precedence(run := stored.snapshot())
    task = run.tasks[row.named_task.name]
    prediction = predict(row.run) if task.state not in COMPLETED else None
    (verdict,) = readiness(row.run_id, [row.id])
    chosen = max(ids(query, "attempt"), default=None)
    return {
        **_recorded(row, stored, run),
        **_path(graph, task, prediction, bool(query.get("path"))),
        **(_log(row, chosen) if task.attempts and not row.run.dispatched and logs_of(row.run) else {}),
        "readiness": verdict,
        "waiting_for": waiting_for(
            graph, task, verdict.ready_for_execution, verdict.next_retry_at is not None, traits_of(row.run)
        ),
        "operating": row.run.dispatched and operating(row, task.name in stored.stuck, chosen),
        "estimate": prediction and prediction.estimate(task.name, run.moment(run.duration)),
        "lacks_prediction": task.state == "waiting"
        and not task.attempts
        and run.active
        and run.dependencies_known,
        "links": links(row),
    }


def past_task_panel(row: Task, query: QueryDict, at: datetime) -> dict[str, Any]:
    """Readiness, actions, logs and estimates are known only for the present, so it has none of them."""
    stored = cached_run(row.run)
    graph = Precedence(run := stored.snapshot(at))
    task = run.tasks[row.named_task.name]
    return {
        **_recorded(row, stored, run),
        **_path(graph, task, None, bool(query.get("path"))),
        "at": at,
        "waiting_for": waiting_for(graph, task, ready=True, backing_off=False, traits=traits_of(row.run)),
    }


def _recorded(row: Task, stored: StoredRun, run: snapshot.Snapshot) -> dict[str, Any]:
    task, blocked = run.tasks[row.named_task.name], blocked_tasks(run)
    children = [other for other in run.tasks.values() if task.name in other.parents]
    return {
        "row": row,
        "stored": stored,
        "run": run,
        "task": task,
        "state": shown_state(task, blocked),
        "attempts": [_attempt(number, it) for number, it in enumerate(task.attempts, 1)][-MOST_ATTEMPTS:],
        "relatives": [
            _relatives("Parents", "parents_of", [run.tasks[name] for name in task.parents], blocked),
            _relatives("Children", "children_of", children, blocked),
        ],
        "settings": _settings(run, task),
    }


def _log(row: Task, chosen: int | None) -> dict[str, Any]:
    """That of a failure is fetched without a click."""
    attempts = row.attempts.order_by("-number")
    attempt = (chosen and attempts.filter(number=chosen).first()) or attempts.first()
    return {"logged": attempt, "opens_log": bool(attempt and (chosen or attempt.outcome in FAILURES))}


def _path(
    graph: Precedence, task: snapshot.Task, prediction: Prediction | None, wanted: bool
) -> dict[str, Any]:
    run = graph.run
    if prediction and is_predicted(future := Precedence(continued(run, prediction)), run, task.name):
        path = predicted_path(future, run, task.name) if wanted else None
        return {"has_path": True, "path_note": path and path.note, "path": path}
    end = path_end(graph, task.name)
    return {
        "has_path": end.node is not None,
        "path_note": end.note,
        "path": critical_path(Scheduling(graph), task.name) if wanted and end.node else None,
    }


def _attempt(number: int, attempt: snapshot.Attempt) -> dict[str, Any]:
    state = attempt.outcome or ("running" if attempt.running else "unknown")
    return {
        **attempt.details,
        "message": attempt.message,
        "number": number,
        "state": state,
        "waited": [
            {**it, "seconds": (it["finished_at"] - it["started_at"]).total_seconds()}
            for it in attempt.details.get("waits", ())[-5:]
        ],
        "seconds": attempt.seconds,
    }


def _relatives(heading: str, parameter: str, tasks: list[snapshot.Task], blocked: set[str]) -> dict[str, Any]:
    shown = sorted(tasks, key=lambda task: (URGENCY.index(task.state), task.title.label))[:MOST_RELATIVES]
    return {
        "heading": heading,
        "parameter": parameter,
        "count": len(tasks),
        "shown": [(task.title, shown_state(task, blocked)) for task in shown],
    }


def _settings(run: snapshot.Snapshot, task: snapshot.Task) -> list[tuple[str, object]]:
    details = task.details
    group, connection = details.get("group", ""), details.get("connection", "")
    settings = {
        "Group": _with_capacity(group, run.details.get("groups", {}).get(group)),
        "Connection": _with_capacity(connection, run.details.get("connections", {}).get(connection)),
        "Weight": f"{task.weight:g}",
        "Priority": str(details["priority"]),
        "Tries": f"at most {details['retry_limit']}" if details["retryable"] else "not tried again by itself",
        "Backoff": "backoff_seconds" in details and duration(details["backoff_seconds"]),
        "Timeout": "timeout_seconds" in details and duration(details["timeout_seconds"]),
        "Exclusive with": ", ".join(details.get("exclusive", ())),
        "Multiday": details.get("multiday", "").replace("_", " "),
        "Sensor": details.get("sensor") and "yes",
        "Slot": details.get("slotless") and "holds none while it waits",
        "Owners": ", ".join(run.details.get("owners", ())),
    }
    return [(name, value) for name, value in settings.items() if value]


def _with_capacity(name: str, capacity: Any) -> str:
    limits = ", ".join(f"{setting} {value:g}" for setting, value in (capacity or {}).items())
    return f"{name} ({limits})" if limits else name

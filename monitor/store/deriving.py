"""Turns a settled document into its rows, with all that is derived from it."""

import datetime as dt
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import Any

from django.conf import settings
from pydantic_core import to_jsonable_python

from monitor.analysis.blockers import blocked_tasks
from monitor.analysis.figures import figures
from monitor.analysis.path import path_end, walk_back
from monitor.analysis.precedence import Precedence
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import Snapshot, Task, snapshot_of, timed_attempts
from monitor.analysis.summary import summarise
from monitor.documents.defaults import default_date
from monitor.documents.references import stated_links
from monitor.documents.schema import AttemptDocument, RunDocument
from monitor.documents.states import COMPLETED, DEFAULT_RETRY_LIMIT, FAILURES, SUCCESSES
from monitor.store.rows import AttemptRow, Identity, LinkRow, Rows, RunRow, SummaryRow, TaskRow

RUN_DETAILS = frozenset(
    {
        "caveat",
        "limit",
        "limit_inferred",
        "load",
        "groups",
        "connections",
        "milestones",
        "schedule",
        "limit_changes",
        *("url", "owners", "tags", "variant", "note", "triggered_by", "inside"),
    }
)
TASK_DETAILS = frozenset(
    {
        *("timeout_seconds", "exclusive", "multiday", "holds", "resolved_at", "own_after"),
        *("sensor", "slotless", "source_state", "url", "runs_after_failure", "teardown"),
        *("waits_for", "triggers", "cleared_after", "map_label"),
    }
)
STILL_OPEN = frozenset({"waiting", "running", "held"})


def rows_of(
    document: RunDocument,
    levels: dict[str, int],
    ids: Identity,
    heard_at: dt.datetime,
    stuck: Collection[str],
) -> Rows:
    run = snapshot_of(document, heard_at, stuck, order=levels)
    run_row = _run_row(run, ids, heard_at)
    completed = {name for name, task in run.tasks.items() if task.state in COMPLETED}
    all_completed = len(completed) == len(run.tasks)
    blocked = set() if all_completed else blocked_tasks(run)
    critical, summary = ({}, None) if run.active else _in_hindsight(run, ids)
    named_id = ids.named_tasks.__getitem__
    children = _children(document, ids, completed) if run_row.stale_at else {}

    tasks, attempts = [], []
    for position, task in enumerate(document["tasks"]):
        name, after = task["name"], task["after"]
        task_id = ids.tasks[name]
        for number, attempt in enumerate(task["attempts"], 1):
            attempts.append(_attempt_row(task_id, number, attempt))
        tasks.append(
            TaskRow(
                task_id,
                ids.run,
                named_id(name),
                position,
                task["state"],
                task.get("observed_at"),
                list(map(named_id, after)),
                task.get("group") or None,
                task.get("connection") or None,
                task.get("weight", 1.0),
                task.get("priority", 0),
                task.get("retry_limit", DEFAULT_RETRY_LIMIT),
                task.get("retryable", True),
                task.get("backoff_seconds"),
                _details(task, TASK_DETAILS),
                levels[name],
                len(after),
                len(after) if all_completed else len(completed.intersection(after)),
                name in blocked,
                *_attempts_summary(run.tasks[name]),
                critical.get(name),
                children.get(name),
            )
        )
    return Rows(run_row, tasks, attempts, _link_rows(document, run_row), summary)


def _run_row(run: Snapshot, ids: Identity, heard_at: dt.datetime) -> RunRow:
    document, counted = run.details, figures(run)
    # An instant, with attempts of unknown length in it, is no measure of the run.
    unknown = not run.duration and any(
        None in (it.start, it.end) for task in run.tasks.values() for it in task.attempts
    )
    measured = not run.active and "started_at" in document and not unknown
    is_mirrored_live = run.active and not ids.dispatched
    states: dict[str, int] = {}
    for task in run.tasks.values():
        states[task.state] = states.get(task.state, 0) + 1
    successes = [
        end - start for start, end, _, it in timed_attempts(run.tasks.values()) if it.outcome in SUCCESSES
    ]
    return RunRow(
        id=ids.run,
        scenario_id=ids.scenario,
        key=document["key"],
        date=document.get("date") or default_date(document),
        date_given="date" in document,
        iteration=document.get("iteration") or None,
        version=document.get("version") or None,
        state=document["state"],
        run_type=document.get("run_type"),
        scheduled_for=document.get("scheduled_for"),
        logical_date=document.get("logical_date"),
        end_inferred=ids.end_inferred,
        planned_at=document.get("planned_at"),
        started_at=document.get("started_at"),
        finished_at=document.get("finished_at"),
        observed_at=document.get("observed_at"),
        heard_at=heard_at,
        stale_at=heard_at + settings.TASKER_STALE_AFTER if is_mirrored_live else None,
        revision=ids.revision,
        dispatched=ids.dispatched,
        initiator=document.get("initiator") or None,
        source_id=ids.source,
        source_system=document.get("source_system") or None,
        timezone=document.get("timezone"),
        dependencies_known=document["dependencies_known"],
        details=_details(document, RUN_DETAILS),
        task_count=counted.task_count,
        try_count=counted.try_count,
        task_states=states,
        completed_count=sum([number for state, number in states.items() if state in COMPLETED]),
        success_count=len(successes),
        success_seconds=round(sum(successes), 6),
        retried=any(len(task.attempts) > 1 for task in run.tasks.values()),
        duration=run.duration if measured else None,
        processing_time=counted.processing_time if measured else None,
        busy_time=counted.busy_time if measured else None,
        edge_count=sum(len(it.parents) for it in run.tasks.values()) if is_mirrored_live else None,
    )


def _children(document: RunDocument, ids: Identity, completed: set[str]) -> dict[str, list[int]]:
    """Of the tasks that have yet to complete."""
    children = defaultdict(list)
    for task in document["tasks"]:
        for parent in task["after"]:
            if parent not in completed:
                children[parent].append(ids.named_tasks[task["name"]])
    return children


def _link_rows(document: RunDocument, run: RunRow) -> list[LinkRow]:
    at = run.started_at or run.planned_at or run.finished_at or run.heard_at
    return [
        LinkRow(run.id, it.field, it.own_task, it.began or at, *it.target) for it in stated_links(document)
    ]


def _attempt_row(task_id: int, number: int, attempt: AttemptDocument) -> AttemptRow:
    return AttemptRow(
        task_id,
        number,
        attempt.get("queued_at"),
        attempt.get("started_at"),
        attempt.get("finished_at"),
        attempt.get("release_seconds"),
        attempt.get("outcome"),
        attempt.get("id"),
        attempt.get("message") or None,
        to_jsonable_python(attempt["waits"]) if "waits" in attempt else None,
    )


Moment = dt.datetime | None


def _attempts_summary(task: Task) -> tuple[int, bool, bool, Moment, Moment, Moment, Moment, float | None]:
    """The columns from `try_count` to `last_duration`."""
    started = ended = attempted = failed = length = None
    any_failed, timed_out = task.state == "error", False
    for attempt in task.details["attempts"]:
        start, ended = attempt.get("started_at"), attempt.get("finished_at")
        started, attempted = started or start, ended or start
        length = (ended - start).total_seconds() if start and ended else None
        if attempt.get("outcome") in FAILURES:
            any_failed, failed = True, attempted or failed
            timed_out = timed_out or attempt["outcome"] == "timeout"
    if task.state in STILL_OPEN:
        ended = None
    elif task.state == "resolved":
        ended = task.details.get("resolved_at", ended)
    return len(task.attempts), any_failed, timed_out, started, ended, attempted, failed, length


def _in_hindsight(run: Snapshot, ids: Identity) -> tuple[dict[str, float], Callable[[], SummaryRow]]:
    """Each task's seconds on the critical path, and the summary."""
    graph = Precedence(run)
    last = path_end(graph).node
    steps = walk_back(graph, last) if last else []
    critical = {step.task.name: round(step.retry + step.work, 6) for step in steps}

    def summary() -> SummaryRow:
        it = summarise(Scheduling(graph), ids.named_tasks, critical)
        layout = {"places": it.places, "limits": it.limits}
        return SummaryRow(ids.run, it.timings.tobytes(), it.spans.tobytes(), layout, it.handover)

    return critical, summary


def _details(document: Mapping[str, object], keys: frozenset[str]) -> Any:
    if keys.isdisjoint(document):
        return None
    return to_jsonable_python({key: document[key] for key in keys.intersection(document)})

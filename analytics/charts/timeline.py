"""The data that the run page's chart is drawn from. Times are seconds since the run's start."""

from collections.abc import Mapping, Sequence
from itertools import chain, islice
from math import inf
from typing import Any
from urllib.parse import urlencode

from django.utils import timezone

from analytics.charts.curves import Band, bands, curves_of_run, title_of
from analytics.explaining.diagnosis import NOTABLE_SHARE
from analytics.explaining.explanation import Explanation
from analytics.explaining.findings import Finding
from analytics.milestones.card import Card
from monitor.analysis.blockers import blocked_tasks, shown_state
from monitor.analysis.limits import WHOLE, Part
from monitor.analysis.precedence import Precedence
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import Attempt, Task
from monitor.lib.urls import path_of

MOST_CURVES = 30
MOST_ROWS_UNASKED, FIRST_ROWS = 1000, 200
LONGEST_MESSAGE = 160

Bar = list[Any]  # kind, start, end, and for an attempt its number and message


def timeline(
    explanation: Explanation,
    query: Mapping[str, object],
    cards: Sequence[Card] = (),
    beside: Scheduling | None = None,
) -> dict[str, Any]:
    """`beside` is another run, or this one as it was, which is drawn faintly on the same axis.

    Of a large run it has the first rows in each order, until the page's `query` asks for more.
    """
    run, scheduling, path = explanation.run, explanation.scheduling, explanation.path
    steps = {link.step.task.name: number for number, link in enumerate(path.links, 1)} if path else {}
    slack, future = path.slack if path else {}, explanation.future
    timed = (future or scheduling.graph).of_task

    def first_start(task: Task) -> tuple[float, int]:
        return nodes[0].start if (nodes := timed.get(task.name)) else inf, steps.get(task.name, 0)

    tasks = sorted(run.tasks.values(), key=first_start)
    if len(tasks) > MOST_ROWS_UNASKED and not (
        query.get("every") or query.get("find") or query.get("rows") == "all"
    ):
        failed = (it.name for it in tasks if it.state == "error")
        first = {*islice(chain(steps, failed), FIRST_ROWS), *(it.name for it in tasks[:FIRST_ROWS])}
        tasks = [it for it in tasks if it.name in first]
    waits: dict[str, list[Bar]] = {it.name: [] for it in tasks}
    for wait in scheduling.waits:
        if wait.end > wait.start and wait.task.name in waits:
            waits[wait.task.name].append(["wait", round(wait.start, 4), round(wait.end, 4)])
    blocked = blocked_tasks(run)
    rows = [
        {
            "id": explanation.stored.task_ids[task.name],
            "label": task.title.label,
            "state": shown_state(task, blocked),
            "step": steps.get(task.name, 0),
            "slack": round(slack[task.name], 4) if task.name in slack else None,
            "bars": _other(beside, task)
            + waits[task.name]
            + _bars(scheduling.graph, task)
            + _predicted(future, task, run.duration),
        }
        for task in tasks
    ]
    return {
        "origin": run.origin.timestamp(),
        "duration": run.duration,
        "until": max((future or scheduling).run.duration, beside.run.duration if beside else 0),
        "predicts": future is not None,
        "deadlines": [[card.name, run.offset(card.deadline)] for card in cards if card.deadline],
        "zone": timezone.get_current_timezone_name(),
        "task_url": _task_url(explanation),
        "has_sensor": any(task.details.get("sensor") for task in run.tasks.values()),
        "rows": rows,
        "total": len(run.tasks),
        "first": None if len(rows) == len(run.tasks) else FIRST_ROWS,
        "path": [[round(link.step.ready, 4), round(link.step.end, 4)] for link in path.links] if path else [],
        "curves": _curves(explanation, beside),
        "bands": bands_of(explanation),
    }


def _task_url(explanation: Explanation) -> str:
    """Lacks only the task's id. The Monitor shows the present, so a past moment opens beside the graph."""
    run_id = explanation.stored.row.id
    if explanation.at:
        return f"{path_of('graph', run_id)}?{urlencode({'at': explanation.at.isoformat()})}&task="
    return f"{path_of('monitor')}?run={run_id}&task="


def findings_on(explanation: Explanation, part: Part) -> list[Finding]:
    return [finding for finding in explanation.findings if part in (WHOLE, finding.part)]


def bands_of(explanation: Explanation, part: Part = WHOLE, shift: float = 0) -> list[Band]:
    whole, startup = explanation.run.duration, explanation.scheduling.first_start
    named = [(finding.kind.capitalize(), finding.spans) for finding in findings_on(explanation, part)]
    if startup >= NOTABLE_SHARE * whole > 0:
        named.append(("Start-up", [(0, startup)]))
    return bands(named, whole, shift)


def _bars(graph: Precedence, task: Task) -> list[Bar]:
    bars: list[Bar] = []
    numbers = {id(attempt): number for number, attempt in enumerate(task.attempts, 1)}
    for node in graph.of_task.get(task.name, ()):
        if node.previous and graph.holder(node) is node.previous and node.previous.end < node.start:
            bars.append(["pause", round(node.previous.end, 4), round(node.start, 4)])
        span = round(node.start, 4), round(node.end, 4)
        if attempt := node.attempt:
            kind = _kind(task, attempt)
            message = attempt.message[:LONGEST_MESSAGE] if attempt.outcome != "finished" else ""
            known = attempt.seconds is not None
            bars.append(
                [kind, *span, numbers[id(attempt)], message if known else f"Its length is unknown. {message}"]
            )
        else:
            bars.append(["resolved", *span])
    return bars


def _kind(task: Task, attempt: Attempt) -> str:
    kind = "error" if attempt.failed else attempt.outcome or ("running" if attempt.running else "unknown")
    return "sensor" if task.details.get("sensor") and kind in ("finished", "running") else kind


def _other(beside: Scheduling | None, task: Task) -> list[Bar]:
    """The parts of a split task all stand beside the whole."""
    name = task.name if beside is None or task.name in beside.run.tasks else task.name.rpartition(" (")[0]
    nodes = beside.graph.of_task.get(name, ()) if beside else ()
    return [["beside", round(node.start, 4), round(node.end, 4)] for node in nodes if node.attempt]


def _predicted(future: Precedence | None, task: Task, now: float) -> list[Bar]:
    if future is None or future.run.tasks[task.name] is task:
        return []
    node = future.of_task[task.name][-1]
    holder, start = future.holder(node), max(node.start, now)
    ready = max(holder.end if holder else 0, now)
    waits: list[Bar] = [["predicted_wait", round(ready, 4), round(start, 4)]] if start > ready else []
    kind = "predicted_wait" if task.details.get("sensor") else "predicted"
    return [*waits, [kind, round(start, 4), round(node.end, 4)]]


def parts_by_interest(explanation: Explanation) -> tuple[list[Part], Part]:
    """The whole, then the groups and connections, those with a limit first; and the one that held it up."""
    path, limits = explanation.path, explanation.scheduling.limits
    limited = {limit.part for limit in limits}
    parts = sorted(
        explanation.scheduling.members.keys() - {WHOLE}, key=lambda part: (part not in limited, part)
    )
    binding = path and path.limit_bound and next(it.subject for it in path.reasons() if it.kind == "limit")
    return [WHOLE, *parts], next((it.part for it in limits if str(it) == binding), WHOLE)


def _curves(explanation: Explanation, beside: Scheduling | None) -> list[dict[str, Any]]:
    (parts, proof), window = parts_by_interest(explanation), (0, explanation.run.duration)
    return [
        {
            "title": title_of(part),
            "chosen": part == proof,
            "lines": curves_of_run(explanation.scheduling, part, window),
            "beside": curves_of_run(beside, part, (0, beside.run.duration)).running
            if beside and part in beside.members
            else None,
        }
        for part in parts[: MOST_CURVES + 1]
    ]

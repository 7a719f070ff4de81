"""The data that the run page's chart is drawn from. Times are seconds since the run's start."""

from collections import defaultdict
from typing import Any

from analytics.diagnosis import NOTABLE_SHARE
from analytics.explain import Explanation
from analytics.findings import BLIP_SHARE
from monitor.analysis.critical import CriticalPath
from monitor.analysis.limits import Scope, members, running_curve
from monitor.analysis.precedence import Precedence
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import Task
from monitor.analysis.spans import Curve, joined

CURVE_POINTS = 2000
MOST_CURVES = 30
LONGEST_MESSAGE = 160

Bar = list[Any]  # kind, start, end, and for an attempt its number and message


def timeline(explanation: Explanation, zone: str) -> dict[str, Any]:
    run, scheduling, path = explanation.run, explanation.scheduling, explanation.path
    waits: defaultdict[str, list[Bar]] = defaultdict(list)
    for wait in scheduling.waits:
        if wait.end > wait.start:
            waits[wait.task.name].append(["wait", round(wait.start, 4), round(wait.end, 4)])
    steps = {link.step.task.name: number for number, link in enumerate(path.links, 1)} if path else {}
    slack = path.slack if path else {}

    def first_start(task: Task) -> tuple[float, int]:
        nodes = scheduling.graph.of_task.get(task.name)
        return nodes[0].start if nodes else float("inf"), steps.get(task.name, 0)

    rows = [
        {
            "id": explanation.stored.task_ids[task.name],
            "label": task.title.label,
            "state": task.state,
            "step": steps.get(task.name, 0),
            "slack": round(slack[task.name], 4) if task.name in slack else None,
            "bars": waits[task.name] + _bars(scheduling.graph, task),
        }
        for task in sorted(run.tasks.values(), key=first_start)
    ]
    return {
        "origin": run.origin.timestamp(),
        "duration": run.duration,
        "zone": zone,
        "rows": rows,
        "path": [[round(link.step.ready, 4), round(link.step.end, 4)] for link in path.links] if path else [],
        "curves": _curves(scheduling, _binding_limit(path)),
        "bands": _bands(explanation),
    }


def _bands(explanation: Explanation) -> list[dict[str, Any]]:
    """The stretches that are shaded and named on the curve."""
    whole, startup = explanation.run.duration, explanation.scheduling.first_start
    named = [(finding.kind.capitalize(), finding.spans) for finding in explanation.findings]
    if startup >= NOTABLE_SHARE * whole > 0:
        named.append(("Start-up", [(0, startup)]))
    bands = []
    for title, exact in named:
        spans = joined(exact, gap=BLIP_SHARE * whole)
        widest = max(spans, key=lambda span: span[1] - span[0])
        bands += [{"title": title if span == widest else "", "span": span} for span in spans]
    return bands


def _bars(graph: Precedence, task: Task) -> list[Bar]:
    bars: list[Bar] = []
    numbers = {id(attempt): number for number, attempt in enumerate(task.attempts, 1)}
    for node in graph.of_task.get(task.name, ()):
        if node.previous and graph.holder(node) is node.previous and node.previous.end < node.start:
            bars.append(["pause", round(node.previous.end, 4), round(node.start, 4)])
        span = round(node.start, 4), round(node.end, 4)
        if attempt := node.attempt:
            kind = (
                "error"
                if attempt.failed
                else attempt.outcome or ("running" if attempt.running else "unknown")
            )
            message = attempt.message[:LONGEST_MESSAGE] if kind != "finished" else ""
            known = attempt.start is not None and attempt.end is not None
            bars.append(
                [kind, *span, numbers[id(attempt)], message if known else f"Its length is unknown. {message}"]
            )
        else:
            bars.append(["resolved", *span])
    return bars


def _binding_limit(path: CriticalPath | None) -> str | None:
    return next(r.subject for r in path.reasons() if r.kind == "limit") if path and path.limit_bound else None


def _curves(scheduling: Scheduling, binding: str | None) -> list[dict[str, Any]]:
    """The whole run, then its groups and connections, those with a limit first."""
    limited = {(limit.scope, limit.name) for limit in scheduling.limits}
    parts = sorted(members(scheduling.run).items(), key=lambda part: (part[0] not in limited, part[0]))
    proof = {(limit.scope, limit.name) for limit in scheduling.limits if str(limit) == binding}
    whole: tuple[Scope, str] = ("run", "")
    return [
        {
            "title": f"{scope.capitalize()} {name}" if name else "Whole run",
            "chosen": (scope, name) in proof,
            "running": _points(running_curve(tasks) if name else scheduling.running),
            "waiting": _points(scheduling.waiting(tasks)),
            "limits": [
                {"lever": limit.lever, "value": limit.value, "inferred": limit.inferred}
                | ({"used": _points(limit.in_use)} if limit.lever == "load" else {})
                for limit in scheduling.limits
                if (limit.scope, limit.name) == (scope, name)
            ],
        }
        for (scope, name), tasks in [(whole, list(scheduling.run.tasks.values())), *parts[:MOST_CURVES]]
    ]


def _points(curve: Curve) -> dict[str, list[float]]:
    thinned = curve.thinned(CURVE_POINTS)
    return {"x": [round(time, 4) for time in thinned.times], "y": thinned.values}

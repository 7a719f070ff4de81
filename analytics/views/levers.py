"""A run's What-if and Compare tabs."""

from collections import Counter
from dataclasses import replace
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from analytics.advice.adviser import advice_at_hand
from analytics.charts.timeline import timeline
from analytics.compare.causes import worth_showing
from analytics.compare.comparing import Comparison, compare
from analytics.explaining.explanation import Explanation
from analytics.views.run import run_context
from analytics.whatif.answer import WhatIf, path_to, what_if
from analytics.whatif.changes import INSTALLATION, subject_of
from analytics.whatif.model import gate_of
from analytics.whatif.parsing import Goal, goal_of, milestone_goals, query_of
from monitor.analysis.critical import CriticalPath
from monitor.analysis.limits import LEVERS
from monitor.analysis.path import PathEnd
from monitor.analysis.scheduling import Scheduling
from monitor.lib.refusals import Refusal
from monitor.lib.wording import INSTANT
from monitor.live.pages import live_page
from monitor.models import Run
from monitor.models.runs import NEWEST_FIRST
from monitor.store.lookup import find_other

MOST_OFFERED, MOST_NAMES = 40, 3000


@live_page
def what_if_page(request: HttpRequest, run_id: int) -> HttpResponse:
    context, goal = _context(request, run_id)
    row, explanation = context["row"], context["it"]
    context |= {"advice": advice_at_hand([(row, goal)], urgent=True)[0], **_choices(explanation)}
    try:
        answer = what_if(row, request.GET.getlist, goal, refused=lambda why: context.update(problem=str(why)))
        context |= _changed(request, answer, explanation) if answer.changes else {"answer": answer}
        if whole := answer.replay.scheduling.installation:
            context["parts"].append(
                (INSTALLATION, *(f"{whole[it]:g}" if it in whole else None for it in LEVERS))
            )
    except Refusal as refusal:
        context["refusal"] = str(refusal)
    return render(request, "analytics/run_whatif.html", context)


@live_page
def compare_page(request: HttpRequest, run_id: int) -> HttpResponse:
    context, goal = _context(request, run_id)
    row = context["row"]
    runs = Run.objects.filter(scenario_id=row.scenario_id).exclude(id=row.id)
    later = runs.filter(listed_at__gt=row.listed_at).order_by("listed_at")[: MOST_OFFERED // 4]
    earlier = runs.filter(listed_at__lte=row.listed_at).order_by(*NEWEST_FIRST)[:MOST_OFFERED]
    context["others"] = [*reversed(later), *earlier]
    try:
        context["other"] = other = find_other(row, request.GET.get("with"))
        context["others"] += [other] if other and other not in context["others"] else []
        context |= _compared(request, compare(row, other, goal), context["it"])
    except Refusal as refusal:
        context["refusal"] = str(refusal)
    return render(request, "analytics/run_compare.html", context)


def _context(request: HttpRequest, run_id: int) -> tuple[dict[str, Any], Goal]:
    context, goal = run_context(request, run_id, None, rewinds=False), Goal()
    row, run = context["row"], context["it"].run
    try:
        goal = goal_of(row, run, request.GET.get("task"), request.GET.get("milestone"))
    except Refusal as refusal:
        context["problem"] = str(refusal)
    return context | {"goal": goal, "milestones": milestone_goals(row, run)}, goal


def _choices(explanation: Explanation) -> dict[str, Any]:
    """Those of the linked runs follow the run's own."""
    members = explanation.chain.members.values() if explanation.chain else ()
    linked = [(f"{it.name}/", it.scheduling) for it in members if it.name and it.run.dependencies_known]
    parts, names = [], list[str]()
    for prefix, scheduling in [("", explanation.scheduling), *linked]:
        values = {(subject_of(gate_of(it)), it.lever): f"{it.value:g}" for it in scheduling.limits}
        for scope, name in sorted(scheduling.members, key=lambda it: it[1]):
            part = f"{scope}:{name}" if name else ""
            parts.append(
                (
                    prefix + (part or "run" * bool(prefix)),
                    values.get((part, "limit")),
                    values.get((part, "load")),
                )
            )
        tasks = scheduling.run.tasks.values()
        labels = Counter(task.title.label for task in tasks)
        own = [prefix + (it.title.label if labels[it.title.label] == 1 else it.name) for it in tasks]
        names += sorted(own[: MOST_NAMES - len(names)])
    return {"parts": parts, "names": names}


def _changed(request: HttpRequest, answer: WhatIf, explanation: Explanation) -> dict[str, Any]:
    scheduling, stored = answer.outcome
    shown = _of(replace(explanation, stored=stored), scheduling, answer.paths[1])
    changes = answer.changes
    return {
        "answer": answer,
        "changes": [
            (
                text,
                "&".join(filter(None, [query_of(it for it in changes if it != change), answer.goal.query])),
            )
            for change, text in zip(changes, answer.described, strict=True)
        ],
        "query": query_of(changes),
        "shown": shown,
        "old_path": answer.paths[0] if isinstance(answer.paths[0], CriticalPath) else None,
        "timeline": timeline(shown, request.GET, beside=answer.replay.scheduling),
        "beside": "As forecast" if answer.replay.model.now else "As it ran",
    }


def _compared(request: HttpRequest, comparison: Comparison, explanation: Explanation) -> dict[str, Any]:
    shown = _of(explanation, comparison.scheduling, path_to(comparison.scheduling, comparison.goal))
    effect, tasks = comparison.effect, comparison.named.tasks
    return {
        "comparison": comparison,
        "causes": worth_showing(comparison.causes),
        "largest": max((abs(it.seconds) for it in comparison.causes), default=1),
        "tasks": [(tasks[it.name].title, it) for it in comparison.tasks if abs(it.more) >= INSTANT],
        "longest": effect and max(it.seconds for it in (*effect.before, *effect.after)),
        "shown": shown,
        "timeline": timeline(shown, request.GET, beside=comparison.beside),
        "beside": comparison.other_name,
    }


def _of(explanation: Explanation, scheduling: Scheduling, path: CriticalPath | PathEnd) -> Explanation:
    """For the timeline to draw."""
    found = path if isinstance(path, CriticalPath) else None
    return replace(
        explanation, run=scheduling.run, scheduling=scheduling, path=found, findings=[], future=None
    )

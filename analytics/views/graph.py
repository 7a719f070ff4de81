"""The Visualization, with the detail panel beside it."""

from collections import Counter
from typing import Any

from django.db.models import Q
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render

from analytics.explaining.explanation import Explanation
from analytics.graph.drawing import drawing
from analytics.links.panel import links_of_task
from analytics.milestones.outlook import prediction_of
from analytics.views.run import run_context
from monitor.analysis.critical import CriticalPath
from monitor.analysis.relatives import with_ancestors, with_descendants
from monitor.lib.urls import ids
from monitor.live.pages import live_page
from monitor.models import Task
from monitor.views.panel import past_task_panel, task_panel

NARROWINGS = {"ancestors": with_ancestors, "descendants": with_descendants}
MOST_GROUPS_LISTED = 200
MOST_LEVEL_BARS = 60


@live_page
def graph_page(request: HttpRequest, run_id: int) -> HttpResponse:
    context, query = run_context(request, run_id, None), request.GET
    named = query.get("task", "").replace("\0", "")
    wanted = Q(id__in=ids(query, "task")) | Q(named_task__name=named) | Q(named_task__label=named)
    task = (
        Task.objects.filter(wanted, run_id=run_id).select_related("named_task", "run").first()
        if named
        else None
    )
    explanation: Explanation = context["it"]
    context["panel"] = panel = task and (
        past_task_panel(task, query, explanation.at)
        if explanation.at
        else task_panel(task, query, prediction_of, links_of_task)
    )
    if explanation.run.dependencies_known and explanation.run.tasks:
        context |= _graph(explanation, query, (panel and panel["path"]) or explanation.path)
    return render(request, "analytics/run_graph.html", context, status=400 if context["problem"] else 200)


def _graph(explanation: Explanation, query: QueryDict, path: CriticalPath | None) -> dict[str, Any]:
    run, task_ids = explanation.run, explanation.stored.task_ids
    shown, narrowed = set(run.tasks), None
    for kind, relatives in NARROWINGS.items():
        if wanted := ids(query, kind):
            for name in (name for name, task_id in task_ids.items() if task_id == wanted[0]):
                shown = relatives(run.parents, [name])
                narrowed = {"kind": kind, "task": run.tasks[name].title, "count": len(shown) - 1}
    sizes = Counter(task.details.get("group") for task in run.tasks.values() if task.name in shown)
    groups = sorted(group for group, size in sizes.items() if group and size > 1)
    # `group` names the exceptions to `fold`, so that neither choice makes a long URL.
    folded = (
        set(groups) - set(query.getlist("group"))
        if query.get("fold")
        else set(groups) & set(query.getlist("group"))
    )
    drawn = drawing(
        run, task_ids, shown, folded, [link.step.task.name for link in path.links] if path else []
    )
    per_bar = -(-len(drawn.widths) // MOST_LEVEL_BARS)
    return {
        "drawing": drawn,
        "level_bars": [max(drawn.widths[at : at + per_bar]) for at in range(0, len(drawn.widths), per_bar)],
        "width": max(drawn.widths),
        "narrowed": narrowed,
        "groups": [(group, sizes[group], group in folded) for group in groups[:MOST_GROUPS_LISTED]],
        "exceptions": query.getlist("group"),
        "any_folded": bool(folded),
        "path": path,
    }

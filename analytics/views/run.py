"""One run: its diagnosis, above the timeline, the graph or the parallelism."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone

from analytics.dashboard.chart import asked_stretch, chart_of_run
from analytics.explain import shared_explanation
from analytics.timeline import timeline
from monitor.live.pages import live_page
from monitor.models import Run
from monitor.refusals import Refusal

TABS = (("run", "Timeline"), ("graph", "Visualization"), ("parallelism", "Parallelism"))


@live_page
def run_page(request: HttpRequest, run_id: int) -> HttpResponse:
    context = run_context(request, run_id, request.GET.get("task"))
    context["timeline"] = timeline(context["it"], timezone.get_current_timezone_name())
    return render(request, "analytics/run.html", context, status=400 if context["problem"] else 200)


@live_page
def parallelism_page(request: HttpRequest, run_id: int) -> HttpResponse:
    context, stretch = run_context(request, run_id, None), None
    try:
        stretch = asked_stretch(request.GET)
    except Refusal as refusal:
        context["problem"] = str(refusal)
    context["chart"] = chart_of_run(context["it"], request.GET, stretch)
    return render(
        request, "analytics/run_parallelism.html", context, status=400 if context["problem"] else 200
    )


def run_context(request: HttpRequest, run_id: int, task: str | None) -> dict[str, Any]:
    row, problem = get_object_or_404(Run.objects.select_related("scenario"), id=run_id), None
    try:
        explanation = shared_explanation(row, task, request.GET.get("at"))
    except Refusal as refusal:
        explanation, problem = shared_explanation(row), str(refusal)
    return {
        "it": explanation,
        "stored": explanation.stored,
        "row": explanation.stored.row,
        "problem": problem,
        "tabs": TABS,
        "tab": request.resolver_match and request.resolver_match.url_name,
        "earlier": row.neighbour(later=False),
        "later": row.neighbour(later=True),
    }

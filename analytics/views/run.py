"""One run: its diagnosis, above the timeline, the graph or the parallelism."""

from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from analytics.charts.linked_runs import linked_chart
from analytics.charts.parallelism import asked_stretch, chart_of_run
from analytics.charts.timeline import timeline
from analytics.explaining.best_advice import advised, for_cards
from analytics.explaining.explanation import cached_explanation, looking_ahead
from analytics.links.finding import runs_fed_by
from analytics.links.impact import cached_impact
from analytics.milestones.outlook import cached_outlook, outlook_at_hand
from analytics.models import Note
from monitor.lib.refusals import Refusal
from monitor.live.pages import is_refresh, live_page
from monitor.models import Run

TABS = (
    ("run", "Timeline"),
    ("graph", "Visualization"),
    ("parallelism", "Parallelism"),
    ("whatif", "What-if"),
    ("compare", "Compare"),
)


@live_page
def run_page(request: HttpRequest, run_id: int) -> HttpResponse:
    context = run_context(request, run_id, request.GET.get("task"))
    explanation = context["it"]
    context |= cards_context(request, context["row"], explanation.at)
    if outlook := context["outlook"]:
        explanation = looking_ahead(explanation, outlook.prediction)
    context["it"] = advised(explanation)
    cards = outlook.cards if outlook else []
    context["timeline"] = timeline(explanation, request.GET, cards)
    if (chain := explanation.chain) and chain.ties:
        context["linked"] = linked_chart(chain, explanation.full_path, cards)
    context["fed"] = runs_fed_by(explanation.stored)
    context["impact"] = cached_impact(context["row"], explanation.target, explanation.at)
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


def cards_context(request: HttpRequest, row: Run, at: datetime | None) -> dict[str, Any]:
    outlook = outlook_at_hand(row, at) or (cached_outlook(row, at) if is_refresh(request) else None)
    advice = for_cards((row, card) for card in outlook.cards) if outlook and not at else {}
    return {"outlook": outlook, "pending": outlook is None, "card_advice": advice}


def _slider(row: Run, at: datetime | None) -> dict[str, float] | None:
    if row.started_at is None:
        return None
    start, end = row.started_at.timestamp(), (row.finished_at or row.known_until).timestamp()
    share = (at.timestamp() - start) / (end - start) if at and end > start else 1
    return (
        {"start": start, "end": end, "position": round(1000 * min(max(share, 0), 1))} if end > start else None
    )


def run_context(request: HttpRequest, run_id: int, task: str | None, rewinds: bool = True) -> dict[str, Any]:
    row, problem = get_object_or_404(Run.objects.select_related("scenario"), id=run_id), None
    try:
        explanation = cached_explanation(row, task, request.GET.get("at") if rewinds else None)
    except Refusal as refusal:
        explanation, problem = cached_explanation(row), str(refusal)
    kept = {
        name: value
        for name, value in (
            ("at", explanation.at and explanation.at.isoformat()),
            ("task", explanation.target),
        )
        if value
    }
    return {
        "it": explanation,
        "stored": explanation.stored,
        "row": row,
        "problem": problem,
        "slider": _slider(row, explanation.at) if rewinds else None,
        "tabs": TABS,
        "tab_query": f"?{urlencode(kept)}" if kept else "",
        "tab": request.resolver_match and request.resolver_match.url_name,
        "notes": Note.objects.filter(run_id=row.id).order_by("at"),
        "earlier": row.neighbour(later=False),
        "later": row.neighbour(later=True),
    }

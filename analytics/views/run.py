from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone
from django.views.decorators.http import require_safe

from analytics.explain import explain
from analytics.timeline import timeline
from monitor.models import Run
from monitor.refusals import Refusal
from monitor.store.read import load_run


@require_safe
def run_page(request: HttpRequest, run_id: int) -> HttpResponse:
    row = get_object_or_404(Run, id=run_id)
    stored, problem = load_run(run_id), None
    try:
        explanation = explain(stored, request.GET.get("task"), request.GET.get("at"))
    except Refusal as refusal:
        explanation, problem = explain(stored), str(refusal)
    context = {
        "it": explanation,
        "stored": stored,
        "row": stored.row,
        "problem": problem,
        "timeline": timeline(explanation, timezone.get_current_timezone_name()),
        "earlier": row.neighbour(later=False),
        "later": row.neighbour(later=True),
    }
    return render(request, "analytics/run.html", context, status=400 if problem else 200)

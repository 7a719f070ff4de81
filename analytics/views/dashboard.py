from functools import partial
from typing import Any

from django.conf import settings
from django.db.models import F, Func, IntegerField, Value
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from analytics.charts import parallelism
from analytics.dashboard import cards, errors, runs
from analytics.explaining.best_advice import for_cards
from analytics.runs.current import current_runs
from analytics.views.run import cards_context
from analytics.views.sla import lacking_a_zone
from monitor.documents.states import CHIPS
from monitor.lib.refusals import Refusal
from monitor.lib.urls import ids
from monitor.live.lazy_refresh import lazily_refreshed
from monitor.live.pages import is_refresh, live_page
from monitor.models import Run, Task
from monitor.sources.status import stale_sources
from monitor.views.listing import MOST_CHOSEN_RUNS

FIRST_RUNS, MOST_RUNS = runs.MOST_EXPLAINED, 500
FIRST_ERRORS, MOST_ERRORS = 8, 200
MOST_TASKS = 10


def switched_on(request: HttpRequest) -> dict[str, bool]:
    return {"has_dashboard": settings.TASKER_DASHBOARD}


def home(request: HttpRequest) -> HttpResponse:
    return dashboard(request) if settings.TASKER_DASHBOARD else redirect("monitor")


@live_page
def dashboard(request: HttpRequest) -> HttpResponse:
    query = request.GET
    chosen = Run.objects.filter(id__in=ids(query, "run")[:1]).select_related("scenario").first()
    in_view = [chosen] if chosen else current_runs()
    if not in_view:
        return render(request, "analytics/dashboard.html", {"stale_sources": stale_sources()})
    chip = str(query["chip"]) if query.get("chip") in CHIPS else ""
    everything = query.get("cards") == "all"
    board = cards.board(in_view, not chosen, everything)
    late = {run for run, status in board.run_urgency.items() if status in ("late", "at_risk", "blocked")}
    every_line = runs.lines_of(in_view, late)
    lines = every_line if chosen else runs.with_chip(every_line, chip)
    runs.add_details(lines, may_lag=is_refresh(request))
    shown = cards.board([it.run for it in lines], False, everything) if chip else board
    context = {
        "chosen": chosen,
        "without_a_zone": lacking_a_zone(),
        "stale_sources": stale_sources(),
        "problem": "that run is no longer there" if query.get("run") and not chosen else None,
        "headline": runs.headline(every_line),
        "alarms": board.alarms,
        "board": shown,
        "chips": runs.chips(in_view),
        "chip": chip,
        "lines": lines[: MOST_RUNS if query.get("runs") == "all" else FIRST_RUNS],
        "line_count": len(lines),
        "errors": _errors(request, chosen, lines, filtered=bool(chip)),
        "error_days": errors.DAYS,
        **_chart(request, chosen, lines),
        **(_tasks(lines, chip) if chip else {}),
    }
    context["card_advice"] = for_cards((it.run, it.card) for it in shown.full)
    if chosen and not board.full and not board.brief:  # the forecaster follows only the latest runs
        context |= cards_context(request, chosen, None)
    return render(request, "analytics/dashboard.html", context)


def _errors(
    request: HttpRequest, chosen: Run | None, lines: list[runs.RunLine], filtered: bool
) -> errors.RecentErrors:
    most = MOST_ERRORS if request.GET.get("errors") == "all" else FIRST_ERRORS
    if chosen:
        return errors.errors_of_run(chosen, errors.DAYS, most)
    scope = (
        Run.objects.filter(scenario_id__in={it.run.scenario_id for it in lines})
        if filtered
        else Run.objects.all()
    )
    return errors.errors_of_late(scope, errors.DAYS, most, also=[line.run.id for line in lines])


def _chart(request: HttpRequest, chosen: Run | None, lines: list[runs.RunLine]) -> dict[str, Any]:
    explained, problem = [line.explanation for line in lines if line.explanation], None
    try:
        stretch = parallelism.asked_stretch(request.GET)
    except Refusal as refusal:
        stretch, problem = None, str(refusal)
    if chosen:
        drawn = parallelism.chart_of_run(explained[0], request.GET, stretch)
    else:
        stretch = stretch or parallelism.stretch_of([it.run for it in lines])
        draw = partial(parallelism.chart_across, explained, request.GET, stretch)
        drawn = lazily_refreshed(("chart", request.get_full_path()), draw) if is_refresh(request) else draw()
    return {"chart": drawn, "chart_problem": problem, "hours": parallelism.HOURS}


def _tasks(lines: list[runs.RunLine], chip: str) -> dict[str, Any]:
    by_id = {line.run.id: line.run for line in lines[:MOST_CHOSEN_RUNS]}
    # Warnings come before plain successes, so that they cannot hide.
    order = Func(
        Value(["warning", "skipped"]), F("state"), function="array_position", output_field=IntegerField()
    )
    matching = Task.objects.filter(run_id__in=by_id, state__in=CHIPS[chip]).select_related("named_task")
    tasks = list(
        matching.order_by(order, "-blocked", F("started_at").desc(nulls_last=True), "level", "id")[
            :MOST_TASKS
        ]
    )
    for task in tasks:
        task.run = by_id[task.run_id]
    return {"tasks": tasks, "task_runs": list(by_id)}

from typing import Any

from django.conf import settings
from django.db.models import F, Func, IntegerField, Value
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from analytics.charts import parallelism
from analytics.dashboard import cards, errors, runs
from analytics.deliveries.record import backlog
from analytics.explaining.best_advice import for_cards
from analytics.sla.keeper import still_recording
from analytics.views.run import cards_context
from analytics.views.sla import lacking_a_zone
from monitor.documents.states import CHIPS
from monitor.lib.postgres import Ids
from monitor.lib.refusals import Refusal
from monitor.lib.urls import ids, page_number
from monitor.live.lazy_refresh import lazily_refreshed
from monitor.live.pages import is_refresh, live_page
from monitor.models import Run, Task
from monitor.sources.status import stale_sources
from monitor.store.current import current_run_ids
from monitor.store.read import run_rows
from monitor.store.teams import Team
from monitor.views.listing import Page
from monitor.views.teams import team_page

FIRST_RUNS, MOST_RUNS = runs.MOST_EXPLAINED, 500
FIRST_ERRORS, MOST_ERRORS = 8, 200
TASKS_PER_PAGE = 10
MOST_CHARTED_AT_ONCE = 100  # runs; with more, the page comes first and asks again


def switched_on(request: HttpRequest) -> dict[str, bool]:
    return {"has_dashboard": settings.TASKER_DASHBOARD}


def home(request: HttpRequest) -> HttpResponse:
    return dashboard(request) if settings.TASKER_DASHBOARD else redirect("monitor")


@team_page
@live_page
def dashboard(request: HttpRequest) -> HttpResponse:
    query, team = request.GET, Team.of(request.GET)
    chosen = next(iter(run_rows(ids(query, "run")[:1])), None)
    in_view = Ids([chosen.id]) if chosen else current_run_ids(team.scenario_ids)
    if not in_view:
        nothing = {"stale_sources": stale_sources(), "followed": None}
        return render(request, "analytics/dashboard.html", nothing)
    chip = str(query["chip"]) if query.get("chip") in CHIPS else ""
    everything, most = query.get("cards") == "all", MOST_RUNS if query.get("runs") == "all" else FIRST_RUNS
    board, totals = cards.board(in_view, not chosen, everything), runs.totals_of(in_view)
    lines = unfiltered = runs.lines_of(in_view, board.in_danger, most)
    listed, shown = in_view, board
    if chip and not chosen:
        listed = runs.with_chip(in_view, chip)
        lines, shown = runs.lines_of(listed, board.in_danger, most), cards.board(listed, False, everything)
    runs.add_details(lines, may_lag=is_refresh(request))
    context = {
        "chosen": chosen,
        "followed": team.scenario_ids or None,
        "without_a_zone": lacking_a_zone(team),
        "unfinished": not chosen and (left := backlog(team.scenario_ids)) and still_recording(left),
        "stale_sources": stale_sources(),
        "problem": "that run is no longer there" if query.get("run") and not chosen else None,
        "headline": runs.headline(unfiltered, totals),
        "alarms": board.alarms,
        "board": shown,
        "chips": totals.chips,
        "chip": chip,
        "lines": lines[:most],
        "line_count": len(listed),
        "errors": _errors(request, chosen, listed, filtered=bool(chip or team)),
        "error_days": errors.DAYS,
        **_chart(request, chosen, listed, lines),
        **(_tasks(request, listed, chip, totals) if chip else {}),
    }
    context["card_advice"] = for_cards((it.run, it.card) for it in shown.full)
    if chosen and not board.full and not board.brief:  # the forecaster follows only the latest runs
        context |= cards_context(request, chosen, None)
    return render(request, "analytics/dashboard.html", context)


def _errors(request: HttpRequest, chosen: Run | None, listed: Ids, filtered: bool) -> errors.RecentErrors:
    most = MOST_ERRORS if request.GET.get("errors") == "all" else FIRST_ERRORS
    if chosen:
        return errors.errors_of_run(chosen, errors.DAYS, most)
    scope = Run.objects.all()
    if filtered:
        scope = scope.filter(
            Ids(scope.filter(listed.of("id")).values_list("scenario_id", flat=True)).of("scenario_id")
        )
    return errors.errors_of_late(scope, errors.DAYS, most, also=listed)


def _chart(
    request: HttpRequest, chosen: Run | None, listed: Ids, lines: list[runs.RunLine]
) -> dict[str, Any]:
    explained, problem = [line.explanation for line in lines if line.explanation], None
    try:
        stretch = parallelism.asked_stretch(request.GET)
    except Refusal as refusal:
        stretch, problem = None, str(refusal)

    def across() -> parallelism.Chart:
        return parallelism.chart_across(explained, request.GET, stretch or parallelism.stretch_of(listed))

    if chosen:
        drawn = parallelism.chart_of_run(explained[0], request.GET, stretch)
    elif is_refresh(request):
        drawn = lazily_refreshed(("chart", request.get_full_path()), across)
    elif len(listed) > MOST_CHARTED_AT_ONCE and not request.GET.keys() & {
        "from",
        "hours",
        "part",
        "resources",
    }:
        return {"is_chart_pending": True}
    else:
        drawn = across()
    return {"chart": drawn, "chart_problem": problem, "hours": parallelism.HOURS}


def _tasks(request: HttpRequest, listed: Ids, chip: str, totals: runs.Totals) -> dict[str, Any]:
    # Warnings come before plain successes, so that they cannot hide.
    order = Func(
        Value(["warning", "skipped"]), F("state"), function="array_position", output_field=IntegerField()
    )
    matching = Task.objects.filter(listed.of("run_id"), state__in=CHIPS[chip]).select_related("named_task")
    matching = matching.order_by(order, "-blocked", F("started_at").desc(nulls_last=True), "level", "id")
    page = Page.of(matching, page_number(request.GET), TASKS_PER_PAGE)
    by_id = {run.id: run for run in run_rows({it.run_id for it in page.items})}
    for task in page.items:
        task.run = by_id[task.run_id]
    return {"tasks": page, "task_total": next(it.count for it in totals.chips if it.name == chip)}

"""The list of all scenarios, and the home page of each."""

from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, render

from analytics.deliveries.record import left_unrecorded
from analytics.map.standings import links_around, standings
from analytics.models import Delivery
from analytics.scenarios.digests import renew_digests
from analytics.scenarios.grid import Grid
from analytics.scenarios.listing import SORTS, in_order, lines_of, recent_period
from monitor.lib.urls import page_number
from monitor.live.pages import is_refresh, live_page
from monitor.models import NamedTask, Scenario
from monitor.models.runs import NEWEST_FIRST
from monitor.search import scenarios_like
from monitor.store.link_map import name_of
from monitor.store.teams import Team
from monitor.views.dispatcher import controls_of
from monitor.views.listing import Page
from monitor.views.teams import team_page

SCENARIOS_PER_PAGE, TASKS_PER_PAGE = 25, 40
RUNS, RUNS_IF_LARGE, LARGE = 30, 10, 2000  # the last in tasks
MOST_DELIVERIES, MOST_LINKS = 6, 6
WAITED_SECONDS = 0.3


@team_page
@live_page
def scenarios_page(request: HttpRequest) -> HttpResponse:
    query = request.GET
    sort = str(query["sort"]) if query.get("sort", "").removeprefix("-") in SORTS else "name"
    matching = scenarios_like(query.get("q", ""), Team.of(query))
    is_in_order = _prepare_order(matching, sort.removeprefix("-"))
    page = Paginator(in_order(matching, sort).values_list("id", flat=True), SCENARIOS_PER_PAGE).get_page(
        query.get("page")
    )
    is_complete = renew_digests(Scenario.objects.filter(id__in=list(page)), WAITED_SECONDS)
    unrecorded = left_unrecorded(WAITED_SECONDS, list(page))
    context = {
        "page": page,
        "lines": lines_of(list(page), unrecorded),
        "followed": list(page) or None,
        "sort": sort,
        "is_in_order": is_in_order,
        "unrecorded": unrecorded,
        "pending": bool(unrecorded) or not (is_complete and is_in_order),
        "period": recent_period(),
    }
    return render(request, "analytics/scenarios.html", context)


@live_page
def scenario_page(request: HttpRequest, scenario_id: int) -> HttpResponse:
    renew_digests(Scenario.objects.filter(id=get_object_or_404(Scenario, id=scenario_id).id), 0)
    unrecorded = left_unrecorded(WAITED_SECONDS, [scenario_id])
    (line,) = lines_of([scenario_id], unrecorded)
    scenario = line.scenario
    runs, backfills = _runs(scenario, bool(request.GET.get("backfills")), page_number(request.GET, "runs"))
    deliveries = Delivery.objects.filter(scenario=scenario).exclude(ended_at=None).defer("card")
    grid = Grid(scenario, runs.items, is_refresh(request), not unrecorded) if runs.items else None
    context = {
        "line": line,
        "scenario": scenario,
        "controls": controls_of([scenario.applied])[0] if hasattr(scenario, "applied") else None,
        "runs": runs,
        "backfills": backfills,
        "unrecorded": unrecorded,
        "period": recent_period(),
        "deliveries": deliveries.order_by("-deadline")[:MOST_DELIVERIES],
        "links": _links(scenario),
        **(_grid(grid, request.GET) if grid else {}),
    }
    return render(request, "analytics/scenario.html", context)


def _prepare_order(scenarios: QuerySet[Scenario], column: str) -> bool:
    """Tells whether all have the figure. The background keeps them current, but may not have begun."""
    if column in ("usual", "trend"):
        return renew_digests(scenarios.filter(digest=None), WAITED_SECONDS)
    if column in ("attainment", "deadline"):
        return not left_unrecorded(WAITED_SECONDS, list(scenarios.values_list("id", flat=True)))
    return True


def _runs(scenario: Scenario, of_backfills: bool, number: int) -> tuple[Page, dict[str, int]]:
    """A backfill would crowd out the nights, so it is shown apart. Also counts those left out, by state."""
    regular, backfills = scenario.runs.exclude(run_type="backfill"), scenario.runs.filter(run_type="backfill")
    of_backfills = of_backfills or not regular.exists()
    newest = backfills.order_by("-date", *NEWEST_FIRST) if of_backfills else regular.order_by(*NEWEST_FIRST)
    is_large = max(newest.values_list("task_count", flat=True)[:RUNS], default=0) > LARGE
    page = Page.of(newest, number, RUNS_IF_LARGE if is_large else RUNS)
    since = Q(listed_at__gte=page.items[-1].listed_at) if page.has_next else Q()
    return page, {} if of_backfills else dict(
        backfills.filter(since).values_list("state").annotate(Count("id"))
    )


def _grid(grid: Grid, query: QueryDict) -> dict[str, Any]:
    is_long = max(it.run.task_count for it in grid.runs) > TASKS_PER_PAGE
    order = query["order"] if query.get("order") in ("delay", "graph") else "delay" if is_long else "graph"
    tasks = Paginator(grid.task_ids(query.get("q", ""), order == "delay"), TASKS_PER_PAGE).get_page(
        query.get("page")
    )
    worst = grid.culprits.most_common(1)
    failed = [it for run in grid.troubled for it in list(run.failed)[:1]]
    named = NamedTask.objects.in_bulk([*tasks, *failed, *(it for it, _ in worst)])
    return {
        "grid": grid,
        "pending": not grid.is_complete,
        "by_state": query.get("colour") == "state",
        "order": order,
        "tasks": tasks,
        "rows": [named[it] for it in tasks],
        "worst": [(named[it], runs) for it, runs in worst if grid.is_complete],
        "troubled": [
            (it, [(named[key], cell) for key, cell in list(it.failed.items())[:1]]) for it in grid.troubled
        ],
        "longest": max(max(it.run.elapsed or 0, it.column.usual or 0) for it in grid.runs) or 1,
    }


def _links(scenario: Scenario) -> list[tuple[str, str, list[Any], int]]:
    """Each side with its title, its name on the map, the most urgent on it, and how many more it has."""
    name = name_of(scenario)
    links = links_around(name)
    sides = {
        ("Depends on", "up"): {it.upstream for it in links if it.downstream == name} - {name},
        ("Feeds", "down"): {it.downstream for it in links if it.upstream == name} - {name},
    }
    every = standings(set().union(*sides.values()))
    return [
        (
            *side,
            sorted(map(every.__getitem__, names), key=lambda it: it.urgency)[:MOST_LINKS],
            max(len(names) - MOST_LINKS, 0),
        )
        for side, names in sides.items()
        if names
    ]

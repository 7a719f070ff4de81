from collections import defaultdict

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render

from monitor.documents.states import ACTIVE_RUN_STATES, RUN_STATES, TASK_STATES
from monitor.filters import scenarios_called
from monitor.live.pages import live_page
from monitor.models import Run, Scenario
from monitor.store.teams import Team
from monitor.views.listing import chosen_task, run_list, task_list
from monitor.views.panel import Links, Predictor, task_panel
from monitor.views.scope import scope_of
from monitor.views.teams import team_page


@team_page
@live_page
def console(request: HttpRequest, predict: Predictor, links: Links) -> HttpResponse:
    """The URL holds every filter and the selection."""
    query = request.GET
    runs = run_list(query)
    task, scope = chosen_task(query), scope_of(query, runs)
    if task and not scope.chosen_ids and not scope.is_wide:
        scope = scope.with_run(task.run)
    team = Team.of(query)
    context = {
        "asked": defaultdict(str, query.dict()),  # a template is slow to find that `request.GET` lacks a name
        **runs,
        **task_list(query, scope, predict),
        "has_scenarios": bool(runs["runs"].items) or Scenario.objects.exists(),
        "run_states": (*RUN_STATES, "stale"),
        "task_states": TASK_STATES,
        "scope": scope,
        "followed": _followed(query, team, [*scope.runs, *([task.run] if task else ())]),
        "chosen": scope.runs if scope.chosen_ids else [],
        "chosen_ids": scope.chosen_ids,
        "scope_ids": [run.id for run in scope.runs],
        "panel": task and task_panel(task, query, predict, links),
        "anything_active": any(
            run.state in ACTIVE_RUN_STATES and not run.stale
            for run in (*runs["runs"].items, *scope.runs, *([task.run] if task else ()))
        ),
        "task_missing": bool(query.get("task")) and task is None,
    }
    return render(request, "monitor/page.html", context)


def _followed(query: QueryDict, team: Team, shown: list[Run]) -> set[int] | None:
    """The scenarios whose changes can show here. None is all, and so is a name that none has yet.

    One that joins them is found by the clock.
    """
    listed = (
        scenarios_called(str(query["scenario"]).replace("\x00", ""))
        if query.get("scenario") and query.get("run") != "current"
        else team.scenario_ids
    )
    return {*listed, *(it.scenario_id for it in shown)} if listed else None

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render

from monitor.documents.schema import DEFAULT_NAMESPACE
from monitor.documents.states import ACTIVE_RUN_STATES, RUN_STATES, TASK_STATES
from monitor.filters import scenarios_called
from monitor.live.pages import is_refresh, live_page
from monitor.models import Run, Scenario
from monitor.store.teams import Team, team_choices
from monitor.views.listing import chosen_task, run_list, task_list
from monitor.views.panel import Links, Predictor, task_panel
from monitor.views.scope import scope_of

MOST_SCENARIOS_OFFERED = 100  # with more, the name is typed, and completed


@live_page
def console(request: HttpRequest, predict: Predictor, links: Links) -> HttpResponse:
    """The URL holds every filter and the selection."""
    query = request.GET
    runs = run_list(query)
    task, scope = chosen_task(query), scope_of(query, runs)
    if task and not scope.chosen_ids and not scope.is_wide:
        scope = scope.with_run(task.run)
    choices, team = team_choices(), Team.of(query)
    scenarios = Scenario.objects.filter(team.condition).order_by("namespace", "name")
    # A refresh leaves a long list as it is.
    most = MOST_SCENARIOS_OFFERED + 1 if is_refresh(request) else None
    names = list(scenarios.values_list("namespace", "name")[:most])
    context = {
        **runs,
        **task_list(query, scope, predict),
        "has_scenarios": bool(choices["namespace"]),
        "scenarios": _scenario_options(names, query.get("scenario", "")),
        "all_names": [] if most else [_title(*it) for it in names],
        "owners": _options(set(choices["owner"]), query.get("owner")),
        "tags": _options(set(choices["tag"]), query.get("tag")),
        "run_states": (*RUN_STATES, "stale"),
        "task_states": TASK_STATES,
        "scope": scope,
        "followed": _followed(query, team, [*scope.runs, *([task.run] if task else ())]),
        "chosen": scope.runs if scope.chosen_ids else [],
        "chosen_ids": scope.chosen_ids,
        "scope_ids": [run.id for run in scope.runs],
        "panel": task and task_panel(task, query, predict, links),
        "anything_going": any(
            run.state in ACTIVE_RUN_STATES and not run.stale
            for run in (*runs["runs"].items, *scope.runs, *([task.run] if task else ()))
        ),
        "task_missing": bool(query.get("task")) and task is None,
    }
    return render(request, "monitor/page.html", context)


def _options(names: set[str], chosen: str | None) -> list[tuple[str, str, bool]]:
    return [(name, name, name == chosen) for name in sorted(names | {chosen} if chosen else names)]


def _title(namespace: str, name: str) -> str:
    return name if namespace == DEFAULT_NAMESPACE else f"{namespace}:{name}"


def _scenario_options(names: list[tuple[str, str]], chosen: str) -> list[tuple[str, str, bool]] | None:
    if len(names) > MOST_SCENARIOS_OFFERED:
        return None
    titles = {f"{space}:{name}": _title(space, name) for space, name in names}
    options = [(value, title, chosen in (value, title)) for value, title in titles.items()]
    return options + [(chosen, chosen, True)] * bool(chosen and not any(it[2] for it in options))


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

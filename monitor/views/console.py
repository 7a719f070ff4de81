from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from monitor.documents.states import ACTIVE_RUN_STATES, RUN_STATES, TASK_STATES
from monitor.lib.urls import ids
from monitor.live.pages import live_page
from monitor.models import Run, Scenario
from monitor.views.listing import MOST_CHOSEN_RUNS, chosen_task, latest_of_each_scenario, run_list, task_list
from monitor.views.panel import Links, Predictor, task_panel


@live_page
def console(request: HttpRequest, predict: Predictor, links: Links) -> HttpResponse:
    """The URL holds every filter and the selection."""
    query = request.GET
    runs = run_list(query)
    listed_ids = [run.id for run in runs["runs"].items]
    chosen_ids = listed_ids if query.get("run") == "all" else ids(query, "run")[:MOST_CHOSEN_RUNS]
    chosen = list(Run.objects.filter(id__in=chosen_ids).select_related("scenario").order_by("-listed_at"))
    in_scope = chosen if chosen_ids else latest_of_each_scenario(runs["runs"].items)
    task = chosen_task(query)
    scenarios = list(Scenario.objects.order_by("namespace", "name"))
    context = {
        **runs,
        **task_list(query, in_scope, predict),
        "scenarios": scenarios,
        "owners": _options({name for it in scenarios for name in it.owners}, query.get("owner")),
        "tags": _options({name for it in scenarios for name in it.tags}, query.get("tag")),
        "run_states": (*RUN_STATES, "stale"),
        "task_states": TASK_STATES,
        "chosen": chosen,
        "chosen_ids": chosen_ids,
        "scope_ids": [run.id for run in in_scope],
        "panel": task and task_panel(task, query, predict, links),
        "anything_going": any(
            run.state in ACTIVE_RUN_STATES and not run.stale
            for run in (*runs["runs"].items, *chosen, *([task.run] if task else ()))
        ),
        "task_missing": bool(query.get("task")) and task is None,
    }
    return render(request, "monitor/page.html", context)


def _options(names: set[str], chosen: str | None) -> list[tuple[str, str, bool]]:
    return [(name, name, name == chosen) for name in sorted(names | {chosen} if chosen else names)]

"""The scenarios that this console runs: their schedules, their limits in use, and the log."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from django.db.models import Count, Min, OuterRef, Subquery, Window
from django.db.models.functions import RowNumber
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from monitor.dispatch.leadership import has_leader
from monitor.live.pages import live_page
from monitor.models import Action, Capacity, Execution, MissedTick, Program, Run, Task
from monitor.states import ACTIVE_RUN_STATES

MOST_ACTIONS, MOST_MISSED = 50, 5
SCOPES = ("installation", "connection", "scenario", "group")


@dataclass(frozen=True, slots=True)
class InUse:
    capacity: Capacity
    tasks: int
    weight: float


@live_page
def scenarios_page(request: HttpRequest) -> HttpResponse:
    latest = Run.objects.filter(scenario=OuterRef("pk")).order_by("-listed_at", "-id")
    programs = (
        Program.objects.select_related("scenario")
        .annotate(last_id=Subquery(latest.values("id")[:1]), last_state=Subquery(latest.values("state")[:1]))
        .order_by("scenario__namespace", "scenario__name")
    )
    key = Subquery(Run.objects.filter(id=OuterRef("run_id")).values("key"))
    active = Run.objects.filter(dispatched=True, state__in=ACTIVE_RUN_STATES)
    going = {
        it["scenario"]: it for it in active.values("scenario").annotate(runs=Count("id"), first=Min("id"))
    }
    missed = defaultdict(list)
    ticks = MissedTick.objects.annotate(
        place=Window(RowNumber(), partition_by="scenario", order_by="-tick"),
        total=Window(Count("*"), partition_by="scenario"),
    )
    for tick in ticks.filter(place__lte=MOST_MISSED).order_by("tick"):
        missed[tick.scenario_id].append(tick)
    context = {
        "lines": [(program, going.get(program.pk), missed[program.pk]) for program in programs],
        "has_leader": has_leader(),
        "limits": _limits_in_use(),
        "log": Action.objects.select_related("scenario").annotate(run_key=key).order_by("-id")[:MOST_ACTIONS],
    }
    return render(request, "monitor/scenarios.html", context)


def _limits_in_use() -> list[InUse]:
    running = Task.objects.filter(id__in=list(Execution.objects.values_list("task_id", flat=True)))
    tasks, weights = Counter[object](), defaultdict[object, float](float)
    for scenario, group, connection, weight in running.values_list(
        "run__scenario_id", "group", "connection", "weight"
    ):
        for key in zip(SCOPES, (None, None, scenario, scenario), ("", connection, "", group), strict=True):
            tasks[key] += 1
            weights[key] += weight
    rows = Capacity.objects.exclude(limit=None, load=None).select_related("scenario")
    return [
        InUse(it, tasks[it.scope, it.scenario_id, it.name], weights[it.scope, it.scenario_id, it.name])
        for it in sorted(rows, key=lambda it: (str(it.scenario or ""), SCOPES.index(it.scope), it.name))
    ]

"""The scenarios that this console runs: their schedules, their limits in use, and the log."""

from collections import defaultdict

from django.db.models import Count, Min, OuterRef, Subquery, Window
from django.db.models.functions import RowNumber
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from monitor.dispatch import capacities
from monitor.dispatch.leadership import has_leader
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.live.pages import live_page
from monitor.models import Action, AppliedScenario, MissedTick, Run
from monitor.models.runs import NEWEST_FIRST

MOST_ACTIONS, MOST_MISSED = 50, 5


@live_page
def scenarios_page(request: HttpRequest) -> HttpResponse:
    latest = Run.objects.filter(scenario=OuterRef("pk")).order_by(*NEWEST_FIRST)
    scenarios = (
        AppliedScenario.objects.select_related("scenario")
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
        "lines": [(applied, going.get(applied.pk), missed[applied.pk]) for applied in scenarios],
        "has_leader": has_leader(),
        "limits": capacities.in_use(),
        "log": Action.objects.select_related("scenario").annotate(run_key=key).order_by("-id")[:MOST_ACTIONS],
    }
    return render(request, "monitor/scenarios.html", context)

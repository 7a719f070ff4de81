"""The scenarios that this console runs, their limits in use, and the log."""

from collections.abc import Collection
from dataclasses import dataclass, field

from django.core.paginator import Paginator
from django.db.models import Count, Min, OuterRef, Q, QuerySet, Subquery, Window
from django.db.models.functions import RowNumber
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render

from monitor.dispatch import capacities
from monitor.dispatch.leadership import has_leader
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.filters import words_in
from monitor.lib.urls import page_number
from monitor.live.pages import live_page
from monitor.models import Action, AppliedScenario, MissedTick, Run
from monitor.models.runs import NEWEST_FIRST
from monitor.store.teams import Team
from monitor.views.listing import Page
from monitor.views.teams import team_page

SCENARIOS_PER_PAGE, ACTIONS_PER_PAGE, MOST_MISSED = 25, 20, 5


@dataclass(slots=True)
class Controls:
    """What the buttons of an applied scenario need to know."""

    applied: AppliedScenario
    active_runs: int = 0
    running_runs: int = 0
    first_active_id: int | None = None
    missed: list[MissedTick] = field(default_factory=list)


@team_page
@live_page
def dispatcher_page(request: HttpRequest) -> HttpResponse:
    team, latest = Team.of(request.GET), Run.objects.filter(scenario=OuterRef("pk")).order_by(*NEWEST_FIRST)
    scenarios = AppliedScenario.objects.filter(team.having()).order_by(
        "scenario__namespace", "scenario__name"
    )
    scenarios = scenarios.select_related("scenario").annotate(
        last_id=Subquery(latest.values("id")[:1]), last_state=Subquery(latest.values("state")[:1])
    )
    page = Paginator(scenarios, SCENARIOS_PER_PAGE).get_page(request.GET.get("page"))
    context = {
        "page": page,
        "lines": controls_of(list(page)),
        "has_leader": has_leader(),
        "limits": capacities.in_use(Q(scenario=None) | Q(scenario_id__in=[it.pk for it in page])),
        "log": Page.of(_log(request.GET, team), page_number(request.GET, "log"), ACTIONS_PER_PAGE),
    }
    return render(request, "monitor/dispatcher.html", context)


def controls_of(scenarios: Collection[AppliedScenario]) -> list[Controls]:
    lines = {it.pk: Controls(it) for it in scenarios}
    active = Run.objects.filter(scenario_id__in=lines, dispatched=True, state__in=ACTIVE_RUN_STATES)
    counts = active.values_list("scenario").annotate(
        every=Count("id"), busy=Count("id", filter=Q(task_states__has_key="running")), first=Min("id")
    )
    lines |= {scenario_id: Controls(lines[scenario_id].applied, *its) for scenario_id, *its in counts}
    ticks = MissedTick.objects.filter(scenario_id__in=lines).annotate(
        place=Window(RowNumber(), partition_by="scenario", order_by="-tick"),
        total=Window(Count("*"), partition_by="scenario"),
    )
    for tick in ticks.filter(place__lte=MOST_MISSED).order_by("tick"):
        lines[tick.scenario_id].missed.append(tick)
    return list(lines.values())


def _log(query: QueryDict, team: Team) -> QuerySet[Action]:
    matching = words_in(query.get("q", ""), "who", "text", "reason", "scenario__name")
    actions = Action.objects.filter(team.having(), matching).select_related("scenario")
    return actions.annotate(
        run_key=Subquery(Run.objects.filter(id=OuterRef("run_id")).values("key"))
    ).order_by("-id")

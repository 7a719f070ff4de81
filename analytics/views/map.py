"""The map of scenarios and their links."""

from collections.abc import Collection
from typing import Any
from urllib.parse import urlencode

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from analytics.map.scenario_map import ScenarioMap
from analytics.map.standings import Standing, likely_centres, links_around, standings
from analytics.map.suggestions import suggestions_for
from monitor.documents.schema import DEFAULT_NAMESPACE
from monitor.filters import scenarios_called
from monitor.live.pages import is_refresh, live_page
from monitor.models import Scenario
from monitor.store.link_map import ScenarioName, ids_of, link_map
from monitor.store.teams import Team
from monitor.templatetags.fields import MOST_OFFERED
from monitor.views.teams import team_page

LINKS_ON_A_PAGE, SCENARIOS_ON_A_PAGE = 20, 50
LIKELY_OF_A_KIND = 10


@team_page
@live_page
def map_page(request: HttpRequest) -> HttpResponse:
    team, asked = Team.of(request.GET), request.GET.get("scenario", "").replace("\x00", "␀")
    few = list(team.scenarios.values_list("namespace", "name")[: MOST_OFFERED + 1])
    context: dict[str, Any] = {"has_scenarios": bool(few), "has_links": bool(link_map().edges)}
    if len(few) <= MOST_OFFERED:
        context["choices"] = _choices(few, team)
    if not asked:
        centre = next((it.name for it in _linked(likely_centres(team, LIKELY_OF_A_KIND), team)), None)
        if centre and not is_refresh(request):
            # With the centre in the URL, a refresh cannot move the map away from its reader.
            return redirect(
                f"{request.path}?{urlencode(request.GET.dict() | {'scenario': ':'.join(centre)})}"
            )
    elif (centre := _called(asked, team)) is None:
        context["unknown"] = asked
    if centre:
        context |= _around(request, centre)
    return render(request, "analytics/map.html", context)


def _linked(names: Collection[ScenarioName], team: Team) -> list[Standing]:
    """Those of them that have a link, the most urgent first. With no team, all that they are linked to."""
    ends = {name for it in links_around(*names) for name in (it.upstream, it.downstream)}
    every = standings(ends if not team and len(ends) <= MOST_OFFERED else ends & set(names))
    return sorted(every.values(), key=lambda it: (not it.scenario, it.urgency))


def _choices(names: list[ScenarioName], team: Team) -> dict[str, list[Standing]]:
    linked = _linked(names, team)
    others = standings(set(names) - {it.name for it in linked}).values()
    return {
        "Needing attention": [it for it in linked if it.needs_attention],
        "Linked": sorted((it for it in linked if not it.needs_attention), key=lambda it: (it.title, it.name)),
        "Without links": sorted(others, key=lambda it: (it.title, it.name)),
    }


def _called(asked: str, team: Team) -> ScenarioName | None:
    """`NAMESPACE:NAME`, or a name that only one scenario has. A link may name one that is not stored."""
    stored = Scenario.objects.filter(id__in=scenarios_called(asked)).values_list("namespace", "name")
    ends = {name for it in link_map().edges for name in (it.upstream, it.downstream) if name[1] in asked}
    found = [it for it in {*stored, *ends} if asked in (":".join(it), it[1])]
    found = [it for it in found if team and it in team.names] or found
    found = [it for it in found if ":".join(it) in (asked, f"{DEFAULT_NAMESPACE}:{asked}")] or found
    return found[0] if len(found) == 1 else None


def _around(request: HttpRequest, centre: ScenarioName) -> dict[str, Any]:
    links, query = links_around(centre), request.GET
    suggestions = [it for scenario_id in ids_of([centre]) for it in suggestions_for(scenario_id, centre)]
    ends = [(it.upstream, it.downstream) for it in links] + [
        (it.upstream, it.downstream) for it in suggestions
    ]
    every = standings({centre}.union(*ends))
    drawn = ScenarioMap(centre, links, every, suggestions)
    lists = {it.key: [every[name] for name in it.members] for it in drawn.crowds}
    lists |= {"up": drawn.above, "down": drawn.below}
    more = query.get("more", "")
    return {
        "map": drawn,
        "centre": every[centre],
        "rows": Paginator(drawn.rows(), LINKS_ON_A_PAGE).get_page(query.get("links")),
        "more": more,
        "listed": Paginator(lists.get(more, []), SCENARIOS_ON_A_PAGE).get_page(query.get("page")),
    }

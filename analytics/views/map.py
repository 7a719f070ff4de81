"""The map of scenarios and their links."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from analytics.map.scenario_map import ScenarioMap
from analytics.map.standings import Link, Standing, current_links, standings
from analytics.map.suggestions import suggestions_for
from monitor.live.pages import is_refresh, live_page
from monitor.store.link_map import ScenarioName

LINKS_ON_A_PAGE, SCENARIOS_ON_A_PAGE = 20, 50


@live_page
def map_page(request: HttpRequest) -> HttpResponse:
    links = current_links()
    every, asked = standings(links), request.GET.get("scenario", "")
    linked = {name for it in links for name in (it.upstream, it.downstream)}
    by_urgency = sorted((every[it] for it in linked), key=lambda it: (not it.scenario, it.urgency))
    if by_urgency and not asked and not is_refresh(request):
        # With the centre in the URL, a refresh cannot move the map away from its reader.
        return redirect(f"{request.path}?{urlencode({'scenario': by_urgency[0].full_name})}")
    centre = _called(asked, every) if asked else next(iter(by_urgency), None)
    by_name = sorted(every.values(), key=lambda it: (it.title, it.name))
    context: dict[str, Any] = {
        "unknown": asked if centre is None else "",
        "has_links": bool(links),
        "choices": {
            "Needing attention": [it for it in by_urgency if it.needs_attention],
            "Linked": [it for it in by_name if it.name in linked and not it.needs_attention],
            "Without links": [it for it in by_name if it.name not in linked],
        },
        "has_scenarios": bool(every),
    }
    if centre:
        context |= _around(request, centre, links, every)
    return render(request, "analytics/map.html", context)


def _called(asked: str, every: Mapping[ScenarioName, Standing]) -> Standing | None:
    """`NAMESPACE:NAME`, or a name that only one scenario has."""
    found = [it for it in every.values() if it.full_name == asked]
    named = [it for it in every.values() if it.name[1] == asked]
    return found[0] if found else named[0] if len(named) == 1 else None


def _around(
    request: HttpRequest, centre: Standing, links: list[Link], every: Mapping[ScenarioName, Standing]
) -> dict[str, Any]:
    suggestions = suggestions_for(centre.scenario.id, centre.name) if centre.scenario else []
    drawn, query = ScenarioMap(centre.name, links, every, suggestions), request.GET
    lists = {it.key: [every[name] for name in it.members] for it in drawn.crowds}
    lists |= {"up": drawn.above, "down": drawn.below}
    more = query.get("more", "")
    return {
        "map": drawn,
        "centre": centre,
        "rows": Paginator(drawn.rows(), LINKS_ON_A_PAGE).get_page(query.get("links")),
        "more": more,
        "listed": Paginator(lists.get(more, []), SCENARIOS_ON_A_PAGE).get_page(query.get("page")),
    }

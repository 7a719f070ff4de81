"""The search page, the results in the header's dialog, and the names that complete a scenario field."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils.cache import patch_vary_headers
from django.views.decorators.http import require_safe

from monitor.documents.schema import DEFAULT_NAMESPACE
from monitor.lib.urls import page_number
from monitor.models import Scenario
from monitor.search import KINDS, MOST_FAILURES, scenarios_like, search
from monitor.store.teams import Team
from monitor.views.teams import team_page

OF_EACH_KIND, OF_ONE_KIND, MOST_NAMES = 5, 25, 20


@require_safe
@team_page
def search_page(request: HttpRequest) -> HttpResponse:
    query, team = request.GET, Team.of(request.GET)
    words, kind = query.get("q", "").strip(), query.get("kind") if query.get("kind") in KINDS else None
    number, most = (page_number(query), OF_ONE_KIND) if kind else (1, OF_EACH_KIND)
    groups = [search(words, team, it, (number - 1) * most, most) for it in ([kind] if kind else KINDS)]
    context = {
        "words": words,
        "kind": kind,
        "number": number,
        "groups": [it for it in groups if it.results],
        "most_failures": None if all(it.complete for it in groups) else MOST_FAILURES,
    }
    in_dialog = request.headers.get("HX-Target") == "search-results"
    response = render(request, "monitor/search_results.html" if in_dialog else "monitor/search.html", context)
    patch_vary_headers(response, ["HX-Target"])
    return response


@require_safe
def scenario_names(request: HttpRequest) -> HttpResponse:
    found = scenarios_like(request.GET.get("q", ""), Team.of(request.GET))[:MOST_NAMES]
    shared = Scenario.objects.filter(name__in=[it.name for it in found]).exclude(namespace=DEFAULT_NAMESPACE)
    elsewhere = set(shared.values_list("name", flat=True))
    return JsonResponse({"names": [it.full_name if it.name in elsewhere else it.name for it in found]})

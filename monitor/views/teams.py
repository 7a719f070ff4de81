"""The team that narrows the screens: chosen in the header, remembered, and kept in each page's URL."""

from functools import wraps
from typing import Any, cast
from urllib.parse import urlsplit

from django.contrib.auth.models import User
from django.db.models import Q
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme

from monitor.accounts.models import Profile
from monitor.filters import scenarios_called
from monitor.lib.urls import ids
from monitor.live.pages import View, is_refresh
from monitor.models import Run, Scenario, Task
from monitor.store.teams import EVERYBODY, IN_A_URL, Team, team_choices


def team_page(view: View) -> View:
    """A URL without a team gets the remembered one, so that the view reads only its URL."""

    @wraps(view)
    def page(request: HttpRequest, **arguments: Any) -> HttpResponse:
        query, remembered = request.GET, _remembered(request)
        is_open = query.keys().isdisjoint(IN_A_URL) and request.method == "GET" and not is_refresh(request)
        if remembered and is_open and not _is_about_others(query, remembered):
            return redirect(f"{request.path}?{'&'.join(filter(None, [query.urlencode(), remembered.query]))}")
        vars(request)["team"] = Team.of(query)
        return view(request, **arguments)

    return page


def team_context(request: HttpRequest) -> dict[str, object]:
    team = vars(request).get("team", _remembered(request))
    query = team.query or (f"{EVERYBODY}=all" if EVERYBODY in request.GET else "")
    return {"team": team, "team_query": f"?{query}" if query else ""}


def choose_team(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        team = Team() if "all" in request.POST else Team.of(request.POST)
        Profile.objects.update_or_create(user=cast(User, request.user), defaults={"team": team.parts})
        return redirect(_moved_to(team, request.POST.get("next", "")))
    team = Team.of(request.GET)
    fields = {
        kind: [(it, it, it == chosen) for it in dict.fromkeys([*names, chosen]) if it]
        for kind, names in team_choices().items()
        for chosen in [team.parts.get(kind, "")]
    }
    return render(request, "monitor/team_form.html", {"fields": fields})


def _remembered(request: HttpRequest) -> Team:
    profile = getattr(getattr(request, "user", None), "profile", None)
    return Team.of(profile.team if profile else {})


def _is_about_others(query: QueryDict, team: Team) -> bool:
    """A link from an alert or a colleague must open whichever team it is about."""
    if query.keys().isdisjoint({"run", "task", "scenario", "imported"}):
        return False
    named = (
        Q(id__in=Run.objects.filter(id__in=ids(query, "run")).values("scenario_id"))
        | Q(id__in=Task.objects.filter(id__in=ids(query, "task")).values("run__scenario_id"))
        | Q(id__in=scenarios_called(query.get("scenario", "").replace("\x00", "")))
    )
    return "imported" in query or Scenario.objects.filter(named).exclude(id__in=team.scenarios).exists()


def _moved_to(team: Team, url: str) -> str:
    """Without its selection and its paging, which were of the other team."""
    if not (url.startswith("/") and url_has_allowed_host_and_scheme(url, None)):
        return "/"
    parts = urlsplit(url)
    query = QueryDict(parts.query, mutable=True)
    for name in (*IN_A_URL, "scenario", "run", "task", "page", "run_page", "lines", "misses"):
        query.pop(name, None)
    query.update(team.parts or {EVERYBODY: "all"})
    return parts._replace(query=query.urlencode()).geturl()

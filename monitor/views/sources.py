from pathlib import Path

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from monitor.lib import tasker_exec
from monitor.lib.wording import count, listing, plain
from monitor.live.pages import live_page
from monitor.models import Source
from monitor.sources import status
from monitor.sources.registry import FOLLOWERS, SOURCES

TROUBLES = ("failing", "silent")
NONE_YET = "No source yet. Connect what you run in one of these ways, and every screen shows it, live."


@live_page
def sources_page(request: HttpRequest) -> HttpResponse:
    sources = sorted(status.sources(), key=lambda it: (it.status not in TROUBLES, not it.active, it.name))
    ways = [way for it in SOURCES.values() for way in it.ways()]
    context = {
        "sources": [(it, SOURCES[it.system], _choice(it)) for it in sources],
        "ways": ways,
        "headline": _headline(sources, any(it.latest for it in ways)),
        "console_url": settings.TASKER_URL or request.build_absolute_uri("/").rstrip("/"),
    }
    return render(request, "monitor/sources.html", context)


@login_not_required
@require_safe
def wrapper(request: HttpRequest) -> HttpResponse:
    """`tasker exec` for a worker. It holds nothing of this installation, so it needs no sign-in."""
    return HttpResponse(Path(tasker_exec.__file__).read_bytes(), content_type="text/x-python; charset=utf-8")


def _choice(source: Source) -> str:
    return FOLLOWERS[source.system].form.describe(source.options) if source.url else ""


def _headline(sources: list[Source], has_runs: bool) -> str:
    if troubled := [it.name for it in sources if it.status in TROUBLES]:
        return f"The data from {plain(listing(troubled))} is not current."
    if starting := [it.name for it in sources if it.status == "starting"]:
        return f"Waiting for the first word from {plain(listing(starting))}."
    active = sum(it.active for it in sources)
    if not active and has_runs:
        return "Runs are arriving. No scheduler is being followed."
    if not active:
        return "No source is being followed." if sources else NONE_YET
    unread = sum(it.unread_count for it in sources if it.active)  # type: ignore[attr-defined]
    but = f", but {count(unread, 'run')} could not be read" if unread else ""
    return f"{count(active, 'source')} {'is' if active == 1 else 'are'} current{but}."

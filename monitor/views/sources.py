from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from monitor.lib.wording import count, listing, plain
from monitor.live.pages import live_page
from monitor.models import Source
from monitor.sources import status
from monitor.sources.registry import FOLLOWERS, SOURCES

TROUBLES = ("failing", "silent")


@live_page
def sources_page(request: HttpRequest) -> HttpResponse:
    sources = sorted(status.sources(), key=lambda it: (it.status not in TROUBLES, not it.active, it.name))
    context = {
        "sources": [(it, SOURCES[it.system], _choice(it)) for it in sources],
        "setups": [
            f"monitor/sources/{name}.html" for name, it in SOURCES.items() if it.follower or it.service
        ],
        "headline": _headline(sources),
        "console_url": settings.TASKER_URL or request.build_absolute_uri("/").rstrip("/"),
    }
    return render(request, "monitor/sources.html", context)


def _choice(source: Source) -> str:
    return FOLLOWERS[source.system].form.describe(source.options) if source.url else ""


def _headline(sources: list[Source]) -> str:
    if troubled := [it.name for it in sources if it.status in TROUBLES]:
        return f"The data from {plain(listing(troubled))} is not current."
    if starting := [it.name for it in sources if it.status == "starting"]:
        return f"Waiting for the first word from {plain(listing(starting))}."
    active = sum(it.active for it in sources)
    if not active:
        return "No source is being followed."
    unread = sum(it.unread_count for it in sources if it.active)  # type: ignore[attr-defined]
    but = f", but {count(unread, 'run')} could not be read" if unread else ""
    return f"{count(active, 'source')} {'is' if active == 1 else 'are'} current{but}."

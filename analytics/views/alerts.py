from django.core.paginator import Paginator
from django.db.models import Prefetch
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from analytics.alerts import ledger
from analytics.models import Alert, Notification, Receiver
from monitor.lib.urls import page_number
from monitor.live.pages import live_page
from monitor.store.teams import Team
from monitor.views.listing import Page
from monitor.views.teams import team_page

MOST_OPEN, MOST_PAST = 50, 25


@team_page
@live_page
def alerts_page(request: HttpRequest) -> HttpResponse:
    notifications = Prefetch(
        "notifications", Notification.objects.select_related("receiver").order_by("receiver__name")
    )
    alerts = Alert.objects.filter(Alert.concerning(Team.of(request.GET))).prefetch_related(notifications)
    alerts = alerts.order_by("-raised_at", "-id")
    receivers = list(Receiver.objects.filter(active=True).order_by("name"))
    open_alerts, silences = alerts.filter(ended_at=None), ledger.silences()
    shown = Paginator(open_alerts, MOST_OPEN).get_page(request.GET.get("page"))
    context = {
        "open_count": shown.paginator.count,
        "taken": open_alerts.exclude(acknowledged_at=None).count(),
        "page": shown,
        "open": [(it, any(silence.covers(it) for silence in silences)) for it in shown],
        "past": Page.of(alerts.exclude(ended_at=None), page_number(request.GET, "earlier"), MOST_PAST),
        "silences": silences,
        "receivers": receivers,
        "failing": [it for it in receivers if it.failures],
    }
    return render(request, "analytics/alerts.html", context)

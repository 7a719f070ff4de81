from django.core.paginator import Paginator
from django.db.models import Prefetch
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from analytics.alerts import ledger
from analytics.models import Alert, Notification, Receiver
from monitor.live.pages import live_page

MOST_OPEN, MOST_PAST = 200, 50


@live_page
def alerts_page(request: HttpRequest) -> HttpResponse:
    notifications = Prefetch(
        "notifications", Notification.objects.select_related("receiver").order_by("receiver__name")
    )
    alerts = Alert.objects.prefetch_related(notifications).order_by("-raised_at", "-id")
    receivers = list(Receiver.objects.filter(active=True).order_by("name"))
    open_alerts, silences = alerts.filter(ended_at=None), ledger.silences()
    shown = Paginator(open_alerts, MOST_OPEN).get_page(request.GET.get("page"))
    context = {
        "open_count": shown.paginator.count,
        "taken": open_alerts.exclude(acknowledged_at=None).count(),
        "page": shown,
        "open": [(it, any(silence.covers(it) for silence in silences)) for it in shown],
        "past": alerts.exclude(ended_at=None)[:MOST_PAST],
        "silences": silences,
        "receivers": receivers,
        "failing": [it for it in receivers if it.failures],
    }
    return render(request, "analytics/alerts.html", context)

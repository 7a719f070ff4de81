from django.db.models import Prefetch
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from analytics.alerts import ledger
from analytics.models import Alert, Delivery, Receiver
from monitor.live.pages import live_page

MOST_OPEN, MOST_PAST = 200, 50


@live_page
def alerts_page(request: HttpRequest) -> HttpResponse:
    deliveries = Prefetch(
        "deliveries", Delivery.objects.select_related("receiver").order_by("receiver__name")
    )
    alerts = Alert.objects.prefetch_related(deliveries).order_by("-raised_at", "-id")
    receivers = list(Receiver.objects.filter(active=True).order_by("name"))
    open_alerts, silences = alerts.filter(ended_at=None), ledger.silences()
    context = {
        "open_count": open_alerts.count(),
        "open": [(it, any(silence.covers(it) for silence in silences)) for it in open_alerts[:MOST_OPEN]],
        "past": alerts.exclude(ended_at=None)[:MOST_PAST],
        "silences": silences,
        "receivers": receivers,
        "failing": [it for it in receivers if it.failures],
    }
    return render(request, "analytics/alerts.html", context)

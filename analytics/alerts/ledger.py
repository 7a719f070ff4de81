"""The one place that raises, ends, routes and silences alerts."""

from collections.abc import Collection
from datetime import datetime

from django.db import transaction
from django.utils import timezone

from analytics.alerts.conditions import Condition
from analytics.models import Alert, Delivery, Receiver, Silence
from monitor.lib.locks import ALERTS_LOCK, take_turn
from monitor.lib.topics import Topic, publish
from monitor.models import Scenario


@transaction.atomic
def record(kinds: Collection[str], holding: Collection[Condition], ripe: Collection[str]) -> None:
    """`holding` is all that is true of these kinds. The `ripe` keys have held for long enough."""
    take_turn(ALERTS_LOCK)
    now = timezone.now()
    by_key = {it.full_key: it for it in holding}
    known = Alert.objects.in_bulk(by_key, field_name="key")
    lasting = [key for key, it in by_key.items() if not it.is_over]
    changed = (
        Alert.objects.filter(ended_at=None, kind__in=kinds).exclude(key__in=lasting).update(ended_at=now)
    )
    for key, condition in by_key.items():
        alert = known.get(key)
        if key not in ripe or (alert and (alert.ended_at is None or condition.is_over)):
            continue
        if alert and not _is_new_episode(alert, condition, now):
            changed += Alert.objects.filter(id=alert.id).update(ended_at=None)
        elif condition.is_news:
            if alert:
                Alert.objects.filter(id=alert.id).update(key=f"#{alert.id} {key}")
            _raise(condition, now)
            changed += 1
    if changed + _wake_silenced(kinds):
        publish(Topic.ALERTS)


@transaction.atomic
def add_silence(silence: Silence) -> None:
    """It also holds back what has yet to be sent."""
    silence.save()
    unsent = Delivery.objects.filter(sent_at=None)
    covered = [it.id for it in Alert.objects.filter(deliveries__in=unsent) if silence.covers(it)]
    unsent.filter(alert_id__in=covered).delete()
    Alert.objects.filter(id__in=covered).update(silenced=True)
    publish(Topic.ALERTS)


def end_silence(silence: Silence) -> None:
    silence.until = min(silence.until, timezone.now())
    silence.save()
    publish(Topic.ALERTS)


def silences() -> list[Silence]:
    return list(Silence.objects.filter(until__gt=timezone.now()).order_by("until"))


def _is_new_episode(alert: Alert, condition: Condition, now: datetime) -> bool:
    return bool(alert.ended_at and condition.again_after and now - alert.ended_at > condition.again_after)


def _raise(condition: Condition, now: datetime) -> None:
    about = condition.about
    alert = Alert(
        key=condition.full_key,
        kind=condition.kind,
        subject=about.full_name if isinstance(about, Scenario) else about,
        title=condition.title,
        cause=condition.cause,
        page=condition.page,
        raised_at=now,
        ended_at=now if condition.is_over else None,
        is_example=isinstance(about, Scenario) and about.is_example,
    )
    alert.silenced = any(it.covers(alert) for it in silences())
    alert.save()
    if not alert.silenced:
        _route(alert)


def _wake_silenced(kinds: Collection[str]) -> int:
    """What outlasts its silence is sent after all."""
    held = list(Alert.objects.filter(ended_at=None, kind__in=kinds, silenced=True))
    in_force = silences() if held else []
    woken = [alert for alert in held if not any(it.covers(alert) for it in in_force)]
    for alert in woken:
        Alert.objects.filter(id=alert.id).update(silenced=False)
        _route(alert)
    return len(woken)


def _route(alert: Alert) -> None:
    if not alert.is_example:
        receivers = Receiver.objects.filter(active=True).exclude(deliveries__alert=alert)
        Delivery.objects.bulk_create(
            Delivery(alert=alert, receiver=it) for it in receivers if it.wants(alert)
        )

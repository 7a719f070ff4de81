"""The one place that raises, ends, routes and silences alerts."""

from collections.abc import Collection
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q, QuerySet, TextField, Value
from django.db.models.functions import Concat
from django.utils import timezone

from analytics.alerts.conditions import Condition
from analytics.models import Alert, Notification, Receiver, Silence
from monitor.lib.composed import composed_once
from monitor.lib.locks import ALERTS_LOCK, take_turn
from monitor.lib.topics import Topic, publish
from monitor.models import Scenario

HELD_FOR = timedelta(days=7)  # how long ago an acknowledged alert may have been raised


def record(kinds: Collection[str], holding: Collection[Condition], ripe: Collection[str]) -> None:
    """`holding` is all that is true of these kinds. The `ripe` keys have held for long enough."""
    if holding or _one_open(kinds=tuple(kinds)):
        _record(kinds, holding, ripe)


@composed_once
def _one_open(*, kinds: tuple[str, ...]) -> QuerySet[Alert, tuple[int]]:
    return Alert.objects.filter(ended_at=None, kind__in=kinds).order_by().values_list("id")[:1]


@transaction.atomic
def _record(kinds: Collection[str], holding: Collection[Condition], ripe: Collection[str]) -> None:
    take_turn(ALERTS_LOCK)
    now = timezone.now()
    by_key = {it.full_key: it for it in holding}
    known = Alert.objects.in_bulk(by_key, field_name="key")
    lasting = [key for key, it in by_key.items() if not it.is_over]
    changed = (
        Alert.objects.filter(ended_at=None, kind__in=kinds).exclude(key__in=lasting).update(ended_at=now)
    )
    new = []
    for key, condition in by_key.items():
        alert = known.get(key)
        if key not in ripe or (alert and (alert.ended_at is None or condition.is_over)):
            continue
        if alert and not _is_new_episode(alert, condition, now):
            changed += Alert.objects.filter(id=alert.id).update(ended_at=None)
        elif condition.is_news:
            if alert:
                Alert.objects.filter(id=alert.id).update(key=f"#{alert.id} {key}")
            new.append(_alert_of(condition, now))
    if new:
        _raise(new)
    if changed + len(new) + _wake_silenced(kinds):
        publish(Topic.ALERTS)


def awaiting_their_causes(holding: Collection[Condition]) -> set[str]:
    """The keys of the effects that no alert lists yet."""
    if not (effects := {it.effect for it in holding if it.effect}):
        return set()
    listing = Alert.objects.filter(raised_at__gt=timezone.now() - HELD_FOR, lists__overlap=list(effects))
    listed = {
        it for its in [*listing.values_list("lists", flat=True), *(it.lists for it in holding)] for it in its
    }
    return {it.full_key for it in holding if it.effect and it.effect not in listed}


@transaction.atomic
def add_silence(silence: Silence) -> None:
    """It also holds back what has yet to be sent."""
    silence.save()
    unsent = Notification.objects.filter(sent_at=None)
    covered = [it.id for it in Alert.objects.filter(notifications__in=unsent) if silence.covers(it)]
    unsent.filter(alert_id__in=covered).delete()
    Alert.objects.filter(id__in=covered).update(silenced=True)
    publish(Topic.ALERTS)


def end_silence(silence: Silence) -> None:
    silence.until = min(silence.until, timezone.now())
    silence.save()
    publish(Topic.ALERTS)


@transaction.atomic
def acknowledge(alert: Alert, who: str) -> None:
    """It goes for all alerts of the same trouble, later ones too. With nobody, it is given back."""
    take_turn(ALERTS_LOCK)
    same = Alert.objects.filter(Q(id=alert.id) | Q(troubles__overlap=alert.troubles))
    same.update(acknowledged_by=who, acknowledged_at=timezone.now() if who else None)
    alert.refresh_from_db()
    publish(Topic.ALERTS)


def silences() -> list[Silence]:
    return list(Silence.objects.filter(until__gt=timezone.now()).order_by("until"))


def _is_new_episode(alert: Alert, condition: Condition, now: datetime) -> bool:
    return bool(alert.ended_at and condition.again_after and now - alert.ended_at > condition.again_after)


def _alert_of(condition: Condition, now: datetime) -> Alert:
    about = condition.about
    return Alert(
        key=condition.full_key,
        kind=condition.kind,
        subject=about.full_name if isinstance(about, Scenario) else about,
        title=condition.title,
        cause=condition.cause,
        page=condition.page,
        raised_at=now,
        ended_at=now if condition.is_over else None,
        is_example=isinstance(about, Scenario) and about.is_example,
        troubles=list(condition.troubles),
        lists=list(condition.lists),
        effect=condition.effect,
    )


def _raise(alerts: list[Alert]) -> None:
    in_force, taken = silences(), Alert.objects.exclude(acknowledged_at=None)
    taken = taken.filter(subject__in={it.subject for it in alerts}).order_by("acknowledged_at")
    holders = {
        trouble: it
        for it in taken.filter(raised_at__gt=alerts[0].raised_at - HELD_FOR)
        for trouble in it.troubles
    }
    for alert in alerts:
        alert.silenced = any(it.covers(alert) for it in in_force)
        if held := next((holders[it] for it in alert.troubles if it in holders), None):
            alert.acknowledged_by, alert.acknowledged_at = held.acknowledged_by, held.acknowledged_at
    _route([it for it in Alert.objects.bulk_create(alerts) if not it.silenced])


def _wake_silenced(kinds: Collection[str]) -> int:
    """What outlasts its silence is sent after all."""
    held = list(Alert.objects.filter(ended_at=None, kind__in=kinds, silenced=True))
    in_force = silences() if held else []
    if woken := [alert for alert in held if not any(it.covers(alert) for it in in_force)]:
        Alert.objects.filter(id__in=[it.id for it in woken]).update(silenced=False)
        _route(woken)
    return len(woken)


def _route(alerts: list[Alert]) -> None:
    receivers = list(Receiver.objects.filter(active=True))
    subjects = [it.subject for it in alerts if it.is_of_scenario]
    named = Scenario.objects.alias(full=Concat("namespace", Value(":"), "name", output_field=TextField()))
    scenarios = {it.full_name: it for it in named.filter(full__in=subjects)} if receivers else {}
    told = set(Notification.objects.filter(alert__in=alerts).values_list("alert_id", "receiver_id"))
    known, new = _effects_told([it.effect for it in alerts if it.effect]), []
    for alert in sorted(alerts, key=lambda it: bool(it.effect)):
        for it in receivers:
            is_told = (alert.id, it.id) in told or (alert.effect, it.id) in known
            if it.wants(alert, scenarios.get(alert.subject)) and not alert.is_example and not is_told:
                new.append(Notification(alert=alert, receiver=it))
                known.update((effect, it.id) for effect in alert.lists)
    Notification.objects.bulk_create(new)


def _effects_told(effects: list[str]) -> set[tuple[str, int]]:
    """Each with a receiver that has had an alert which lists it."""
    listing = Notification.objects.filter(
        alert__raised_at__gt=timezone.now() - HELD_FOR, alert__lists__overlap=effects
    )
    rows = listing.values_list("alert__lists", "receiver_id") if effects else ()
    return {(effect, receiver) for listed, receiver in rows for effect in listed}

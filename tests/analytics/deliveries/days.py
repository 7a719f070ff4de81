"""Runs and deliveries by the clock. Day 0 is a Monday, long after the database's own present."""

from datetime import UTC, datetime, timedelta

from analytics.models import Alert, Delivery
from analytics.sla.keeper import bring_up_to_date
from monitor.documents.validation import validated
from monitor.models import Scenario
from monitor.store.setting_deadlines import set_deadlines
from monitor.store.write import store

MONDAY = datetime(2041, 6, 3, tzinfo=UTC)


def on(day, clock="00:00"):
    return MONDAY + timedelta(
        days=day, **dict(zip(("hours", "minutes", "seconds"), map(int, clock.split(":")), strict=False))
    )


def ran(start, minutes=30, fails=False, key=None, tasks="load", **more):
    """Its tasks run side by side. Without `minutes`, they are still running. Gives its id."""
    attempt = {"started_at": start}
    if minutes is not None:
        attempt |= {
            "finished_at": start + timedelta(minutes=minutes),
            "outcome": "error" if fails else "finished",
        }
    listed = [{"name": name, "retry_limit": 1, "attempts": [attempt]} for name in tasks.split()]
    return store([validated({"scenario": "nightly", "key": key or str(start), "tasks": listed, **more})])[
        0
    ].id


def expect(deadline="06:00", tasks=(), history=True, zone="", **settings):
    scenario = Scenario.objects.first() or Scenario.objects.create(namespace="default", name="nightly")
    milestone = {"name": "Done", "deadline": deadline, "tasks": tasks, "timezone": zone}
    set_deadlines([scenario], settings, [milestone], "admin", history)
    bring_up_to_date()


def record():
    """Each delivery's status, by the day of its deadline."""
    bring_up_to_date()
    deliveries = list(Delivery.objects.order_by("deadline"))
    assert len({it.date for it in deliveries}) == len(deliveries)
    return {(it.deadline - MONDAY).days: it.status for it in deliveries}


def of_day(day):
    bring_up_to_date()
    return Delivery.objects.get(deadline__gte=on(day), deadline__lt=on(day + 1))


def told():
    return [
        it.removeprefix("milestone_")
        for it in Alert.objects.filter(kind__startswith="milestone")
        .order_by("id")
        .values_list("kind", flat=True)
    ]

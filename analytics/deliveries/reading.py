"""Deliveries as people and programs ask for them, with their notes."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime
from typing import Any, NamedTuple

from django.db.models import QuerySet

from analytics.models import CountedRun, Delivery, Note
from monitor.filters import scenarios_called

SOURCE = "its source"  # as the writer of a note


class Remark(NamedTuple):
    at: datetime
    who: str
    text: str


def chosen(
    scenario: str | None = None,
    owner: str | None = None,
    tag: str | None = None,
    first: date | None = None,
    last: date | None = None,
) -> QuerySet[Delivery]:
    wanted = {
        "scenario_id__in": scenarios_called(scenario) if scenario else None,
        "scenario__owners__contains": [owner] if owner else None,
        "scenario__tags__contains": [tag] if tag else None,
        "date__gte": first,
        "date__lte": last,
    }
    return Delivery.objects.filter(**{key: it for key, it in wanted.items() if it is not None}).defer("card")


def notes_on(deliveries: Sequence[Delivery] | QuerySet[Delivery, Any]) -> defaultdict[int, list[Remark]]:
    """By delivery, the oldest first: its own, those on its runs, and what their source has noted."""
    found, of_run = defaultdict[int, list[Remark]](list), defaultdict(list)
    counted = CountedRun.objects.filter(expected__deliveries__in=deliveries)
    for delivery_id, run_id, at, note in counted.values_list("expected__deliveries", "run_id", "at", "note"):
        of_run[run_id].append(delivery_id)
        found[delivery_id] += [Remark(at, SOURCE, note)] if note else []
    for it in Note.objects.filter(delivery__in=deliveries).union(
        Note.objects.filter(run_id__in=counted.values("run_id"))
    ):
        for delivery_id in [it.delivery_id] if it.delivery_id else of_run[it.run_id]:
            found[delivery_id].append(Remark(it.at, it.who, it.text))
    for notes in found.values():
        notes.sort()
    return found

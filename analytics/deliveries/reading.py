"""Deliveries as people and programs ask for them, with their notes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import QuerySet

from analytics.models import CountedRun, Delivery, Note
from monitor.filters import of_chosen_scenarios

SOURCE = "its source"  # as the writer of a note


class Remark(NamedTuple):
    at: datetime
    who: str
    text: str


def chosen(query: Mapping[str, Any]) -> QuerySet[Delivery]:
    """Of the scenario or the team that it names."""
    return Delivery.objects.filter(of_chosen_scenarios(query)).defer("card")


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

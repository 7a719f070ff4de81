"""Keeps the links between scenarios that a source declares."""

from collections.abc import Iterable
from typing import NamedTuple

from django.db import transaction

from monitor.documents.references import Kind
from monitor.models import ScenarioLink
from monitor.store.link_map import forget_link_map


class Link(NamedTuple):
    stated_by_id: int
    upstream_namespace: str
    upstream: str
    upstream_task: str
    namespace: str
    scenario: str
    task: str


def restate(scenario_ids: Iterable[int], wanted: set[Link], origin: str, kind: Kind) -> None:
    """These take the place of what the scenarios had stated. Where nothing differs, nothing is written."""
    stated = ScenarioLink.objects.filter(stated_by_id__in=list(scenario_ids), origin=origin, kind=kind)
    missing, surplus = set(wanted), []
    for row, *fields in stated.values_list("id", *Link._fields):
        if (link := Link(*fields)) in missing:
            missing.remove(link)
        else:
            surplus.append(row)
    if missing or surplus:
        with transaction.atomic():
            ScenarioLink.objects.filter(id__in=surplus).delete()
            ScenarioLink.objects.bulk_create(
                ScenarioLink(origin=origin, kind=kind, **it._asdict()) for it in sorted(missing)
            )
            forget_link_map()

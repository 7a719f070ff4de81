"""The limits and loads as they are now: from the files at first, and then from the admin too."""

from collections.abc import Iterable
from typing import Any, cast

from django.conf import settings
from django.db import transaction
from django.db.models import Q

from monitor.dispatch import log
from monitor.dispatch.admission import Gate
from monitor.dispatch.files.schema import Levers, ScenarioFile
from monitor.documents.schema import CapacityDocument, LimitsDocument
from monitor.models import Capacity
from monitor.store.announcing import wake_dispatcher

LEVERS = ("limit", "load")


def of_installation() -> Capacity:
    defaults = {"limit": max(settings.TASKER_LIMIT, 1)}
    return Capacity.objects.get_or_create(scope="installation", scenario=None, name="", defaults=defaults)[0]


def follow_file(scenario_id: int, before: ScenarioFile | None, file: ScenarioFile) -> None:
    """Takes the values that the file has changed, so an admin's other changes stay."""
    earlier, declared = _declared(before) if before else {}, _declared(file)
    for (scope, name), levers in declared.items():
        owner: dict[str, Any] = {"scenario": None} if scope == "connection" else {"scenario_id": scenario_id}
        row, new = Capacity.objects.get_or_create(scope=scope, name=name, **owner)
        for lever in LEVERS:
            value = getattr(levers, lever)
            if new or value != getattr(earlier.get((scope, name), levers), lever):
                setattr(row, lever, value)
        row.save()
    Capacity.objects.filter(scenario_id=scenario_id, scope="group").exclude(name__in=file.members()).delete()


@transaction.atomic
def change(capacity_id: int, values: dict[str, Any], who: str, reason: str) -> Capacity:
    row = Capacity.objects.select_for_update().get(id=capacity_id)
    for lever, value in values.items():
        if (before := getattr(row, lever)) != value:
            setattr(row, lever, value)
            text = f"changed the {lever} of {row} from {_said(before)} to {_said(value)}"
            log.record(who, "limit", text, row.scenario_id, reason=reason)
    row.save()
    wake_dispatcher([], settings=True)
    return row


def gates(rows: Iterable[Capacity]) -> dict[Gate, float]:
    found = {}
    for row in rows:
        scope: Any = row.scope
        for lever in ("limit", "load"):
            if (value := getattr(row, lever)) is not None:
                found[Gate(lever, scope, row.name, row.scenario_id or 0)] = value
    return found


def applying_to(scenario_id: int, connections: Iterable[str]) -> list[Capacity]:
    shared = Q(scope="connection", name__in=list(connections)) | Q(scope="installation")
    return list(
        Capacity.objects.filter(Q(scenario_id=scenario_id) | shared)
        .select_related("scenario")
        .order_by("name")
    )


def as_limits(rows: Iterable[Capacity]) -> LimitsDocument:
    """As a run keeps them."""
    limits: dict[str, Any] = {}
    for row in rows:
        levers: CapacityDocument = {}
        if row.limit is not None:
            levers["limit"] = row.limit
        if row.load is not None:
            levers["load"] = row.load
        if row.scope == "scenario":
            limits |= levers
        elif levers and row.scope != "installation":
            limits.setdefault(f"{row.scope}s", {})[row.name] = levers
    return cast(LimitsDocument, limits)


def _declared(file: ScenarioFile) -> dict[tuple[str, str], Levers]:
    groups = {("group", name): file.groups.get(name, Levers()) for name in file.members()}
    return {
        ("scenario", ""): file,
        **groups,
        **{("connection", name): it for name, it in file.connections.items()},
    }


def _said(value: float | None) -> str:
    return "none" if value is None else f"{value:g}"

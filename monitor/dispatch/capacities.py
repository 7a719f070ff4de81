"""The limits and loads as they are now: from the files at first, and then from the admin too."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, cast

from django.conf import settings
from django.db import transaction
from django.db.models import Q

from monitor.admission.admit import Gate
from monitor.dispatch.files.schema import Levers, ScenarioFile
from monitor.documents.schema import CapacityDocument, LimitsDocument
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.models import AppliedScenario, Capacity, Definition, Execution, Run, Task
from monitor.store import audit_log
from monitor.store.announcing import announce, wake_dispatcher

LEVERS = ("limit", "load")
SCOPES = ("installation", "connection", "scenario", "group")


@dataclass(frozen=True, slots=True)
class InUse:
    capacity: Capacity
    tasks: int
    weight: float


def of_installation() -> Capacity:
    defaults = {"limit": max(settings.TASKER_LIMIT, 1)}
    return Capacity.objects.get_or_create(scope="installation", scenario=None, name="", defaults=defaults)[0]


def follow_file(scenario_id: int, before: ScenarioFile | None, file: ScenarioFile) -> None:
    """Takes the values that the file has changed, so an admin's other changes stay."""
    shared = {("connection", name): file.connections.get(name, Levers()) for name in _connections_declared()}
    earlier = shared | (_declared(before) if before else {})
    for (scope, name), levers in _declared(file).items():
        owner: dict[str, Any] = {"scenario": None} if scope == "connection" else {"scenario_id": scenario_id}
        row, new = Capacity.objects.get_or_create(scope=scope, name=name, **owner)
        for lever in LEVERS:
            value = getattr(levers, lever)
            if new or (scope, name) not in earlier or value != getattr(earlier[scope, name], lever):
                setattr(row, lever, value)
        row.save()


def drop_unused() -> None:
    """A run that is running, or has failed, keeps the limits of the version that it began with."""
    still_open = Run.objects.filter(dispatched=True, state__in=(*ACTIVE_RUN_STATES, "error"))
    versions = {
        (it, int(str(version)))
        for it, version in still_open.values_list("scenario", "version").distinct().order_by()
    }
    used: set[tuple[object, ...]] = {("installation", None, "")}
    for scenario_id, version in versions | set(AppliedScenario.objects.values_list("pk", "version")):
        content = Definition.objects.get(scenario_id=scenario_id, version=version).content
        used.add(("scenario", scenario_id, ""))
        used |= {("group", scenario_id, task.get("group")) for task in content["tasks"]}
        used |= {("connection", None, name) for name in content.get("connections", ())}
    rows = Capacity.objects.values_list("id", "scope", "scenario", "name")
    Capacity.objects.filter(id__in=[row[0] for row in rows if row[1:] not in used]).delete()


@transaction.atomic
def change(capacity_id: int, values: dict[str, Any], who: str, reason: str) -> Capacity:
    row = Capacity.objects.select_for_update().get(id=capacity_id)
    for lever, value in values.items():
        if (before := getattr(row, lever)) != value:
            setattr(row, lever, value)
            text = f"changed the {lever} of {row} from {lever_text(before)} to {lever_text(value)}"
            audit_log.record(who, "limit", text, row.scenario_id, reason=reason)
    row.save()
    announce(
        [], [row.scenario_id] if row.scenario_id else AppliedScenario.objects.values_list("pk", flat=True)
    )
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


def applying_to(scenario_id: int, file: ScenarioFile) -> list[Capacity]:
    own = Q(scenario_id=scenario_id, name__in=["", *file.members()])
    shared = Q(scope="connection", name__in=list(file.connections)) | Q(scope="installation")
    return list(Capacity.objects.filter(own | shared).select_related("scenario").order_by("name"))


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


def _connections_declared() -> set[str]:
    return {name for its in AppliedScenario.objects.values_list("connections", flat=True) for name in its}


def _declared(file: ScenarioFile) -> dict[tuple[str, str], Levers]:
    groups = {("group", name): file.groups.get(name, Levers()) for name in file.members()}
    return {
        ("scenario", ""): file,
        **groups,
        **{("connection", name): it for name, it in file.connections.items()},
    }


def lever_text(value: float | None) -> str:
    return "none" if value is None else f"{value:g}"


def in_use(wanted: Q) -> list[InUse]:
    running = Task.objects.filter(id__in=list(Execution.objects.values_list("task_id", flat=True)))
    tasks, weights = Counter[object](), defaultdict[object, float](float)
    for scenario, group, connection, weight in running.values_list(
        "run__scenario_id", "group", "connection", "weight"
    ):
        for key in zip(SCOPES, (None, None, scenario, scenario), ("", connection, "", group), strict=True):
            tasks[key] += 1
            weights[key] += weight
    rows = Capacity.objects.filter(wanted).exclude(limit=None, load=None).select_related("scenario")
    return [
        InUse(it, tasks[it.scope, it.scenario_id, it.name], weights[it.scope, it.scenario_id, it.name])
        for it in sorted(rows, key=lambda it: (str(it.scenario or ""), SCOPES.index(it.scope), it.name))
    ]

"""Where a piece of advice is carried out: a line of a file, a page of the admin, or a source's setting."""

import json
import re
import shlex
from math import inf
from typing import Any

from django.db.models import F

from analytics.advice.report import Edit
from analytics.whatif.changes import Change
from analytics.whatif.model import Model
from monitor.admission.admit import Gate
from monitor.admission.levers import INSTALLATION_LIMIT
from monitor.dispatch.capacities import lever_text
from monitor.lib.urls import path_of
from monitor.models import AppliedScenario, Capacity, Definition, Run

PLAIN = re.compile(r"[A-Za-z_][\w.-]*")
TASK_KEYS = {"priority": "priority", "weight": "weight", "exclusive": "exclusive", "tries": "retry_limit"}


Placed = tuple[Edit | None, str]  # with what else there is to say of that place


class Places:
    """As they are now, since those are what there is to change."""

    def __init__(self, row: Run, model: Model) -> None:
        self._row, self._model = row, model
        applied = Definition.objects.filter(
            scenario_id=row.scenario_id, scenario__applied__version=F("version")
        )
        self._definition = applied.first() if row.dispatched else None

    def of(self, change: Change, is_a_setting: bool) -> Placed:
        if not (definition := self._definition):
            return self._at_its_source(change) if is_a_setting else None, ""
        if change.is_of_a_limit and (capacity := self._capacity(change.gate)):
            return self._of_limit(change, capacity, definition)
        value = _written(change, definition)
        has_it = change.other in (value or ()) if change.kind == "exclusive" else value == change.value
        remark = f"Version {definition.version} of the file has this already." * has_it
        return _in_file(change, definition, is_a_setting), remark

    def is_done(self, change: Change) -> bool:
        """A limit has been taken that far since, so that following the advice would take it back."""
        if not (self._definition and change.is_of_a_limit and (capacity := self._capacity(change.gate))):
            return False
        now, then = getattr(capacity, change.kind) or inf, self._model.capacity.get(change.gate, inf)
        wanted = change.value or 0
        return now >= wanted if wanted > then else now == wanted

    def installation_below(self, wanted: float) -> int | None:
        """Its limit, if that has been lowered since, so that a replay does not show it."""
        capacity = self._capacity(INSTALLATION_LIMIT) if self._definition else None
        now = capacity.limit if capacity else None
        return now if now and now < min(wanted, self._model.capacity.get(INSTALLATION_LIMIT, inf)) else None

    def _capacity(self, gate: Gate) -> Capacity | None:
        owner = self._row.scenario_id if gate.scope in ("scenario", "group") else None
        return Capacity.objects.filter(scope=gate.scope, name=gate.name, scenario=owner).first()

    def _of_limit(self, change: Change, capacity: Capacity, definition: Definition) -> Placed:
        now, written = getattr(capacity, change.kind), _written(change, definition)
        page = path_of("admin:monitor_capacity_change", capacity.id)
        in_admin = Edit(f"{change.kind}: {change.value:.10g}", page=page)
        is_changed = now != self._model.capacity.get(change.gate)
        since = f"It has been changed to {lever_text(now)} since." * is_changed
        if capacity.scope == "installation":
            return in_admin, since
        if now != written:
            return (
                in_admin,
                since
                or f"An admin has set it to {lever_text(now)}, where the file says {lever_text(written)}.",
            )
        users = AppliedScenario.objects.filter(connections__has_key=capacity.name)
        if capacity.scope == "connection" and (sharing := users.count()) > 1:
            return in_admin, since or f"{sharing} scenarios use it, so no file can change it alone."
        return _in_file(change, definition, True), since

    def _at_its_source(self, change: Change) -> Edit | None:
        edits = self._model.traits.edits
        of_run = edits.get("run limit") if (change.kind, change.subject) == ("limit", "") else None
        if not (text := of_run or edits.get(change.kind)):
            return None
        value, task = change.value or 0, self._model.tasks.get(change.subject)
        more = value - (task.get("priority", 0) if task else 0)
        return Edit(
            text.format(value=f"{value:.10g}", more=f"{more:.0f}", name=shlex.quote(change.gate.name))
        )


def _written(change: Change, definition: Definition) -> Any:
    content = definition.content
    if change.is_of_a_limit:
        scope, _, name = change.subject.partition(":")
        levers = content.get(f"{scope}s", {}).get(name, {}) if scope else content
    else:
        levers = next((it for it in content["tasks"] if it["name"] == change.subject), {})
    return levers.get(TASK_KEYS.get(change.kind, change.kind))


def _in_file(change: Change, definition: Definition, is_a_setting: bool) -> Edit | None:
    lines: dict[str, int] = definition.lines
    if change.is_of_a_limit:
        scope, _, name = change.subject.partition(":")
        return _lever(definition, [f"{scope}s", name] if scope else [], change.kind, f"{change.value:.10g}")
    task = next((it for it in definition.content["tasks"] if it["name"] == change.subject), None)
    if task is None:
        return None
    if not is_a_setting:
        return Edit(f"name: {_scalar(change.subject)}", definition.path, lines.get(f"tasks/{change.subject}"))
    partners = ", ".join(map(_scalar, [*task.get("exclusive", ()), change.other]))
    value = f"[{partners}]" if change.kind == "exclusive" else f"{change.value:.10g}"
    return _lever(definition, ["tasks", change.subject], TASK_KEYS[change.kind], value)


def _lever(definition: Definition, within: list[str], key: str, value: str) -> Edit:
    """As much of the nesting as the file lacks is written out."""
    text, place = f"{key}: {value}", [*within, key]
    if line := definition.lines.get("/".join(place)):
        return Edit(text, definition.path, line)
    while (place := place[:-1]) and "/".join(place) not in definition.lines:
        text = f"{_scalar(place[-1])}: {{{text}}}"
    return Edit(text, definition.path, definition.lines.get("/".join(place) or "scenario"), added=True)


def _scalar(name: str) -> str:
    return name if PLAIN.fullmatch(name) and name.lower() != "null" else json.dumps(name, ensure_ascii=False)

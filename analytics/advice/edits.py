"""Where a piece of advice is carried out: a line of the scenario's file, or a setting of its source."""

import json
import re
import shlex

from analytics.advice.report import Edit
from analytics.whatif.changes import Change
from analytics.whatif.model import Model
from monitor.models import Definition, Run

PLAIN = re.compile(r"[A-Za-z_][\w.-]*")
TASK_KEYS = {"priority": "priority", "weight": "weight", "exclusive": "exclusive", "tries": "retry_limit"}


def definition_of(row: Run) -> Definition | None:
    """As it is now, since that is the file to change."""
    current = Definition.objects.filter(scenario_id=row.scenario_id, scenario__applied__isnull=False)
    return current.order_by("-version").first() if row.dispatched else None


def edit_for(change: Change, model: Model, definition: Definition | None, is_a_setting: bool) -> Edit | None:
    if definition:
        return _in_file(change, definition, is_a_setting)
    edits = model.traits.edits
    of_run = edits.get("run limit") if (change.kind, change.subject) == ("limit", "") else None
    if not (is_a_setting and (text := of_run or edits.get(change.kind))):
        return None
    value, task = change.value or 0, model.tasks.get(change.subject)
    more = value - (task.get("priority", 0) if task else 0)
    return Edit(text.format(value=f"{value:.10g}", more=f"{more:.0f}", name=shlex.quote(change.gate.name)))


def is_in_file(change: Change, definition: Definition) -> bool:
    content = definition.content
    if change.kind in ("limit", "load"):
        scope, _, name = change.subject.partition(":")
        levers = content.get(f"{scope}s", {}).get(name, {}) if scope else content
    else:
        levers = next((it for it in content["tasks"] if it["name"] == change.subject), {})
    value = levers.get(TASK_KEYS.get(change.kind, change.kind))
    return change.other in (value or ()) if change.kind == "exclusive" else bool(value == change.value)


def _in_file(change: Change, definition: Definition, is_a_setting: bool) -> Edit | None:
    lines: dict[str, int] = definition.lines
    if change.kind in ("limit", "load"):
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

"""Reads the changes and the goal that someone asks about: in a URL, or on the command line."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import get_args
from urllib.parse import parse_qsl, urlencode

from analytics.deliveries.successes import Successes
from analytics.milestones.card import DEFAULT_MILESTONE
from analytics.whatif.changes import INSTALLATION, PAIRS, Change, Kind
from monitor.analysis.limits import members
from monitor.analysis.snapshot import Snapshot
from monitor.lib.refusals import Refusal, place, quote
from monitor.models import Expectation, Run
from monitor.store.expectations import milestones_of
from monitor.store.lookup import find_task

KINDS: tuple[Kind, ...] = get_args(Kind)
MOST_CHANGES = 100
FORMS: dict[Kind, tuple[str, str]] = {
    "limit": ("[group:NAME=|connection:NAME=|installation=]N", "the most tasks at once, or none"),
    "load": (
        "[group:NAME=|connection:NAME=|installation=]N",
        "the most that their weights may add up to, or none",
    ),
    "weight": ("TASK=N", "its weight"),
    "priority": ("TASK=N", "its priority; higher starts first"),
    "exclusive": ("TASK,TASK", "the two never run at once"),
    "together": ("TASK,TASK", "an exclusive pair may"),
    "scale": ("TASK=FACTOR", "0.5 halves its time"),
    "duration": ("TASK=TIME", "as in 90s, 20m or 1.5h"),
    "split": ("TASK=N", "into equal parts that can run side by side"),
    "drop": ("PARENT,CHILD", "the child no longer waits for that parent"),
    "tries": ("TASK=N", "it ends as it did, but within so many tries"),
}
# The least, the most, and whether it is whole.
RANGES: dict[Kind, tuple[float, float, bool]] = {
    "limit": (1, 1e9, True),
    "load": (0.001, 1e9, False),
    "weight": (0, 1e9, False),
    "priority": (-1e9, 1e9, True),
    "scale": (0, 1000, False),
    "duration": (0, 1e7, False),
    "split": (2, 100, True),
    "tries": (1, 1e6, True),
}
Linked = Mapping[str, Snapshot]  # the runs that feed it, by their names in the chain
Refused = Callable[[Refusal], None]
SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600}


@dataclass(frozen=True, slots=True)
class Goal:
    """What a saving is counted up to. With no tasks, it is the run's end."""

    kind: str = ""
    name: str = ""
    tasks: frozenset[str] = frozenset()

    @property
    def query(self) -> str:
        return urlencode({self.kind: self.name}) if self.kind else ""

    @classmethod
    def of_query(cls, query: str) -> "Goal":
        """Without its tasks."""
        return next((cls(kind, name) for kind, name in parse_qsl(query)), cls())


def goal_of(row: Run, run: Snapshot, task: str | None = None, milestone: str | None = None) -> Goal:
    if task and milestone:
        raise Refusal("choose a task or a milestone, not both")
    if task:
        return Goal("task", name := find_task(run, task), frozenset([name]))
    if not milestone:
        return Goal()
    goals = {it.name: it for it in milestone_goals(row, run)}
    if milestone not in goals:
        raise Refusal(f"this run has no milestone {quote(milestone)}; it has {', '.join(goals) or 'none'}")
    return goals[milestone]


def milestone_goals(row: Run, run: Snapshot) -> list[Goal]:
    declared = milestones_of(row, Expectation.objects.filter(scenario_id=row.scenario_id).first())
    goals = [
        Goal(
            "milestone",
            it["name"],
            frozenset(Successes(run).tasks_of(it["tasks"]) if it["tasks"] else run.tasks),
        )
        for it in declared
    ]
    return [it for it in goals if it.tasks] or [Goal("milestone", DEFAULT_MILESTONE, frozenset(run.tasks))]


def changes_of(
    given: Callable[[str], Iterable[str]],
    run: Snapshot,
    refused: Refused | None = None,
    linked: Linked | None = None,
) -> list[Change]:
    """`given` has the texts for each kind. Of two about one thing, the later counts.

    With `refused`, one that is wrong is reported to it, and the others still count.
    """
    texts = [(kind, text.strip()) for kind in KINDS for text in given(kind) if text.strip()]
    if len(texts) > MOST_CHANGES:
        raise Refusal(f"give at most {MOST_CHANGES} changes")
    found = {}
    for kind, text in texts:
        try:
            with place(f"{kind} {quote(text)}"):
                change = _change(kind, text, run, linked or {})
            found[kind, change.run, change.subject, change.other] = change
        except Refusal as refusal:
            if refused is None:
                raise
            refused(refusal)
    return list(found.values())


def query_of(changes: Iterable[Change]) -> str:
    return urlencode([(it.kind, it.written) for it in changes])


def _change(kind: Kind, text: str, run: Snapshot, linked: Linked) -> Change:
    """A linked run's task is written `ingest/extract`, or by its name alone where that is clear."""
    parse = _pair if kind in PAIRS else _setting
    try:
        return parse(kind, text, run)
    except Refusal as refusal:
        problem = refusal
    for name in sorted(linked, key=len, reverse=True):
        for prefix in (f"{name}{sign}" for sign in "/."):
            if text.startswith(prefix):
                own = text.removeprefix(prefix).replace(f",{prefix}", ",")
                return _in_linked_run(parse(kind, own, linked[name]), name, linked)
    subject = text.partition(",")[0] if kind in PAIRS else text.rpartition("=")[0]
    having = [name for name, it in linked.items() if _has_task(it, subject.strip())]
    if not having or _has_task(run, subject.strip()) or kind in ("limit", "load"):
        raise (
            Refusal(f"{problem}. Its linked runs are {', '.join(list(linked)[:10])}")
            if "/" in text and linked
            else problem
        )
    if len(having) > 1:
        raise Refusal(f"{quote(subject)} could be {' or '.join(f'{it}/{subject}' for it in having[:5])}")
    return _in_linked_run(parse(kind, text, linked[having[0]]), having[0], linked)


def _has_task(run: Snapshot, name: str) -> bool:
    return any(name in (it.name, it.title.label) for it in run.tasks.values())


def _in_linked_run(change: Change, name: str, linked: Linked) -> Change:
    if not linked[name].dependencies_known:
        raise Refusal(
            f"the source of {name} does not say which task waits for which, so it cannot be replayed"
        )
    return replace(change, run=name)


def _setting(kind: Kind, text: str, run: Snapshot) -> Change:
    subject, equals, value = (it.strip() for it in text.rpartition("="))
    if kind in ("limit", "load"):
        return Change(kind, _part(subject, run), None if value.lower() == "none" else _number(kind, value))
    if not equals:
        raise Refusal(f"write it as {FORMS[kind][0]}")
    name = find_task(run, subject)
    if kind in ("scale", "duration", "split", "tries") and not run.tasks[name].attempts:
        raise Refusal("that task did not run, so it has no time to change")
    return Change(kind, name, _number(kind, value))


def _part(subject: str, run: Snapshot) -> str:
    if subject in ("", "run"):
        return ""
    parts = {f"{scope}:{name}": name for scope, name in members(run) if scope != "run"}
    found = [subject] if subject in parts else [part for part, name in parts.items() if name == subject]
    if not found and subject == INSTALLATION:
        return subject
    if len(found) != 1:
        known = ", ".join(found or sorted(parts)[:10]) or "no group or connection"
        raise Refusal(f"name a group or a connection; this run has {known}")
    return found[0]


def _number(kind: Kind, text: str) -> float:
    least, most, whole = RANGES[kind]
    try:
        value = seconds_of(text) if kind == "duration" else float(text)
    except ValueError:
        value = math.nan
    if not least <= value <= most or (whole and not value.is_integer()):
        what = (
            "a time such as 90s or 20m"
            if kind == "duration"
            else f"a {'whole ' * whole}number from {least:,.10g} to {most:,.10g}"
        )
        raise Refusal(f"it should be {what}")
    return value


def seconds_of(text: str) -> float:
    *parts, rest = re.split(r"(min|[smh])", text)
    seconds = sum(float(number) * SECONDS[unit] for number, unit in zip(parts[::2], parts[1::2], strict=True))
    return seconds + (0 if parts and not rest else float(rest) if not parts else math.nan)


def _pair(kind: Kind, text: str, run: Snapshot) -> Change:
    problem = Refusal(f"write it as {FORMS[kind][0]}")
    # A name may hold commas itself, so each is tried as the divider.
    for at in (at for at, sign in enumerate(text[:1001]) if sign == ","):
        try:
            one, other = find_task(run, text[:at].strip()), find_task(run, text[at + 1 :].strip())
        except Refusal as refusal:
            problem = refusal
            continue
        _check_pair(kind, one, other, run)
        return Change(kind, one, other=other)
    raise problem


def _check_pair(kind: Kind, one: str, other: str, run: Snapshot) -> None:
    first, second = run.tasks[one], run.tasks[other]
    if one == other:
        raise Refusal("name two different tasks")
    if kind == "drop" and one not in second.parents:
        raise Refusal(f"{first.title} is not a parent of {second.title}")
    if kind == "together" and not (
        other in first.details.get("exclusive", ()) or one in second.details.get("exclusive", ())
    ):
        raise Refusal("the two are not exclusive")

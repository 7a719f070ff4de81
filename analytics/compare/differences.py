"""What changed between two runs, in their settings and in their graphs."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

from analytics.whatif.changes import Change, subject_of
from analytics.whatif.model import gate_of
from monitor.admission.levers import partners
from monitor.analysis.limits import Limit, members, stated_limits
from monitor.analysis.snapshot import Snapshot
from monitor.analysis.spans import total
from monitor.analysis.traits import Traits
from monitor.lib.wording import Sentence, count, listing

CEILING_SHARE = 0.2


@dataclass(frozen=True, slots=True)
class Difference:
    text: Sentence
    change: Change | None = None  # that what-if would make to the earlier run


def settings_changed(old: Snapshot, new: Snapshot, traits: Traits) -> list[Difference]:
    return [*_limits(old, new), *_levers(old, new, traits), *_exclusions(old, new), *_dropped(old, new)]


def graph_changed(old: Snapshot, new: Snapshot) -> list[Sentence]:
    found: list[Sentence] = []
    if added := [task.title for name, task in new.tasks.items() if name not in old.tasks]:
        found.append([f"{count(len(added), 'task')} added: ", *listing(added)])
    if removed := [task.title.label for name, task in old.tasks.items() if name not in new.tasks]:
        found.append([f"{count(len(removed), 'task')} removed: ", *listing(removed)])
    if edges := _edges_only_in(new, old):
        parent, child = edges[0]
        more = f", and {len(edges) - 1:,} more" if len(edges) > 1 else ""
        found.append([new.tasks[child].title, " now waits for ", new.tasks[parent].title, more])
    before, after = old.details.get("version"), new.details.get("version")
    return [*found, [f"version {before or 'none'} became {after or 'none'}"]] if before != after else found


def _limits(old: Snapshot, new: Snapshot) -> Iterator[Difference]:
    before, after = ({gate_of(it): it for it in stated_limits(run, members(run), {})} for run in (old, new))
    shared = members(old).keys() & members(new).keys()
    for gate, limit in (before | after).items():
        was, now = (it[gate].value if gate in it else None for it in (before, after))
        if was != now and limit.part in shared and _is_real(before.get(gate), after.get(gate)):
            where = "" if gate.scope == "scenario" else f" on {gate.scope} {gate.name}"
            text = f"the {'inferred ' * limit.inferred}{limit.lever}{where} went {_from_to(was, now)}"
            yield Difference([text], Change(limit.lever, subject_of(gate), now))


def _is_real(*limits: Limit | None) -> bool:
    """A peak moves by chance, unless the lower of the two was a ceiling that its run kept hitting."""
    lower = min(filter(None, limits), key=lambda it: it.value)
    if not lower.inferred:
        return True
    busy = lower.in_use.where(bool, 0, inf)
    return total(lower.no_room(1, 0, inf)) >= CEILING_SHARE * total(busy)


def _levers(old: Snapshot, new: Snapshot, traits: Traits) -> Iterator[Difference]:
    both = [(old.tasks[name], task) for name, task in new.tasks.items() if name in old.tasks]
    moved = {task.name for was, task in both if was.details.get("priority") != task.details.get("priority")}
    if traits.sums_priorities:  # then most change only because a later task did
        moved -= {parent for name in moved for parent in new.tasks[name].parents}
        moved = moved if old.tasks.keys() == new.tasks.keys() and not _edges_only_in(old, new) else set()
    for was, task in both:
        if was.weight != task.weight:
            text = f" went from weight {was.weight:g} to {task.weight:g}"
            yield Difference([task.title, text], Change("weight", task.name, task.weight))
        if task.name in moved:
            before, after = was.details.get("priority", 0), task.details.get("priority", 0)
            yield Difference(
                [task.title, f" went from priority {before} to {after}"], Change("priority", task.name, after)
            )
        for key in "group", "connection":
            if (place := was.details.get(key)) != task.details.get(key) and was.attempts and task.attempts:
                yield Difference(
                    [task.title, f" went from {key} {place or 'none'} to {task.details.get(key) or 'none'}"]
                )


def _exclusions(old: Snapshot, new: Snapshot) -> Iterator[Difference]:
    both = old.tasks.keys() & new.tasks.keys()
    before, after = (
        {(one, other) for one, its in partners(run.details["tasks"]).items() for other in its if one < other}
        for run in (old, new)
    )
    for one, other in sorted(before ^ after):
        if {one, other} <= both:
            added = (one, other) in after
            text: Sentence = [new.tasks[one].title, " and ", new.tasks[other].title]
            change = Change("exclusive" if added else "together", one, other=other)
            yield Difference([*text, " became exclusive" if added else " are no longer exclusive"], change)


def _dropped(old: Snapshot, new: Snapshot) -> Iterator[Difference]:
    for parent, child in _edges_only_in(old, new):
        if _waits_through_others(new, parent, child):
            continue
        text: Sentence = [new.tasks[child].title, " no longer waits for ", new.tasks[parent].title]
        yield Difference(text, Change("drop", parent, other=child))


def _waits_through_others(run: Snapshot, parent: str, child: str) -> bool:
    pending, seen = [child], {child}
    while pending and parent not in seen:
        above = set(run.tasks[pending.pop()].parents) - seen
        seen |= above
        pending += above
    return parent in seen


def _edges_only_in(one: Snapshot, other: Snapshot) -> list[tuple[str, str]]:
    """Between tasks that both have."""
    if not (one.dependencies_known and other.dependencies_known):
        return []
    return [
        (parent, name)
        for name, task in one.tasks.items()
        if name in other.tasks and task.parents != other.tasks[name].parents
        for parent in sorted(set(task.parents) - set(other.tasks[name].parents))
        if parent in other.tasks
    ]


def _from_to(*values: float | None) -> str:
    return "from {} to {}".format(*("none" if it is None else f"{it:g}" for it in values))

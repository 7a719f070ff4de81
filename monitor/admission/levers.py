"""Turns a run's levers into what admission takes: capacities, needs and an order."""

import datetime as dt
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from monitor.admission.admit import Gate, Needs
from monitor.documents.schema import CapacityDocument, RunDocument, TaskDocument

INSTALLATION_LIMIT = Gate("limit", "installation")


class Rank(NamedTuple):
    """The smaller starts first."""

    minus_priority: int
    date: dt.date
    minus_chain: float
    position: int


def rank(priority: int, date: dt.date | None, chain: float, position: int) -> Rank:
    return Rank(-priority, date or dt.date.max, -chain, position)


def capacities(run: RunDocument, scenario: int = 0) -> dict[Gate, float]:
    own: CapacityDocument = {}
    if "limit" in run:
        own["limit"] = run["limit"]
    if "load" in run:
        own["load"] = run["load"]
    places = [
        (Gate("limit", "scenario", "", scenario), own),
        *((Gate("limit", "group", name, scenario), it) for name, it in run.get("groups", {}).items()),
        *((Gate("limit", "connection", name), it) for name, it in run.get("connections", {}).items()),
    ]
    found: dict[Gate, float] = {gate: levers["limit"] for gate, levers in places if "limit" in levers}
    return found | {gate._replace(kind="load"): levers["load"] for gate, levers in places if "load" in levers}


def partners(tasks: Iterable[TaskDocument]) -> dict[str, set[str]]:
    """An exclusion may be declared on either side."""
    found = defaultdict(set)
    for task in tasks:
        for partner in task.get("exclusive", ()):
            found[task["name"]].add(partner)
            found[partner].add(task["name"])
    return dict(found)


def needs_of(
    task: TaskDocument,
    capacity: Collection[Gate],
    exclusive: Collection[str] = (),
    earlier_runs: Iterable[int] = (),
    scenario: int = 0,
) -> Needs:
    """`earlier_runs` are the scenario's runs of earlier dates, but for cancelled ones."""
    name, weight, multiday = task["name"], task.get("weight", 1), task.get("multiday", "independent")
    limits = [
        Gate("limit", "connection", task.get("connection", "")),
        Gate("limit", "group", task.get("group", ""), scenario),
        Gate("limit", "scenario", "", scenario),
        INSTALLATION_LIMIT,
    ]
    if task.get("slotless"):
        limits = []
    loads = [load for gate in limits if weight and (load := Gate("load", *gate[1:])) in capacity]
    avoids = (
        []
        if multiday == "independent"
        else [unfinished(run, name if multiday == "in_order" else None) for run in earlier_runs]
    )
    return Needs(
        limits=tuple(gate for gate in limits if gate in capacity),
        loads=tuple(loads),
        weight=weight if loads else 0,
        marks=(Gate("exclusive", "task", name, scenario),) if exclusive else (),
        avoids=(*avoids, *(Gate("exclusive", "task", partner, scenario) for partner in sorted(exclusive))),
    )


class Lanes:
    """Numbers the different needs among a run's tasks, for the simulator."""

    def __init__(self, capacity: Collection[Gate], tasks: Iterable[TaskDocument], scenario: int = 0) -> None:
        self.needs: list[Needs] = []
        self._capacity, self._partners, self._scenario = capacity, partners(tasks), scenario
        self._numbers: dict[object, int] = {}

    def of(self, task: TaskDocument) -> int:
        name = task["name"] in self._partners and task["name"]
        alike = task.get("group"), task.get("connection"), task.get("weight"), task.get("slotless"), name
        if (number := self._numbers.get(alike)) is None:
            needs = needs_of(task, self._capacity, self._partners.get(task["name"], ()), (), self._scenario)
            number = self._numbers[alike] = self.number_of(needs)
        return number

    def number_of(self, needs: Needs) -> int:
        if needs not in self._numbers:
            self._numbers[needs] = len(self.needs)
            self.needs.append(needs)
        return self._numbers[needs]


def unfinished(run: int, task: str | None = None) -> Gate:
    """It counts as in use until that run, or that task of it, has completed."""
    return Gate("earlier_date", "run" if task is None else "task", task or "", run)


def inherited_priorities(own: Mapping[str, int], after: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """`own` has parents before children. `after` leaves out group dependencies, which pass none on."""
    found = dict(own)
    for name in reversed(found):
        for parent in after[name]:
            found[parent] = max(found[parent], found[name])
    return found


def remaining_chains(typical: Mapping[str, float], after: Mapping[str, Sequence[str]]) -> dict[str, float]:
    """The longest chain from each task's start to the end. `typical` has parents before children."""
    chains = dict(typical)
    for name in reversed(chains):
        for parent in after[name]:
            chains[parent] = max(chains[parent], typical[parent] + chains[name])
    return chains

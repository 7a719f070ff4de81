"""The ready tasks and the running ones, kept between rounds, with the reason for each wait."""

import datetime as dt
import hashlib
from bisect import bisect_left, insort
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from monitor.admission import levers
from monitor.admission.admit import Gate, Lane, Needs, Obstacle, admit, occupy
from monitor.analysis.limits import KEPT_FOR
from monitor.dispatch.plans import Plan
from monitor.documents.schema import TaskDocument, WaitDocument
from monitor.models import QueueWait

MOST_HOLDERS, MOST_SPELLS = 5, 20


@dataclass(slots=True, eq=False)
class ActiveRun:
    id: int
    plan: Plan
    key: str
    date: dt.date
    iteration: str
    planned_at: dt.datetime
    scheduled: bool
    priorities: Mapping[str, int] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)  # those that an operator has changed
    ready: dict[int, "Ready"] = field(default_factory=dict)
    running: int = 0
    backing_off: set[int] = field(default_factory=set)
    awaiting: set[int] = field(default_factory=set)  # the tasks that wait for another run
    waited: dict[int, list[WaitDocument]] = field(default_factory=dict)  # for other runs, until they start

    def task(self, name: str) -> TaskDocument:
        document = self.plan.document(self.plan.tasks[name])
        document["weight"] = self.weights.get(name, document["weight"])
        return document


@dataclass(slots=True, eq=False)
class Running:
    token: str
    run: ActiveRun
    task_id: int
    name: str
    needs: Needs = field(default_factory=Needs)

    def seen_from(self, run: ActiveRun | None) -> str:
        return (
            self.name
            if run is self.run
            else f"{self.name} of {self.run.plan.file.scenario}/{self.run.key}"[:500]
        )


class Spell(NamedTuple):
    """A stretch of time in which one thing stopped a lane."""

    since: dt.datetime
    until: dt.datetime
    gate: Gate
    subject: str
    holders: list[Running]
    freed_by: Running | None


@dataclass(slots=True, eq=False)
class TaskLane(Lane):
    key: str = ""
    run: ActiveRun | None = None  # of one of its tasks, which are all alike
    task: Any = None
    earlier: tuple[int, str] | None = None  # the id and key of the earlier run that it waits for
    is_backlog: bool = False  # it has one multiday task of all the runs whose turn has not come
    open_spell: Spell | None = None
    spells: deque[Spell] = field(default_factory=lambda: deque(maxlen=MOST_SPELLS))

    def place(self, ready: "Ready") -> tuple[Any, ...]:
        return (ready.run.date, ready.task_id) if self.is_backlog else ready[:2]


class Ready(NamedTuple):
    rank: levers.Rank
    task_id: int
    run: ActiveRun
    name: str
    tries: int
    since: dt.datetime
    lane: TaskLane


def lane_key(scenario_id: int, version: object, run_id: int | None, task: Mapping[str, Any]) -> str:
    """Equal for the tasks that have the same needs. The Monitor finds a task's wait by it.

    Without a run, it is the key of a multiday task's backlog.
    """
    own = task["name"] if "exclusive" in task or "multiday" in task else ""
    levers = task.get("group") or "", task.get("connection") or "", float(task["weight"]), own
    return hashlib.sha1(
        repr((scenario_id, str(version), "multiday" in task and run_id, levers)).encode()
    ).hexdigest()


class Queue:
    def __init__(self) -> None:
        self.lanes: dict[str, TaskLane] = {}
        self.running: dict[str, Running] = {}
        self._capacity: dict[Gate, float] = {}
        self._paused: set[int] = set()
        self._in_use: dict[Gate, float] = {}
        self._holders: defaultdict[Gate, dict[str, Running]] = defaultdict(dict)
        self._freed: dict[Gate, Running] = {}

    def configure(self, capacity: dict[Gate, float], paused: Iterable[int]) -> None:
        running = list(self.running.values())
        self._capacity, self._paused, self._in_use = capacity, set(paused), {}
        self._holders.clear()
        for it in running:
            self.occupy(it)
        for lane in self.lanes.values():
            self.wait_for_date(lane, lane.earlier)

    def add(self, run: ActiveRun, task_id: int, name: str, tries: int, since: dt.datetime) -> None:
        """A multiday task begins in the backlog, so a round costs the same however many dates wait."""
        plan, task = run.plan, run.task(name)
        lane = self._lane(run, task, is_backlog="multiday" in task)
        rank = levers.rank(run.priorities[name], run.date, plan.chains[name], plan.position[name])
        self._insert(Ready(rank, task_id, run, name, tries, since, lane))

    def remove(self, ready: Ready) -> None:
        lane = ready.lane
        del ready.run.ready[ready.task_id]
        del lane.queue[bisect_left(lane.queue, lane.place(ready), key=lane.place)]

    def move(self, ready: Ready, to_backlog: bool, now: dt.datetime) -> TaskLane:
        """It takes the record of its wait along."""
        before, lane = ready.lane, self._lane(ready.run, ready.lane.task, to_backlog)
        if not (to_backlog or lane.spells or lane.open_spell):
            lane.spells += self._spells_until(before, now)
        self.remove(ready)
        self._insert(ready._replace(lane=lane))
        return lane

    def _lane(self, run: ActiveRun, task: TaskDocument, is_backlog: bool) -> TaskLane:
        key = lane_key(run.plan.scenario_id, run.plan.version, None if is_backlog else run.id, task)
        if (lane := self.lanes.get(key)) is None:
            lane = self.lanes[key] = TaskLane(Needs(), key=key, run=run, task=task, is_backlog=is_backlog)
            self.wait_for_date(lane, None)
        return lane

    def _insert(self, ready: Ready) -> None:
        ready.run.ready[ready.task_id] = ready
        insort(ready.lane.queue, ready, key=ready.lane.place)

    def wait_for_date(self, lane: TaskLane, earlier: tuple[int, str] | None) -> None:
        """An earlier date or a pause is a gate that counts as in use for as long as a lane avoids it."""
        assert lane.run
        scenario, lane.earlier = lane.run.plan.scenario_id, earlier
        needs = self._needs(lane.run, lane.task, [earlier[0]] if earlier else [])
        pause = (Gate("hold", "scenario", "", scenario),) if scenario in self._paused else ()
        lane.needs = needs._replace(avoids=pause + needs.avoids)

    def occupy(self, running: Running) -> None:
        running.needs = self._needs(running.run, running.run.task(running.name), [])
        self.running[running.token] = running
        occupy(self._in_use, running.needs, 1)
        for gate in _held(running.needs):
            self._holders[gate][running.token] = running

    def free(self, token: str) -> Running:
        running = self.running.pop(token)
        occupy(self._in_use, running.needs, -1)
        for gate in _held(running.needs):
            del self._holders[gate][token]
            self._freed[gate] = running
        return running

    def admit(self, now: dt.datetime) -> list[tuple[Ready, list[WaitDocument]]]:
        """Takes those that may start out of the queue, each with the record of its wait."""
        in_force = {
            gate: 1.0
            for lane in self.lanes.values()
            for gate in lane.needs.avoids
            if gate.kind != "exclusive"
        }
        starts, obstacles = admit(self.lanes.values(), self._in_use | in_force, self._capacity)
        admitted = [(ready, self._waits(ready, now)) for _, ready in starts]
        for lane in list(self.lanes.values()):
            self._note(lane, obstacles.get(lane), now)
        for ready, _ in admitted:
            self.remove(ready)
        self.lanes = {key: lane for key, lane in self.lanes.items() if lane.queue}
        self._freed.clear()
        return admitted

    def scenario_ids(self) -> set[int]:
        return {lane.run.plan.scenario_id for lane in self.lanes.values() if lane.run}

    def queue_waits(self) -> list[QueueWait]:
        found = []
        for lane in self.lanes.values():
            if spell := lane.open_spell:
                holders = self._holders.get(spell.gate, {})
                listed = [
                    [it.run.id, it.task_id, it.name, f"{it.run.plan.file.scenario}/{it.run.key}"]
                    for it in islice(holders.values(), MOST_HOLDERS)
                ]
                if spell.gate.kind == "earlier_date" and lane.earlier:
                    listed = [[lane.earlier[0], None, spell.gate.name, lane.earlier[1]]]
                found.append(
                    QueueWait(
                        lane=lane.key,
                        reason=_reason(spell.gate),
                        subject=spell.subject,
                        holders=listed,
                        holder_count=max(len(holders), len(listed)),
                    )
                )
        return found

    def _needs(self, run: ActiveRun, task: TaskDocument, earlier: list[int]) -> Needs:
        return levers.needs_of(task, self._capacity, task.get("exclusive", ()), earlier, run.plan.scenario_id)

    def _note(self, lane: TaskLane, obstacle: Obstacle | None, now: dt.datetime) -> None:
        subject = self._subject(lane, obstacle) if obstacle else None
        if lane.open_spell and (
            not obstacle or (lane.open_spell.gate, lane.open_spell.subject) != (obstacle.gate, subject)
        ):
            lane.spells.append(self._closed(lane.open_spell, now))
            lane.open_spell = None
        if obstacle and not lane.open_spell:
            lane.open_spell = Spell(now, now, obstacle.gate, subject or "", [], None)

    def _spells_until(self, lane: TaskLane, now: dt.datetime) -> list[Spell]:
        return [*lane.spells, *([self._closed(lane.open_spell, now)] if lane.open_spell else [])]

    def _closed(self, spell: Spell, now: dt.datetime) -> Spell:
        freed_by = self._freed.get(spell.gate)
        holders = [
            *filter(None, [freed_by]),
            *islice(self._holders.get(spell.gate, {}).values(), MOST_HOLDERS - 1),
        ]
        return spell._replace(until=now, holders=holders, freed_by=freed_by)

    def _waits(self, ready: Ready, now: dt.datetime) -> list[WaitDocument]:
        lane, waits = ready.lane, ready.run.waited.pop(ready.task_id, [])
        for spell in self._spells_until(lane, now):
            if spell.until > ready.since:
                wait: WaitDocument = {
                    "reason": _reason(spell.gate),
                    "started_at": max(spell.since, ready.since),
                    "finished_at": spell.until,
                    "subject": spell.subject,
                    "tasks": [it.seen_from(ready.run) for it in spell.holders],
                }
                if spell.freed_by:
                    wait["freed_by"] = spell.freed_by.seen_from(ready.run)
                waits.append(wait)
        return waits

    def _subject(self, lane: TaskLane, obstacle: Obstacle) -> str:
        gate = obstacle.gate
        if gate.kind in ("limit", "load"):
            size = f"{gate.kind} of {self._capacity[gate]:g}"
            subject = {"installation": f"the installation's {size}", "scenario": f"the {size}"}.get(
                gate.scope
            )
            subject = subject or f"the {size} on {gate.scope} {gate.name}"
            return (f"{subject}{KEPT_FOR}{obstacle.kept_for.name}" if obstacle.kept_for else subject)[:250]
        if gate.kind == "earlier_date" and lane.earlier:
            return (
                f"{gate.name[:120]} of the earlier run {lane.earlier[1]}"
                if gate.name
                else f"the earlier run {lane.earlier[1]}"
            )
        return "its scenario, which is paused" if gate.kind == "hold" else "an exclusive task"


def _held(needs: Needs) -> tuple[Gate, ...]:
    return needs.limits + needs.loads + needs.marks


def _reason(gate: Gate) -> Any:
    return "limit" if gate.kind == "load" else gate.kind

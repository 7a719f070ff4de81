"""One run's update. Its tasks are merged and derived by the code that a whole run goes through,
with one stand-in for all the other tasks."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from copy import copy
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from monitor.documents.levels import levels
from monitor.documents.merge import merged
from monitor.documents.references import stated_links
from monitor.documents.schema import RunDocument, TaskDocument
from monitor.documents.states import BLOCKING_STATES, COMPLETED
from monitor.lib.refusals import check_size
from monitor.store.combining import Combine, change_of
from monitor.store.deriving import rows_of
from monitor.store.narrow.parts import Part, Place
from monitor.store.read import StoredRun, run_document
from monitor.store.rows import Identity, Rows, RunRow

THE_REST = ""  # no task can have this name


class Update(NamedTuple):
    document: RunDocument
    combine: Combine = merged
    source: int | None = None
    revision: int | None = None  # that the stored run must still have
    inferred: Collection[str] = ()  # children whose state the source works out, once their parents are done
    # New tasks that a stored one gets as its last parents. The document has it too, without its parents.
    gained: Mapping[str, list[str]] = {}


class ReachesFurther(Exception):
    pass


def require(condition: object) -> None:
    if not condition:
        raise ReachesFurther


class Step:
    """Raises `ReachesFurther` for an update that ends the run, moves its start, changes a link or an edge
    between stored tasks, takes a completion back, or may block or unblock other tasks."""

    ids: Identity

    def __init__(self, part: Part, update: Update, now: datetime) -> None:
        self.part, self.source = part, update.source
        incoming, self._before = _without_edges(update.document), run_document(part.row)
        milestones = self._before.pop("milestones", None)
        require(incoming.pop("milestones", milestones) == milestones)
        self.new, self._gained = self._new_tasks(update.document["tasks"]), update.gained
        stand_in: TaskDocument = {"name": THE_REST, "state": "running", "after": [], "attempts": []}
        old = [part.tasks[it["name"]] for it in incoming["tasks"] if it["name"] in part.tasks]
        self._before["tasks"] = [stand_in, *old]
        stored = StoredRun(part.row, self._before, {}, {}, set())
        self.change = change_of(incoming, stored, None, now, self._keeping_the_start(update.combine))
        after = self.change.document
        if milestones is not None:
            after["milestones"] = self._before["milestones"] = milestones
        self.tasks = {it["name"]: it for it in after["tasks"][1:]}
        self._changed = [it for name, it in self.tasks.items() if it != part.tasks.get(name)]
        self.failed = [it["name"] for it in self._changed if it["state"] in BLOCKING_STATES]
        self._states = Counter[str](part.row.task_states)
        self._states.update(it["state"] for it in self.tasks.values())
        self._states.subtract(it["state"] for it in old)
        self._states = +self._states
        self._released = Counter(
            child
            for it in old
            if self._is_completed(it["name"])
            for child in part.places[it["name"]].children or ()
        )
        self._levels = {name: it.level for name, it in part.places.items()}
        for name in (it for it in self._order if it in self.new):
            self._levels[name] = self._level_after(self.new[name])
        self._check_the_run()
        self._check_the_tasks(update.inferred)
        self._check_the_gains()

    def rows(self, named_ids: dict[str, int], fresh: Iterator[int]) -> tuple[Rows, Rows]:
        """As stored, and as they become."""
        part, row = self.part, self.part.row
        task_ids = {THE_REST: 0, **part.task_ids, **{name: next(fresh) for name in self.new}}
        named_ids = {THE_REST: 0, **part.named_ids, **named_ids}
        ids = Identity(row.id, row.revision + 1, False, row.scenario_id, task_ids, named_ids, row.source_id)
        ids.end_inferred = self.change.end_inferred
        flat = dict.fromkeys((it["name"] for it in self._before["tasks"]), 0)
        before = rows_of(self._before, flat, ids, row.heard_at, ())
        self.ids = replace(ids, source=self.source or ids.source)
        after = self.change.rows(self.ids)
        places = {
            name: it._replace(children=None) if self._is_completed(name) else it
            for name, it in part.places.items()
        }
        return (
            self._placed(before, self._before, part.places, self._totals(before.run, before.run, False)),
            self._placed(
                after, self.change.document, self._with_new(places), self._totals(before.run, after.run, True)
            ),
        )

    def neighbours(self) -> list[tuple[int, int, int, str | None]]:
        """By run and named task: how many more parents have completed, and the new children as an array."""
        children, named = defaultdict(list), self.ids.named_tasks
        gains = sorted(self._gained.items(), key=lambda it: self.part.places[it[0]].position)
        for name, after in (*gains, *self.new.items()):
            for parent in (it for it in after if not self._is_completed(it)):
                children[named[parent]].append(str(named[name]))
        arrays = {parent: "{" + ",".join(its) + "}" for parent, its in children.items()}
        return [(self.ids.run, it, self._released[it], arrays.get(it)) for it in {*self._released, *arrays}]

    def _new_tasks(self, tasks: list[TaskDocument]) -> dict[str, list[str]]:
        """With their parents. The other tasks must keep theirs."""
        part, new = self.part, {}
        for task in tasks:
            after = list(dict.fromkeys(task.get("after", ())))
            if task["name"] not in part.tasks:
                new[task["name"]] = after
            elif "after" in task:
                require([part.named_ids.get(it) for it in after] == part.places[task["name"]].parents)
        self._order = levels({**dict.fromkeys(part.tasks, ()), **new}) if new else {}
        return new

    def _keeping_the_start(self, combine: Combine) -> Combine:
        def combined(stored: RunDocument, incoming: RunDocument) -> RunDocument:
            run = combine(stored, incoming)
            require("started_at" in stored and run.get("started_at") == stored["started_at"])
            return run

        return combined

    def _is_completed(self, name: str) -> bool:
        return (self.tasks.get(name) or self.part.tasks[name])["state"] in COMPLETED

    def _check_the_run(self) -> None:
        row, after, states = self.part.row, self.change.document, self._states.keys()
        require(after["started_at"] == row.started_at and stated_links(after) == stated_links(self._before))
        check_size(row.task_count + len(self.new), self._edge_count())
        if self.change.state_derived:
            require(not states <= COMPLETED)
            require(states.isdisjoint(BLOCKING_STATES) or states & {"running", "held"})

    def _check_the_tasks(self, inferred: Collection[str]) -> None:
        part = self.part
        is_troubled = part.row.troubled or not BLOCKING_STATES.isdisjoint(self._states)
        for task in self._changed:
            name = task["name"]
            if name in self.new:
                states, is_ready = {task["state"]}, all(map(self._is_completed, self.new[name]))
            else:
                before, place = part.tasks[name], part.places[name]
                require(name not in part.stuck and _moments(before) <= _moments(task))
                require(len(before["attempts"]) <= len(task["attempts"]))
                require(task["state"] in COMPLETED or before["state"] not in COMPLETED)
                states = {before["state"], task["state"]}
                is_ready = self._completed_parents(name) == place.total_parents
            require(is_ready or not is_troubled or states.isdisjoint({"waiting", "held"}))
        for name in inferred:
            require(name in part.tasks and self._completed_parents(name) < part.places[name].total_parents)

    def _check_the_gains(self) -> None:
        """No level may change but the task's own. That also rules out a cycle."""
        for name, more in self._gained.items():
            require(name in self.part.tasks and self.new.keys() >= set(more))
            require(self.part.tasks[name]["state"] == self.tasks[name]["state"] == "waiting")
            has_children = self.part.places[name].children or any(name in it for it in self.new.values())
            require(not has_children or self._level_after(more) <= self._levels[name])

    def _level_after(self, parents: list[str]) -> int:
        return max((self._levels[it] for it in parents), default=-1) + 1

    def _completed_parents(self, name: str) -> int:
        return self.part.places[name].completed_parents + self._released[self.part.named_ids[name]]

    def _edge_count(self) -> int:
        return (self.part.row.edge_count or 0) + sum(map(len, [*self.new.values(), *self._gained.values()]))

    def _with_new(self, places: dict[str, Place]) -> dict[str, Place]:
        for name, more in self._gained.items():
            old = places[name]
            places[name] = old._replace(
                parents=old.parents + [self.ids.named_tasks[it] for it in more],
                level=max(old.level, self._level_after(more)),
                total_parents=old.total_parents + len(more),
                completed_parents=old.completed_parents + sum(map(self._is_completed, more)),
            )
        for position, (name, after) in enumerate(self.new.items(), self.part.row.task_count):
            places[name] = Place(
                position,
                [self.ids.named_tasks[it] for it in after],
                level=self._levels[name],
                total_parents=len(after),
                completed_parents=sum(map(self._is_completed, after)),
                blocked=False,
                children=None,
            )
        return places

    def _totals(self, before: RunRow, after: RunRow, is_after: bool) -> RunRow:
        """`before` and `after` count only the loaded tasks."""
        row = self.part.row
        return after._replace(
            task_count=row.task_count + after.task_count - before.task_count,
            try_count=row.try_count + after.try_count - before.try_count,
            task_states=self._states if is_after else row.task_states,
            completed_count=row.completed_count + after.completed_count - before.completed_count,
            success_count=row.success_count + after.success_count - before.success_count,
            success_seconds=round(row.success_seconds + after.success_seconds - before.success_seconds, 6),
            retried=row.retried or after.retried,
            edge_count=self._edge_count() if is_after else row.edge_count,
        )

    @staticmethod
    def _placed(rows: Rows, document: RunDocument, places: dict[str, Place], run: RunRow) -> Rows:
        pairs = zip(rows.tasks[1:], document["tasks"][1:], strict=True)
        return rows._replace(
            run=run, tasks=[row._replace(**places[it["name"]]._asdict()) for row, it in pairs]
        )


def _without_edges(document: RunDocument) -> RunDocument:
    """A copy that can be completed in place."""
    tasks = list(map(copy, document["tasks"]))
    for task in tasks:
        if "after" in task:
            task["after"] = []
        if "attempts" in task:
            task["attempts"] = list(map(copy, task["attempts"]))
    return {**document, "tasks": tasks}


def _moments(task: TaskDocument) -> set[object]:
    """The run's start may rest on any of them."""
    times = (it.get(end) for it in task["attempts"] for end in ("started_at", "finished_at"))
    return {task.get("resolved_at"), *times} - {None}
